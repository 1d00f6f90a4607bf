package relay

import (
	"crypto/rand"
	"slices"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/journal"
	"github.com/weir-relay/weir/relay/internal/mesh"
	"github.com/weir-relay/weir/secretfilters"
)

func (r *Relay) openJournal() {
	v := r.server
	v.Journal = journal.New(journal.Setup{
		Store: r.disk, Verify: v.Authority.Verify, Mesh: archives{r}, Log: v.Monitor.Log,
		Revoked: func(c *identity.Credential) bool { return v.Authority.Trust().Revoked(c) },
		Tell:    func(t journal.Tidings) { v.Site.Tell(t) },
	})
}

// retainedElsewhere answers for a type that this relay's own policy does not retain.
func (r *Relay) retainedElsewhere(eventType string) (bool, *wire.Refusal) {
	v := r.server
	if slices.ContainsFunc(v.Site.Archives(), func(a mesh.RemoteLog) bool { return event.Includes(a.Type, eventType) }) {
		return true, nil
	}
	if v.Site.Linked() && v.Site.Relays() == 0 {
		return false, wire.Defer(wire.Unavailable, time.Second, "this relay does not retain %s, and has yet to reach the relays that may", eventType)
	}
	return false, nil
}

// archives is the mesh as the journal sees it.
type archives struct{ *Relay }

func (a archives) Linked() bool                         { return a.server.Site.Linked() || len(a.Archives()) > 0 }
func (a archives) Archives() []mesh.RemoteLog           { return a.server.Site.Archives() }
func (a archives) Post(now time.Time, l *mesh.Datagram) { a.server.Site.Post(now, l) }

func (a archives) Way(to identity.ID, eventType string, avoid []identity.ID) []identity.ID {
	return a.server.Site.Way(to, eventType, avoid)
}

// Veil never uses the exact level, since a fetch passes relays that are no neighbours.
func (a archives) Veil(c *admission.Claim) []string {
	policy := a.server.Gate.Policy()
	level := policy.Mesh.Privacy
	if level == secretfilters.Exact {
		level = secretfilters.Hidden
	}
	privacy := policy.Privacy(level, c.Type)
	privacy.Entries = journal.MaxFilters
	var seed [32]byte
	rand.Read(seed[:])
	veil := secretfilters.NewVeil[int](privacy, seed)
	veil.Add(0, c.Filter)
	veil.Tick(time.Now())
	texts := []string{}
	for _, f := range veil.Entries() {
		texts = append(texts, f.String())
	}
	return texts
}
