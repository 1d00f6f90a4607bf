package client

import (
	"crypto/rand"
	"sort"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/pla"
)

// A flow is the events of one type. Its counters are positions in that sequence.
type flow struct {
	eventType string
	batches   []*batch // those with undecided events
	stream    stream
	requests  bool // its events are requests, which have streams of their own
	active    bool // listed in sendQueue.active

	decided       uint64 // events below have their answer
	sent          uint64 // events below are decided or in flight
	maybeAdmitted uint64 // events below may have been admitted on a connection that was lost
	total         uint64
	epoch         int // changes on a rewind, which voids the packets in flight

	// After a temporary refusal the flow waits, then starts with a few events in
	// flight and doubles them, so that it does not sign a backlog again and again.
	notBefore time.Time
	window    uint64 // 0 is no bound
}

// A stream numbers a stretch of a flow.
type stream struct {
	pla.StreamClock
	id    pla.StreamID
	first uint64 // the position of sequence number 0
}

func newStream(now time.Time, first uint64) stream {
	s := stream{StreamClock: pla.NewStreamClock(now), first: first}
	rand.Read(s.id[:])
	return s
}

// add puts the events in one batch, and returns the receipt of the last.
func (f *flow) add(as form, events []event.Event) Receipt {
	var b *batch
	if n := len(f.batches); n > 0 {
		b = f.batches[n-1]
		b.closed = b.closed || b.form != as
	}
	if b == nil || b.closed {
		b = &batch{form: as, first: f.total, events: eventBuffers.Get().(*eventBuffer)}
		f.batches = append(f.batches, b)
	}
	for _, e := range events {
		b.events.data = append(b.events.data, e.Bytes()...)
		b.events.ends = append(b.events.ends, int32(len(b.events.data)))
	}
	b.count += len(events)
	b.closed = as.atomic || b.count == batchEvents || len(b.events.data) >= batchBytes
	f.total += uint64(len(events))
	return Receipt{batch: b, index: b.count - 1}
}

// unsent returns the batches from that of the first unsent event on.
func (f *flow) unsent() []*batch {
	return f.batches[sort.Search(len(f.batches), func(i int) bool { return f.batches[i].end() > f.sent }):]
}

func (b *batch) end() uint64 { return b.first + uint64(b.count) }

// sendable returns the position up to which events may be sent now. A new stream
// starts only when the old one is settled, or its events could overtake a resend.
func (f *flow) sendable(now time.Time) uint64 {
	end := f.total
	if f.window > 0 {
		end = min(end, f.decided+f.window)
	}
	switch settled := f.sent == f.decided && f.maybeAdmitted <= f.decided; {
	case now.Before(f.notBefore):
		return f.sent
	case !f.stream.TooOld(now):
		return end
	case settled:
		f.stream = newStream(now, f.sent)
		if f.requests {
			f.stream.id = f.stream.id.ForRequests()
		}
		return end
	case f.stream.Expired(now):
		return f.sent
	default:
		return min(end, f.maybeAdmitted)
	}
}

// collect appends unsent events of one form, up to the position end, until there are most or
// their size reaches room. An atomic batch it appends whole. It returns their size.
func (f *flow) collect(leaves [][]byte, end uint64, most, room int) (_ [][]byte, size int) {
	at, batches := f.sent, f.unsent()
	if b := batches[0]; b.atomic {
		for i := range b.count {
			leaves = append(leaves, b.events.at(i))
		}
		return leaves, len(b.events.data)
	}
	for _, b := range batches {
		if b.form != batches[0].form || at >= end {
			break
		}
		for ; at < min(end, b.end()); at++ {
			data := b.events.at(int(at - b.first))
			if len(leaves) == most || size >= room || size > 0 && size+len(data) > batchBytes {
				return leaves, size
			}
			leaves, size = append(leaves, data), size+len(data)
		}
	}
	return leaves, size
}

// rewind makes the undecided events go again.
func (f *flow) rewind() {
	f.sent = f.decided
	f.epoch++
}
