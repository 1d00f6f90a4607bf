// Package outbox queues what a relay sends to one client or neighbour. Adding never blocks, so
// a client that stops reading slows nobody else: it loses events and is told so.
package outbox

import (
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

const (
	// maxControl is the backlog of answers at which a client is no longer read.
	maxControl = 256 << 10
	// maxIntroduced bounds the memory of which credentials a client has had.
	maxIntroduced = 4096
	itemOverhead  = 64
	// readAhead is how much is queued of what can wait on disk.
	readAhead = 1 << 20
)

// A Quota limits the queues of a whole relay. It is safe for concurrent use.
type Quota struct {
	each, total, used atomic.Int64
}

// Set sets the limits, in bytes, for each queue and for all together.
func (q *Quota) Set(each, total int64) {
	q.each.Store(each)
	q.total.Store(total)
}

// Used returns the bytes now queued.
func (q *Quota) Used() int64 { return q.used.Load() }

// allows lets a queue grow only to half of what is free, so that stalled queues
// always leave room for the ones that are moving.
func (q *Quota) allows(size int64) bool {
	return size <= min(q.each.Load(), (q.total.Load()-q.used.Load())/2)
}

// A Delivery is a packet for one subscription.
type Delivery struct {
	Subject   pla.StreamID
	Publisher *identity.Credential
	Packet    []byte // within Buffer
	Buffer    *Buffer
	Events    int
}

// An item is a delivery, or a frame that must keep its place among deliveries.
type item struct {
	subject pla.StreamID
	bytes   []byte
	buffer  *Buffer // nil if bytes is a whole frame
}

func (it *item) cost() int64 {
	if it.buffer != nil {
		return itemOverhead + int64(cap(it.buffer.B))
	}
	return itemOverhead + int64(len(it.bytes))
}

// An Outbox is safe for concurrent use. It has a goroutine only while it has
// something to write, so that an idle connection costs one stack less.
type Outbox struct {
	quota  *Quota
	w      io.Writer
	failed func(error)
	writer sync.WaitGroup

	mu         sync.Mutex
	writing    bool
	control    []byte // frames that overtake data
	soon       *time.Timer
	data       []item // data[head:] is queued
	head       int
	size       int64
	introduced map[[32]byte]struct{}
	lost       map[pla.StreamID]int // events dropped, by subscription, in this overflow
	resumeAt   int64                // the size at which the overflow ends
	last       []byte               // the frame to end with
	finishing  bool
}

// New returns an empty Outbox that writes to w. If that fails, it calls failed and
// takes nothing more.
func New(quota *Quota, w io.Writer, failed func(error)) *Outbox {
	return &Outbox{quota: quota, w: w, failed: failed}
}

// Control queues a frame ahead of all data.
func (o *Outbox) Control(frame []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.finishing {
		o.control = append(o.control, frame...)
		o.startWriter()
	}
}

// ControlSoon is Control for a frame that may wait for company, up to wire.AckDelay.
func (o *Outbox) ControlSoon(frame []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.finishing {
		return
	}
	if len(o.control) == 0 {
		if o.soon == nil {
			o.soon = time.AfterFunc(wire.AckDelay, func() { o.Control(nil) })
		}
		o.soon.Reset(wire.AckDelay)
	}
	o.control = append(o.control, frame...)
}

// Congested reports whether the client leaves so many answers unread that it
// should not be read from either.
func (o *Outbox) Congested() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.control) > maxControl
}

// Forget drops the record of what an ended subscription has lost.
func (o *Outbox) Forget(subject pla.StreamID) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.lost, subject)
}

// Overflowing counts events as lost if deliveries are being dropped, and reports
// whether they are. It spares encoding a packet that Deliver would not take.
func (o *Outbox) Overflowing(subject pla.StreamID, events int) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.lost != nil {
		o.lost[subject] += events
	}
	return o.lost != nil
}

