// Package outbox queues what a relay sends to one client or neighbour. Adding never blocks, so
// a client that stops reading slows nobody else: it loses events and is told so.
package outbox

import (
	"io"
	"math"
	"sync"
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

// A Delivery is a packet for one subscription.
type Delivery struct {
	Subject   pla.StreamID
	Publisher *identity.Credential // nil if the protocol sends no credentials
	Packet    []byte               // within Buffer
	Buffer    *Buffer
	Events    int
	Mark      wire.Mark
}

// An item is a delivery, or a frame that must keep its place among deliveries.
type item struct {
	subject pla.StreamID
	mark    wire.Mark
	bytes   []byte
	buffer  *Buffer // nil if bytes is a whole frame
	party   string  // whose share it counts against, if anyone's
}

func (it *item) cost() int64 {
	if it.buffer != nil {
		return itemOverhead + int64(cap(it.buffer.B))
	}
	return itemOverhead + int64(len(it.bytes))
}

// An Output is a connection, with its protocol's way of saying what an outbox has to say.
type Output interface {
	io.Writer
	// End is told of a write that has failed.
	End(error)
	// AppendDelivery should add no more than 64 bytes to the packet.
	AppendDelivery(dst []byte, mark wire.Mark, subject pla.StreamID, packet []byte) []byte
	// Credential returns what goes before a publisher's first delivery.
	Credential(*identity.Credential) []byte
	Gap(*wire.Gap) []byte
}

// An Outbox is safe for concurrent use. It has a goroutine only while it has
// something to write, so that an idle connection costs one stack less.
type Outbox struct {
	quota  *Quota
	output Output
	writer sync.WaitGroup

	delivered time.Time // when the writer last had only a few deliveries to write

	mu         sync.Mutex
	writing    bool
	control    []byte // frames that overtake data
	soon       *time.Timer
	data       []item // data[head:] is queued
	head       int
	size       int64
	introduced map[[32]byte]*identity.Credential
	lost       map[pla.StreamID]int // events dropped in this overflow, by subscription; negative if not known
	withheld   map[withheldKey]int  // the counts of the gaps that are queued
	shares     map[string]int       // bytes queued, by party
	resumeAt   int64                // the size at which the overflow ends
	last       []byte               // the frame to end with
	finishing  bool
}

// New returns an empty Outbox. Once a write has failed, it takes nothing more.
func New(quota *Quota, output Output) *Outbox { return &Outbox{quota: quota, output: output} }

// SetQuota replaces the quota. Call it before anything is queued.
func (o *Outbox) SetQuota(quota *Quota) { o.quota = quota }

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
		o.writeSoon()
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
	it := item{subject: d.Subject, mark: d.Mark, bytes: d.Packet, buffer: d.Buffer}
	if !o.fits(&it) {
		o.lost[d.Subject] += d.Events
		return false
	}
	o.introduce(d.Publisher)
	d.Buffer.Retain()
	o.push(it)
	return true
}

// Gap queues word that a subscription may have missed events. If the queue is full, the gap
// that ends the overflow says so.
func (o *Outbox) Gap(subject pla.StreamID, cause *wire.Refusal) {
	it := item{bytes: o.output.Gap(&wire.Gap{Subject: subject, Cause: *cause})}
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case o.finishing:
	case o.fits(&it):
		o.push(it)
	default:
		o.lost[subject] = math.MinInt
	}
}

// fits starts an overflow if there is no room. That goes on until the queue has halved, so
// that a gap is one stretch.
func (o *Outbox) fits(it *item) bool {
	if o.lost == nil && o.size > 0 && !o.quota.Allows(o.size+it.cost()) {
		o.lost, o.resumeAt = map[pla.StreamID]int{}, o.size/2
	}
	return o.lost == nil
}

// Queue adds a frame behind the deliveries, after a credential unless that is nil. It is never
// dropped, so wait for [Outbox.HasRoom] before each megabyte.
func (o *Outbox) Queue(frame []byte, publisher *identity.Credential) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.finishing {
		return
	}
	o.introduce(publisher)
	o.push(item{bytes: frame})
}

// Offer adds a frame behind the deliveries, unless that would take more than half their room.
// It reports whether it has.
func (o *Outbox) Offer(frame []byte) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	taken := !o.finishing && o.spares(len(frame))
	if taken {
		o.push(item{bytes: frame})
	}
	return taken
}

// CanOffer reports whether little is queued, and [Outbox.Offer] would take a frame of that size.
func (o *Outbox) CanOffer(size int) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.size < readAhead && o.spares(size)
}

func (o *Outbox) spares(size int) bool { return o.size == 0 || o.quota.Allows(2*(o.size+int64(size))) }

// HasRoom reports whether little is queued, here and in all.
func (o *Outbox) HasRoom() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.size == 0 || o.size < readAhead && o.quota.Allows(o.size+readAhead)
}

func (o *Outbox) introduce(cred *identity.Credential) {
	if cred == nil || o.introduced[cred.Hash()] != nil {
		return
	}
	if o.introduced == nil || len(o.introduced) >= maxIntroduced {
		o.introduced = map[[32]byte]*identity.Credential{}
	}
	o.introduced[cred.Hash()] = cred
	o.push(item{bytes: o.output.Credential(cred)})
}

// Introduced returns a credential that went before one of the latest deliveries, or nil.
func (o *Outbox) Introduced(credential [32]byte) *identity.Credential {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.introduced[credential]
}

// Reintroduce has a credential sent again before the next delivery that names it.
func (o *Outbox) Reintroduce(credential [32]byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.introduced, credential)
}

func (o *Outbox) push(it item) {
	o.enqueue(it)
	o.startWriter()
}

func (o *Outbox) enqueue(it item) {
	if o.head > 0 && len(o.data) == cap(o.data) && o.head >= len(o.data)/2 {
		n := copy(o.data, o.data[o.head:])
		clear(o.data[n:])
		o.data, o.head = o.data[:n], 0
	}
	o.data = append(o.data, it)
	o.size += it.cost()
	o.quota.Charge(it.cost())
}

// pop removes the first item. The caller releases its buffer.
func (o *Outbox) pop() item {
	it := o.data[o.head]
	o.data[o.head] = item{}
	o.head++
	if o.head == len(o.data) {
		o.data, o.head = o.data[:0], 0
		if cap(o.data) > 1024 {
			o.data = nil
		}
	}
	if it.party != "" {
		o.returnShare(&it)
	}
	o.size -= it.cost()
	o.quota.Charge(-it.cost())
	return it
}

// reportLoss ends an overflow by queueing a gap for each subscription in it.
func (o *Outbox) reportLoss() {
	cause := wire.Defer(wire.SlowConsumer, 0, "this client read too slowly and its queue at the relay filled; read faster, or narrow the filter")
	for subject, events := range o.lost {
		o.push(item{bytes: o.output.Gap(&wire.Gap{Subject: subject, Events: max(0, events), Cause: *cause})})
	}
	o.lost = nil
}
