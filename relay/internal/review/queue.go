// Package review keeps what waits for a decision about spam: one case for each suspect publisher
// and type, with the events that are held. A [Queue] is built before the gate, stores the events
// and answers an admin's calls. A [Releaser] is built after the broker, and delivers or discards them.
//
// A decision is one record. What follows from it is worked out from the records alone, so any
// process of a cluster can finish it, and so can the next run after a crash.
package review

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/floodwatch/ladder"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/records"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/monitor"
	"github.com/weir-relay/weir/relay/internal/reports"
)

// Setup is what a Queue works with.
type Setup struct {
	Records   *records.DB
	Policy    *atomic.Pointer[policies.Policy]
	Authority *authority.Authority
	Ladder    *ladder.Ladder
	Lists     *lists.Manager
	Reports   *reports.Table
	Monitor   *monitor.Monitor
}

// A Queue is safe for concurrent use.
type Queue struct {
	setup        Setup
	storedChunks records.Table[chunkRecord]
	storedNotes  records.Table[note]
	storedTrust  records.Table[trustRecord]
	listsChanged <-chan struct{}

	chunksDue, notesDue, releaseDue chan struct{}

	trusted sync.Map // from a publisher's id to a []string of types, which is replaced and never changed

	writing sync.Mutex // is held for a change to the records; it is taken after the authority's lock

	mu          sync.Mutex // guards the rest, and is never held while the store works
	cases       map[caseKey]*spamCase
	chunks      slots[chunk]
	notes       slots[note]
	trust       map[string]*trustRecord
	toForgive   []identity.ID // whose releases the detector has yet to hear of
	unstored    []*chunk      // the oldest first
	lastOrder   int64
	broken      bool      // the last attempt to store a chunk failed
	nextRelease time.Time // when the Releaser will next look; zero if it needs a call for anything
	room        usage     // bytes of the chunks that a publisher is told of
	reportsRoom usage     // and of those that are held for reports
	noted       usage     // cases with a note, or with marks for one
}

// New loads the cases, and follows what other processes store.
func New(setup Setup) *Queue {
	db := setup.Records
	q := &Queue{
		setup:        setup,
		storedChunks: records.NewTable[chunkRecord](db, "held."),
		storedNotes:  records.NewTable[note](db, "case."),
		storedTrust:  records.NewTable[trustRecord](db, "released."),
		listsChanged: setup.Lists.Watch(),
		chunksDue:    make(chan struct{}, 1),
		notesDue:     make(chan struct{}, 1),
		releaseDue:   make(chan struct{}, 1),
		cases:        map[caseKey]*spamCase{},
		trust:        map[string]*trustRecord{},
	}
	readers := []records.Reader{q.storedTrust.Reader(q.readTrust), q.storedNotes.Reader(q.readNote), q.storedChunks.Reader(q.readChunk)}
	for _, reader := range readers {
		db.LoadOrSkip("a record of the review queue is damaged, and is passed over", reader)
	}
	back := time.Now().Add(reconnectTime)
	for _, c := range q.chunks.used {
		c.notBefore = back
	}
	q.toForgive = nil
	db.Follow(q.follow, readers...)
	return q
}

// follow takes some records into memory.
func (q *Queue) follow(read func() (changed bool)) {
	q.mu.Lock()
	read()
	ids := q.toForgive
	q.toForgive = nil
	q.mu.Unlock()
	for _, id := range ids {
		q.setup.Ladder.Detector().Forgive(id.String())
	}
}

// Run stores held events and the counts of marked ones, until ctx ends. It must outlast the clients.
func (q *Queue) Run(ctx context.Context) {
	var running sync.WaitGroup
	running.Go(func() { q.keepChunks(ctx) })
	running.Go(func() { q.keepNotes(ctx) })
	running.Go(func() { q.watchBans(ctx) })
	running.Wait()
}

// Recheck says that the policy has changed, and with it perhaps how long events are held.
func (q *Queue) Recheck() {
	async.Wake(q.notesDue)
	async.Wake(q.releaseDue)
}

// Standing is as in [admission.Cases].
func (q *Queue) Standing(publisher identity.ID, eventType string) admission.Standing {
	return admission.Standing{Released: q.trusts(publisher, eventType), Reported: q.setup.Reports.Reported(publisher, eventType)}
}

// Room is as in [admission.Cases]. There is none while the store fails.
func (q *Queue) Room(publisher *identity.Credential, held wire.Mark) int64 {
	sponsor := publisher.Sponsor()
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.broken {
		return 0
	}
	free := q.free(forReports(held), sponsor) - chunkOverhead - int64(len(publisher.String()))
	return max(0, free/4*3) // packets are stored in base64
}

func forReports(m wire.Mark) bool { return m.Suspicion() == wire.MarkReported }

// free returns how many more stored bytes a sponsor may have. It needs q.mu.
func (q *Queue) free(reported bool, sponsor string) int64 {
	rules := q.rules()
	return q.roomFor(reported).free(sponsor, int64(rules.HoldSize), int64(rules.HoldTotal))
}

func (q *Queue) roomFor(reported bool) *usage {
	if reported {
		return &q.reportsRoom
	}
	return &q.room
}

func (q *Queue) rules() *policies.Floodwatch { return &q.setup.Policy.Load().Floodwatch }

func (q *Queue) holdFor() time.Duration { return time.Duration(q.rules().HoldFor) }

// change runs edit while nobody else can change the records, in any process.
func (q *Queue) change(edit func() error) error {
	unlock, err := q.setup.Records.Lock()
	defer unlock()
	if err != nil {
		return err
	}
	q.writing.Lock()
	defer q.writing.Unlock()
	return edit()
}

// await returns at a time, unless that is zero, or when it is woken. It reports false if ctx ends first.
func await(ctx context.Context, woken <-chan struct{}, at time.Time) bool {
	select {
	case <-ctx.Done():
	case <-woken:
	case <-async.At(at):
	}
	return ctx.Err() == nil
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