// Deliver queues d, after its publisher's credential if the client lacks that. It
// reports false if the queue is full and the events are dropped.
func (o *Outbox) Deliver(d *Delivery) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.finishing {
		return true
	}
	it := item{d.Subject, d.Packet, d.Buffer}
	// Dropping goes on until the queue has halved, so that a gap is one stretch.
	if o.lost != nil || o.size > 0 && !o.quota.allows(o.size+it.cost()) {
		if o.lost == nil {
			o.lost, o.resumeAt = map[pla.StreamID]int{}, o.size/2
		}
		o.lost[d.Subject] += d.Events
		return false
	}
	o.introduce(d.Publisher)
	d.Buffer.refs.Add(1)
	o.push(it)
	return true
}

// Queue adds a frame behind the deliveries, after a credential unless that is nil. It is never
// dropped, so wait for [Outbox.HasRoom] before each megabyte.
func (o *Outbox) Queue(frame []byte, publisher *identity.Credential) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.finishing {
		return
	}
	if publisher != nil {
		o.introduce(publisher)
	}
	o.push(item{bytes: frame})
}

// Offer adds a frame behind the deliveries, unless that would take more than half their room.
func (o *Outbox) Offer(frame []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.finishing && (o.size == 0 || o.quota.allows(2*(o.size+int64(len(frame))))) {
		o.push(item{bytes: frame})
	}
}

// HasRoom reports whether little is queued, here and in all.
func (o *Outbox) HasRoom() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.size == 0 || o.size < readAhead && o.quota.allows(o.size+readAhead)
}

func (o *Outbox) introduce(cred *identity.Credential) {
	if _, ok := o.introduced[cred.Hash()]; ok {
		return
	}
	if o.introduced == nil || len(o.introduced) >= maxIntroduced {
		o.introduced = map[[32]byte]struct{}{}
	}
	o.introduced[cred.Hash()] = struct{}{}
	o.push(item{bytes: wire.AppendFrame(nil, wire.KindCredential, []byte(cred.String()))})
}

// Reintroduce has a credential sent again before the next delivery that names it.
func (o *Outbox) Reintroduce(credential [32]byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.introduced, credential)
}

func (o *Outbox) push(it item) {
	if o.head > 0 && len(o.data) == cap(o.data) && o.head >= len(o.data)/2 {
		n := copy(o.data, o.data[o.head:])
		clear(o.data[n:])
		o.data, o.head = o.data[:n], 0
	}
	o.data = append(o.data, it)
	o.size += it.cost()
	o.quota.used.Add(it.cost())
	o.startWriter()
}

// pop removes the first item. The caller releases its buffer.
func (o *Outbox) pop() item {
	it := o.data[o.head]
	o.data[o.head] = item{}
	if o.head++; o.head == len(o.data) {
		o.data, o.head = o.data[:0], 0
		if cap(o.data) > 1024 {
			o.data = nil
		}
	}
	o.size -= it.cost()
	o.quota.used.Add(-it.cost())
	return it
}

// reportLoss ends an overflow by queueing a gap for each subscription in it.
func (o *Outbox) reportLoss() {
	cause := wire.Defer(wire.SlowConsumer, 0, "this client read too slowly and its queue at the relay filled; read faster, or narrow the filter")
	for subject, events := range o.lost {
		o.push(item{bytes: wire.AppendMessage(nil, wire.KindGap, &wire.Gap{Subject: subject, Events: events, Cause: *cause})})
	}
	o.lost = nil
}

// Close takes nothing more, and returns once all is written or writing has failed.
// The last frame says why, if why is not nil. Queued deliveries are sent only if
// flush is set.
func (o *Outbox) Close(why *wire.Refusal, flush bool) {
	o.mu.Lock()
	if !flush {
		o.discard()
	}
	if !o.finishing && why != nil {
		o.last = wire.AppendMessage(nil, wire.KindClose, why)
		o.startWriter()
	}
	o.finishing = true
	o.mu.Unlock()
	o.writer.Wait()
}

func (o *Outbox) discard() {
	for o.lost = nil; o.head < len(o.data); {
		if it := o.pop(); it.buffer != nil {
			it.buffer.Release()
		}
	}
}
