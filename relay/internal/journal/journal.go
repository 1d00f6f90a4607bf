package journal

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/records"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/cluster"
	"github.com/weir-relay/weir/relay/internal/store"
)

const (
	// maxWaiting bounds the bytes that wait for the disk.
	maxWaiting  = 64 << 20
	jobOverhead = 256
)

var (
	errBehind = wire.Defer(wire.Unavailable, 50*time.Millisecond, "the relay's disk is behind with the events that it must keep; try again shortly")
	errBroken = wire.Defer(wire.Unavailable, time.Second, "the relay cannot store events, so it takes none of a retained type; its log says why")
)

// Setup is what a Journal works with.
type Setup struct {
	Store   *store.Store // nil for a relay without a home
	Records *records.DB
	Cluster *cluster.Process
	Log     *slog.Logger
}

// A Journal is safe for concurrent use.
type Journal struct {
	setup      Setup
	records    records.Table[logRecord]
	stamps     records.Table[int64]
	logs       atomic.Pointer[logSet]
	noticed    async.Queue[string]              // the names of logs that the store may know more of
	written    async.Queue[cluster.WriteNotice] // by other processes
	wake       chan struct{}
	upkeep     chan struct{}
	otherWrote chan struct{} // another process has written, or no longer waits to
	otherWaits atomic.Bool   // another process waits to write
	chains     *chainCache
	changed    async.Signal
	broken     atomic.Bool
	clock      clock
	stamping   sync.Mutex  // keeps the stamps that the store is told in order
	stampGiven atomic.Bool // since the clock's record was written
	jobs       async.Queue[job]
	waiting    atomic.Int64 // bytes of the jobs that have yet to be written

	mu          sync.Mutex // is held to change the logs or their limits, and comes before the cluster lock
	byName      map[string]*Log
	unpublished bool // logs is behind byName
	surveyed    bool
	restored    int64 // the stamp up to which any log may have lost events, or 0
}

// A job is a packet to store, or only a place in the order of answers.
type job struct {
	log       *Log // nil if there is no packet
	eventType string
	entry     Entry
	done      func(*wire.Refusal) // nil once it has been called, and in all but the last of a burst
}

// New returns a Journal that has no logs until [Journal.Configure].
func New(setup Setup) *Journal {
	j := &Journal{
		setup: setup, wake: make(chan struct{}, 1), upkeep: make(chan struct{}, 1), otherWrote: make(chan struct{}, 1),
		chains: newChainCache(setup.Store), byName: map[string]*Log{},
		records: records.NewTable[logRecord](setup.Records, "log."), stamps: records.NewTable[int64](setup.Records, "stamp."),
	}
	j.logs.Store(new(logSet))
	logs := j.records.Reader(j.notice)
	setup.Records.LoadOrSkip("a log's record is damaged", logs)
	setup.Records.Follow(nil, logs)
	return j
}

// Watch returns a channel that has a value once the logs are others, or any has a new end.
// It is for a watcher that lasts as long as the Journal.
func (j *Journal) Watch() <-chan struct{} { return j.changed.Watch() }

// Broken reports whether the last write has failed.
func (j *Journal) Broken() bool { return j.broken.Load() }

// Room refuses, for now, if no more events can be taken for the logs.
func (j *Journal) Room() *wire.Refusal {
	switch {
	case j.broken.Load():
		return errBroken
	case j.waiting.Load() > maxWaiting:
		return errBehind
	default:
		return nil
	}
}

// StampHeld sets b.HeldAt, if b has events that are held.
func (j *Journal) StampHeld(b *admission.Burst) {
	for part := range b.Parts {
		if part.Mark.Held() {
			b.HeldAt = j.clock.next(time.Now())
			return
		}
	}
}

// Append stores the admitted events of b that its logs do not have, each with its mark. It calls
// done, on another goroutine and in the order of the calls, once those and all before them are on
// disk, or with the reason why they are not. done must be quick.
// A release is stored once, however often it is appended.
func (j *Journal) Append(b *admission.Burst, done func(*wire.Refusal)) {
	var last job
	logs := j.logs.Load().byType
	for part := range b.Parts {
		var packet []byte
		for _, l := range [...]*Log{logs[b.Log], logs[b.Values]} {
			if l == nil {
				continue
			}
			if last.log != nil {
				j.queue(last)
			}
			if packet == nil {
				packet = b.AppendSubset(nil, part.Positions)
			}
			last = job{log: l, eventType: b.Type, entry: Entry{Chain: b.Publisher.String(), Packet: packet, Mark: part.Mark, HeldAt: b.HeldAt}}
		}
	}
	last.done = done
	j.queue(last)
	j.wakeWriter()
}

func (j *Journal) queue(work job) {
	j.count(&work, 1)
	j.jobs.Push(work)
}

// count adds a job to those that wait, or with -1 takes it off.
func (j *Journal) count(work *job, sign int64) {
	j.waiting.Add(sign * work.size())
	if work.log != nil {
		work.log.queued.Add(sign * int64(work.entry.size()))
	}
}

func (j *Journal) wakeWriter() { async.Wake(j.wake) }

func (w *job) size() int64 { return jobOverhead + int64(len(w.entry.Packet)) }

// Stamp returns one that every event acknowledged so far is at or before, and that every
// event admitted from now on is after, also if the relay restarts with its clock set back.
func (j *Journal) Stamp(now time.Time) int64 {
	j.stamping.Lock()
	stamp := j.clock.next(now)
	if j.setup.Store != nil {
		j.setup.Store.SetClock(stamp)
		j.stampGiven.Store(true)
		async.Wake(j.upkeep)
	}
	j.stamping.Unlock()
	j.setup.Cluster.NotifyWrite(cluster.WriteNotice{Stamp: stamp})
	return stamp
}

// A clock gives stamps that rise, also when the time is set back.
type clock struct{ latest atomic.Int64 }

func (c *clock) observe(stamp int64) { async.Raise(&c.latest, stamp) }

func (c *clock) next(now time.Time) int64 {
	c.observe(now.UnixNano())
	return c.latest.Add(1)
}
