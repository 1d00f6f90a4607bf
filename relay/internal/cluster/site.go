// Package cluster makes the processes that share a store on a NATS cluster act as one relay. They pass
// each other live packets and what identities have spent, and one of them keeps the links to other
// relays for all. docs/scale-out.md says what that promises.
package cluster

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/journal"
	"github.com/weir-relay/weir/relay/internal/mesh"
	"github.com/weir-relay/weir/relay/internal/outbox"
	"github.com/weir-relay/weir/relay/internal/route"
	"github.com/weir-relay/weir/relay/internal/store"
)

const (
	beatEvery = 500 * time.Millisecond
	// surveyEvery is how often the logs are looked at although nothing seems to have been missed.
	surveyEvery = 10 * beatEvery
	// maxBehind is how long a process goes on without word from a majority of the cluster. It is
	// longer than an election, so that losing one server interrupts no live traffic.
	maxBehind = 15 * time.Second
)

var errCutOff = wire.Defer(wire.Unavailable, time.Second, "the relay has lost its NATS cluster, and takes nothing until that is back; its log says why")

// Setup is what a Site works with. Its functions must be safe for concurrent use.
type Setup struct {
	Store   *store.Store // nil or embedded for a relay of one process
	Gate    *admission.Gate
	Routes  *route.Table
	Journal *journal.Journal
	Mesh    *mesh.Node
	Links   Links
	// Verify returns the credential in a chain, or nil if its root is not trusted.
	Verify func(chain string) *identity.Credential
	// Standing refuses a party that is revoked or listed.
	Standing func(*identity.Credential) *wire.Refusal
	// Deliver gives this process's subscribers events, parsed from frame.
	Deliver func(b *admission.Burst, frame *outbox.Buffer)
	// Dismiss ends every client's connection.
	Dismiss func(*wire.Refusal)
	Log     *slog.Logger
}

// Links are this process's own to other relays.
type Links interface {
	// Busy reports whether there are any, or some are being looked for.
	Busy() bool
	Drop(*wire.Refusal)
	Peers() []admin.Peer
}

// A Site is one process's part in its relay. It is safe for concurrent use. With no bus there
// are no others, and it only passes calls on to the mesh.
type Site struct {
	setup   Setup
	post    *post // nil if there is no bus
	synced  atomic.Int64
	members members
	claims  claims
	tab     tab
	asks    asks
}

// New returns a Site, whose others already know of it.
func New(setup Setup) *Site {
	s := &Site{setup: setup}
	if setup.Store != nil && setup.Store.Bus != nil {
		s.post = &post{bus: setup.Store.Bus}
		s.members.others, s.claims.own, s.tab.due = map[string]*member{}, map[claimKey]*claim{}, make(chan struct{}, 1)
		s.synced.Store(time.Now().UnixNano())
		s.beat(time.Now())
	}
	return s
}

// Run does the process's part until ctx ends. address is where it serves.
func (s *Site) Run(ctx context.Context, address string) {
	if s.post == nil {
		return
	}
	s.members.begin(time.Now(), address)
	defer s.post.send(&message{Leaves: true}, nil)
	var work sync.WaitGroup
	defer work.Wait()
	work.Go(func() { (&listener{Site: s, senders: map[string]*sender{}}).run(ctx) })
	work.Go(func() { s.follow(ctx) })
	work.Go(func() { s.settle(ctx) })
	beats := time.NewTicker(beatEvery)
	defer beats.Stop()
	for surveyed, absent := time.Now(), 0; ctx.Err() == nil; {
		now := time.Now()
		if s.beat(now); now.Sub(surveyed) >= surveyEvery {
			surveyed = now
			s.setup.Journal.Survey()
		}
		// Moving to another server takes less than this.
		if absent++; s.Absent() == nil {
			absent = 0
		} else if absent > 2 {
			s.setup.Dismiss(errCutOff)
			s.stepDown(errCutOff)
		}
		select {
		case <-ctx.Done():
		case <-beats.C:
		}
	}
}

// follow applies what the others store.
func (s *Site) follow(ctx context.Context) {
	for failing := false; ctx.Err() == nil; s.post.bus.AwaitChange(ctx, beatEvery) {
		err := s.setup.Store.Sync()
		switch {
		case err == nil:
			if s.synced.Store(time.Now().UnixNano()); failing {
				s.setup.Log.Info("the NATS cluster answers again")
			}
		case !failing:
			s.setup.Log.Error("the NATS cluster does not answer", "error", err)
		}
		failing = err != nil
	}
}

// Absent refuses while the process cannot know what the others admit, revoke or list.
func (s *Site) Absent() *wire.Refusal {
	if s.post != nil && (!s.post.bus.Connected() || time.Since(time.Unix(0, s.synced.Load())) > maxBehind) {
		return errCutOff
	}
	return nil
}

// Tell passes on the journal's tidings.
func (s *Site) Tell(t journal.Tidings) {
	if s.post != nil {
		s.post.send(&message{Tidings: &t}, nil)
	}
}

// Gap tells the subscribers of every process that they may have missed events of a family.
func (s *Site) Gap(family string, cause *wire.Refusal) {
	s.setup.Routes.Gap(family, cause)
	if s.post != nil {
		s.post.send(&message{Gap: &gap{family, cause}}, nil)
	}
}

// Deliver gives the subscribers of every process events from another relay.
func (s *Site) Deliver(b *admission.Burst, frame *outbox.Buffer) {
	s.setup.Deliver(b, frame)
	s.pass(b, 0)
}

func (s *Site) pass(b *admission.Burst, source uint64) {
	if s.post == nil {
		return
	}
	packet := b.Bytes()
	if len(b.Positions) < len(b.Leaves) {
		packet = b.AppendSubset(nil, b.Positions)
	}
	s.post.send(&message{Events: &events{Type: b.Type, Chain: b.Publisher.String(), Source: source}}, packet)
}
