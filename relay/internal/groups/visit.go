package groups

import (
	"sync"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
)

// A visit is a line as its server sees it.
type visit struct {
	server *server
	from   identity.ID    // the relay
	answer func(*message) // never waits

	mu     sync.Mutex
	asked  bool
	left   bool
	worker *worker // once it has joined
}

// answerPipe serves the lines of a pipe until that ends. Their workers have then not died, as far as is known here.
func (sv *server) answerPipe(p *pipe) {
	visits := map[uint64]*visit{}
	p.read(func(m *message) {
		number := m.Line
		if visits[number] == nil && m.Request != nil {
			visits[number] = &visit{server: sv, from: p.key.relay, answer: func(m *message) {
				m.Line = number
				p.send(m)
			}}
		}
		if v := visits[number]; v != nil {
			v.handle(m)
		}
		if m.Leave != nil {
			delete(visits, number)
		}
	})
	for _, v := range visits {
		v.handle(&message{Leave: new(leave)})
	}
}

// handle never waits for the store or the network.
func (v *visit) handle(m *message) {
	v.mu.Lock()
	defer v.mu.Unlock()
	switch {
	case v.left:
	case m.Request != nil && !v.asked:
		v.asked = true
		v.begin(m.Request)
	case m.Leave != nil:
		v.left = true
		if v.worker != nil {
			v.worker.group.leave(v.worker, m.Leave.Died)
		}
	case m.Progress != nil && v.worker != nil:
		v.worker.group.report(v.worker, m.Progress)
	}
}

func (v *visit) begin(q *request) {
	sv := v.server
	if sv.answering.Load() >= maxAnswering {
		v.answer(&message{Reply: &reply{Refusal: errBusy}})
		return
	}
	sv.answering.Add(1)
	sv.spawn(func() { // if the server has ended, so has the line
		defer sv.answering.Add(-1)
		select {
		case <-sv.ctx.Done():
		case <-sv.loaded:
			if a := v.respond(q); a != nil {
				v.answer(&message{Reply: a})
			}
		}
	})
}

// respond returns nil once a worker has joined, since its group replies before it sends anything else.
func (v *visit) respond(q *request) *reply {
	sv := v.server
	switch q.Method {
	case methodFind, methodList, methodClaim, methodRelease:
		return sv.answerAsRegister(v.from, q)
	case methodRecall:
		return sv.answerRecall(v.from)
	}
	caller := sv.setup.Authority.Verify(q.Caller)
	if caller == nil || sv.setup.Authority.Trust().Revoked(caller) {
		return &reply{Refusal: wire.Refuse(wire.Untrusted, "the relay that keeps the group does not trust this identity; see `weir trust list` and `weir ids` there")}
	}
	if q.Method == methodLocate && v.from == sv.setup.Mesh.ID() {
		return sv.locate(caller, q)
	}
	g, r := sv.find(q.Group.Key)
	if r != nil {
		return &reply{Refusal: r}
	}
	role := g.roleOf(caller)
	switch {
	case role == outsider, role == observer && q.Method != string(admin.Groups):
		return &reply{Refusal: q.Group.unknown()}
	case q.Method == methodJoin && q.Join != nil:
		if r := v.join(g, caller, q); r != nil {
			return &reply{Refusal: r, Filter: g.filterUnless(q.Filter)}
		}
		return nil
	case q.Method == string(admin.Groups):
		return &reply{Group: g.describe(!caller.Has(identity.RoleRelay))}
	case q.Method == string(admin.GroupDead):
		return &reply{Dead: g.listDead(caller, q.Query.After)}
	case q.Method == string(admin.GroupRetry):
		return g.retry(caller, q.Query.IDs)
	case role == named:
		return &reply{Refusal: wire.Refuse(wire.NotGranted, "only the group's owner %q or an admin may do that; ask one of them", g.entry.Owner)}
	case q.Method == string(admin.GroupDiscard):
		return g.discard(q.Query.IDs)
	case q.Method == string(admin.GroupDelete):
		return &reply{Refusal: sv.delete(g, errDeleted)}
	default:
		return &reply{Refusal: wire.Refuse(wire.Invalid, "the relay that keeps the group has no call %.40q; upgrade it", q.Method)}
	}
}

func (v *visit) join(g *group, caller *identity.Credential, q *request) *wire.Refusal {
	w, r := g.admit(caller, q)
	if r != nil {
		return r
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.left {
		return nil
	}
	w.send = v.answer
	if r = g.enter(w); r == nil {
		v.worker = w
	}
	return r
}
