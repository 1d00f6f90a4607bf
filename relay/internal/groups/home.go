package groups

import (
	"cmp"
	"crypto/rand"
	"strings"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
)

// This file is how a relay becomes a group's home, and stops being that.

var (
	errDeleted = wire.Refuse(wire.Invalid, "the group has been deleted; its owner makes a new one by joining")
	errLost    = wire.Refuse(wire.Expired, "the group was made anew, since the relay that kept it has lost its store or was revoked; "+
		"the jobs that it had not finished are missed, unless the group has started before them")
)

// locate says where a group is. If its owner joins and it is nowhere, it is made here.
func (sv *server) locate(caller *identity.Credential, q *request) *reply {
	known := sv.lookUp(q.Group)
	if g := sv.group(cmp.Or(known, &entry{Key: q.Group.Key}).Key); g != nil {
		return &reply{Entries: []entry{*sv.here(g.entry)}}
	}
	if sv.standing(known) && !q.Doubt {
		return &reply{Entries: []entry{*known}}
	}
	var a *reply
	if q.Join != nil && q.Group.Key != "" {
		a = sv.create(caller, q)
	} else {
		a = sv.askRegister(sv.ctx, &request{Method: methodFind, Group: q.Group})
	}
	switch {
	case a.Refusal != nil && a.Refusal.Temporary && sv.standing(known):
		return &reply{Entries: []entry{*known}}
	case a.Refusal != nil:
		return a
	case len(a.Entries) == 0:
		return &reply{Refusal: sv.remember(q.Group, nil)}
	default:
		return &reply{Entries: a.Entries[:1], Refusal: sv.remember(q.Group, &a.Entries[0])}
	}
}

// create makes a group here, unless the register has it elsewhere.
func (sv *server) create(owner *identity.Credential, q *request) *reply {
	unlock := sv.lockKey(q.Group.Key)
	if unlock == nil {
		return &reply{Refusal: errNoServer}
	}
	defer unlock()
	if g := sv.group(q.Group.Key); g != nil {
		return &reply{Entries: []entry{*sv.here(g.entry)}}
	}
	now := time.Now()
	e := sv.here(entry{
		Key: q.Group.Key, Owner: owner.Name(), OwnerID: owner.ID(), OwnerKey: ownerKey(owner), Sponsor: owner.Sponsor(),
		Name: q.Group.Name, Type: q.Type, Made: now, Token: strings.ToLower(rand.Text()), Run: sv.run,
	})
	stamp := sv.setup.Durable.Stamp(now)
	a := sv.askRegister(sv.ctx, &request{Method: methodClaim, Entry: e})
	if a.Refusal != nil || len(a.Entries) != 1 || a.Entries[0].Token != e.Token {
		return a
	}
	since := min(max(0, q.Join.SinceMS), stamp/int64(time.Millisecond)) * int64(time.Millisecond)
	first := &state{Cursor: wire.Cursor{Since: cmp.Or(min(max(0, q.Join.Start), stamp), stamp-since)}}
	if a.Lost {
		first.Gaps = []wire.GroupGap{{Number: 1, Cause: *errLost}}
	} else if a.Restored {
		first.Gaps = []wire.GroupGap{{Number: 1, Cause: *errForgotten}}
	}
	d := &definition{Entry: *e, Chain: owner.String(), Filter: q.Filter, Topic: q.Topic, Spam: q.Spam, Attempts: cmp.Or(q.Join.Attempts, wire.DefaultAttempts), Members: q.Join.Members}
	a.Refusal = sv.write(func() error {
		if err := sv.tables.states.put(e.Token, first); err != nil {
			return err
		}
		return sv.tables.definitions.put(e.Key, d)
	})
	if a.Refusal == nil {
		sv.start(d)
	}
	return a
}

// find returns a group that a relay has been told is here. If it is not, the register is told so.
func (sv *server) find(key string) (*group, *wire.Refusal) {
	if g := sv.group(key); g != nil {
		return g, nil
	}
	unlock := sv.lockKey(key)
	if unlock == nil {
		return nil, errNoServer
	}
	defer unlock()
	if g := sv.group(key); g != nil {
		return g, nil
	}
	return nil, cmp.Or(sv.unregister(key, false), errMoved)
}

// unregister needs the key's lock.
func (sv *server) unregister(key string, deleted bool) *wire.Refusal {
	r := sv.askRegister(sv.ctx, &request{Method: methodRelease, Entry: sv.here(entry{Key: key, Run: sv.run}), Deleted: deleted}).Refusal
	if e := sv.tables.entries.get(key); e != nil && e.Home == sv.setup.Mesh.ID() {
		return cmp.Or(sv.remember(reference{Key: key}, nil), r)
	}
	return r
}

func (sv *server) delete(g *group, why *wire.Refusal) *wire.Refusal {
	key := g.entry.Key
	unlock := sv.lockKey(key)
	if unlock == nil {
		return errNoServer
	}
	defer unlock()
	if sv.group(key) != g {
		return errMoved
	}
	if r := sv.write(func() error { return sv.tables.definitions.delete(key) }); r != nil {
		return r
	}
	sv.groupsMu.Lock()
	delete(sv.groups, key)
	sv.groupsMu.Unlock()
	g.stop(why)
	<-g.stopped
	_ = sv.unregister(key, true) // if the register is out of reach, the name's next group starts with a gap
	sv.spawn(func() { sv.sweep(g.entry.Token) })
	return nil
}

// leftovers returns the tokens of groups whose making or deletion was cut short.
func (sv *server) leftovers() (tokens []string) {
	states := sv.tables.states.all()
	for _, d := range sv.tables.definitions.all() {
		delete(states, d.Entry.Token)
	}
	for token := range states {
		tokens = append(tokens, token)
	}
	return tokens
}

// sweep deletes the records of groups that are no more. What is left is swept at the next start.
func (sv *server) sweep(tokens ...string) {
	for _, token := range tokens {
		for name := range sv.tables.dead.all() {
			if strings.HasPrefix(name, token) && (sv.ctx.Err() != nil || sv.write(func() error { return sv.tables.dead.delete(name) }) != nil) {
				return
			}
		}
		if sv.write(func() error { return sv.tables.finished.delete(token) }) != nil || sv.write(func() error { return sv.tables.states.delete(token) }) != nil {
			return
		}
	}
}
