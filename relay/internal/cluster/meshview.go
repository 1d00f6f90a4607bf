package cluster

import (
	"crypto/rand"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/mesh"
	"github.com/weir-relay/weir/relay/internal/topology"
)

// answerTimeout is how long the leader has to answer a question.
const answerTimeout = time.Second

// A MeshView is the mesh as any process sees it, whichever has the links. It is safe for concurrent use.
type MeshView struct {
	process  *Process
	node     *mesh.Node
	hasPeers bool
}

// NewMeshView returns the view of a process. hasPeers says that the relay has addresses to dial.
func NewMeshView(p *Process, node *mesh.Node, hasPeers bool) *MeshView {
	return &MeshView{p, node, hasPeers}
}

// ID returns the relay's id.
func (v *MeshView) ID() identity.ID { return v.node.ID() }

// wantsLinks reports whether this process has links, or is looking for some.
func (v *MeshView) wantsLinks() bool { return v.hasPeers || v.node.Linked() }

// Follows reports whether another process has the links.
func (v *MeshView) Follows() bool { return v.process.Follows() }

// Unlinked reports whether the relay has links or is looking for some, and reaches no other relay.
func (v *MeshView) Unlinked() bool { return (v.Follows() || v.wantsLinks()) && v.Relays() == 0 }

// Relays returns how many other relays can be reached.
func (v *MeshView) Relays() int {
	if leader := v.process.leader(); leader != nil {
		return leader.Relays
	}
	return v.node.Relays()
}

// SetLogs is as in [mesh.Node].
func (v *MeshView) SetLogs(logs topology.Logs) { v.node.SetLogs(logs) }

// RemoteLogs is as in [mesh.Node], and means nothing in a process that follows.
func (v *MeshView) RemoteLogs() []mesh.RemoteLogs { return v.node.RemoteLogs() }

// WatchLinks is as in [mesh.Node].
func (v *MeshView) WatchLinks() <-chan struct{} { return v.node.WatchLinks() }

// PathTo returns the relays that a datagram about a type passes, or nil if there is no such path.
func (v *MeshView) PathTo(to identity.ID, eventType string, avoid []identity.ID) []identity.ID {
	if !v.process.Follows() {
		return v.node.PathTo(to, eventType, avoid)
	}
	if a := v.process.askLeader(&question{To: to, Type: eventType, Avoid: avoid}); a != nil {
		return a.Path
	}
	return nil
}

// Routes returns the filters that neighbours have sent, which may be too many to pass between processes.
func (v *MeshView) Routes() ([]admin.Route, *wire.Refusal) {
	if leader := v.process.leader(); leader != nil {
		return nil, wire.Refuse(wire.Invalid, "another process keeps the cluster's links; ask that one, with --relay %s", leader.Address)
	}
	return v.node.Routes(), nil
}

// Send sends a datagram on its way. One from this relay to itself goes to its other processes.
func (v *MeshView) Send(now time.Time, d *mesh.Datagram) {
	if v.process.Follows() || v.process.sender != nil && d.Path[len(d.Path)-1] == v.ID() {
		v.process.sendDatagram(d)
	} else {
		v.node.Send(now, d)
	}
}

func (p *Process) sendDatagram(d *mesh.Datagram) {
	p.sender.send(&message{Datagram: &datagram{d.Kind, d.Path, d.Type, d.Subject, d.Seq}}, d.Body)
}

// askLeader returns nil if no answer comes in time.
func (p *Process) askLeader(q *question) *answer {
	answered := make(chan *answer, 1)
	q.Ref = rand.Text()
	p.questions.Store(q.Ref, answered)
	defer p.questions.Delete(q.Ref)
	p.sender.send(&message{Ask: q}, nil)
	select {
	case a := <-answered:
		return a
	case <-time.After(answerTimeout):
		return nil
	}
}
