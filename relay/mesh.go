package relay

import (
	"crypto/rand"
	"net"

	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/authority"
	"github.com/weir-relay/weir/relay/internal/cluster"
	"github.com/weir-relay/weir/relay/internal/gossip"
	"github.com/weir-relay/weir/relay/internal/link"
	"github.com/weir-relay/weir/relay/internal/mesh"
	"github.com/weir-relay/weir/relay/internal/outbox"
)

// joinMesh makes the parts that link the relay to others.
func (r *Relay) joinMesh(cfg Config) {
	v, trust := r.server, r.server.Authority.Trust()
	r.defence = gossip.New(gossip.Setup{
		Authority: v.Authority, Desk: r.desk, Policy: r.policy, Log: v.Monitor.Log,
		Announce: func(n *wire.Notice) { v.Mesh.Announce(n) },
	})
	setup := mesh.Setup{
		Gate: v.Gate, Verify: v.Authority.Verify, Lists: r.desk, Hear: r.defence.Hear, Types: r.catalog, Log: v.Monitor.Log,
		Receive: func(l *mesh.Datagram) { r.listener.Receive(l) },
		Gap:     v.Cluster.Gap,
		Deliver: func(b *admission.Burst, frame *outbox.Buffer) {
			v.Routes.NotePublisher(b.Publisher)
			v.Deliver(b, frame)
			v.Cluster.Forward(b)
		},
	}
	rand.Read(setup.Seed[:])
	v.Mesh = mesh.New(setup, trust.Key(), trust.Self)
	r.meshView = cluster.NewMeshView(v.Cluster, v.Mesh, len(cfg.Peers) > 0)
	if cfg.Dial == nil {
		cfg.Dial = new(net.Dialer).DialContext
	}
	v.Links = link.New(link.Setup{
		Node: v.Mesh, Authority: v.Authority, Policy: r.policy, Lists: r.desk, Report: r.report,
		Blame: r.defence.Blame, Log: v.Monitor.Log, Peers: cfg.Peers, Dial: cfg.Dial,
		Lead: v.Cluster.Lead,
	})
	v.Authority.Route(
		authority.Handle(admin.Peers, func(authority.Caller, admin.None) ([]admin.Peer, *wire.Refusal) { return r.listener.Peers() }),
		authority.Handle(admin.Routes, func(authority.Caller, admin.None) ([]admin.Route, *wire.Refusal) { return r.meshView.Routes() }),
	)
}
