package groups

import (
	"slices"
	"sync"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
)

// This file is what a register does once its store has been restored from a backup, or lost.

const (
	// recallFor is how long it waits for a relay to register its groups again.
	recallFor   = time.Minute
	recallEvery = 200 * time.Millisecond
	// forgottenFor is how long a new group may be one that it has forgotten, and so starts with a gap.
	forgottenFor = 24 * time.Hour
)

var (
	errRecalling = wire.Defer(wire.Unavailable, recallEvery, "the relay that has the issuer was restored or has lost its store, "+
		"and waits up to a minute for the other relays to say which groups they keep; `weir peers` shows the links")
	errForgotten = wire.Refuse(wire.Expired, "the group is new, and the relay that has the issuer was restored or lost its store in the last 24 hours; "+
		"if that lost a group of this name, its unfinished jobs are missed, unless this one has started before them")
)

// restoredAt returns a time long past if the store never was.
func (sv *server) restoredAt() time.Time {
	if sv.setup.Store == nil {
		return time.Time{}
	}
	at, err := sv.setup.Store.Restored()
	sv.setup.Records.LogFailure(err)
	return time.Unix(0, at)
}

// recalling reports whether another relay may keep a group that the register has yet to hear of.
func (sv *server) recalling() bool {
	return time.Since(sv.restored) < recallFor && (sv.setup.Mesh.Unlinked() || slices.ContainsFunc(sv.setup.Durable.OwnRelays(), sv.awaits))
}

func (sv *server) awaits(relay identity.ID) bool {
	_, done := sv.recalled.Load(relay)
	return !done
}

// recall has each of the other relays register its groups again.
func (sv *server) recall() {
	var asked sync.Map
	for ok := true; ok && time.Since(sv.restored) < recallFor; ok = async.Sleep(sv.ctx, recallEvery) {
		if relay, _ := sv.registrar(); relay != sv.setup.Mesh.ID() {
			continue
		}
		for _, relay := range sv.setup.Durable.OwnRelays() {
			if _, already := asked.LoadOrStore(relay, true); already {
				continue
			}
			sv.spawn(func() {
				if a := sv.ask(sv.ctx, sv.controlRoute(relay), &request{Method: methodRecall}); a != nil && a.Refusal == nil {
					sv.recalled.Store(relay, true)
				} else {
					asked.Delete(relay)
				}
			})
		}
	}
}

func (sv *server) answerRecall(from identity.ID) *reply {
	if relay, _ := sv.registrar(); relay != from || !sv.registerAll() {
		return &reply{Refusal: errNoIssuer}
	}
	return new(reply)
}
