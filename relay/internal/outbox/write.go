package outbox

import (
	"runtime"
	"sync"
	"time"

	"github.com/weir-relay/weir/internal/wire"
)

// writeSize is how much goes into one write. Control frames wait for no more
// than this, or one packet.
const writeSize = 64 << 10

// A connection is busy while its writes follow each other within busyGap.
const busyGap = 500 * time.Microsecond

// startWriter needs o.mu.
func (o *Outbox) startWriter() {
	if !o.writing {
		o.writing = true
		o.writer.Go(o.write)
	}
}

// writeSoon starts the writer after wire.AckDelay. It needs o.mu.
func (o *Outbox) writeSoon() {
	if o.soon == nil {
		o.soon = time.AfterFunc(wire.AckDelay, func() { o.Control(nil) })
	}
	o.soon.Reset(wire.AckDelay)
}

var itemLists = sync.Pool{New: func() any { return new([]item) }}

func (o *Outbox) write() {
	list := itemLists.Get().(*[]item)
	defer itemLists.Put(list)
	for {
		o.yieldIfBusy()
		out, items := o.take((*list)[:0])
		if out == nil {
			return
		}
		*list = items
		// Copying happens outside the lock, which publishers need.
		for _, it := range items {
			if it.buffer == nil {
				out.B = append(out.B, it.bytes...)
				continue
			}
			out.B = o.output.AppendDelivery(out.B, it.mark, it.subject, it.bytes)
			it.buffer.Release()
		}
		clear(items)
		_, err := o.output.Write(out.B)
		out.Release()
		if err != nil {
			o.fail(err)
			return
		}
	}
}

// yieldIfBusy lets the publishers that are ready run first, so that their deliveries to a busy
// connection share a write. It waits for nothing that has not arrived, and delays no answer.
func (o *Outbox) yieldIfBusy() {
	o.mu.Lock()
	few := len(o.control) == 0 && o.size > 0 && o.size < writeSize
	o.mu.Unlock()
	if !few {
		return
	}
	if time.Since(o.delivered) < busyGap {
		runtime.Gosched()
	}
	o.delivered = time.Now()
}

func (o *Outbox) fail(err error) {
	o.mu.Lock()
	o.finishing = true
	o.discard()
	o.mu.Unlock()
	o.output.End(err)
}

// take returns the control frames, in a buffer with room for the items that are to
// follow them. If there is nothing to write, it returns nil and the writer must end.
func (o *Outbox) take(items []item) (*Buffer, []item) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.control) == 0 && o.size == 0 {
		if o.last == nil {
			o.writing = false
			return nil, nil
		}
		o.control, o.last = o.last, nil
	}
	control := o.control[:min(len(o.control), maxControl)]
	size := len(control)
	for o.head < len(o.data) {
		next := itemOverhead + len(o.data[o.head].bytes)
		if o.data[o.head].counts() {
			next = withheldSize
		}
		if size > 0 && size+next > writeSize {
			break
		}
		size += next
		it := o.pop()
		if it.counts() {
			o.closeCount(&it)
		}
		items = append(items, it)
	}
	if o.lost != nil && o.size <= o.resumeAt {
		o.reportLoss()
	}
	out := NewBuffer(size)
	out.B = append(out.B, control...)
	o.control = o.control[:copy(o.control, o.control[len(control):])]
	if len(o.control) == 0 && cap(o.control) > 4<<10 {
		o.control = nil
	}
	return out, items
}

// Close takes nothing more, and returns once all is written or writing has failed.
// It ends with the frame last, unless that is nil. Queued deliveries are sent only if flush is set.
func (o *Outbox) Close(last []byte, flush bool) {
	o.mu.Lock()
	if !flush {
		o.discard()
	}
	if !o.finishing && (last != nil || o.size > 0) {
		o.last = last
		o.startWriter()
	}
	o.finishing = true
	o.mu.Unlock()
	o.writer.Wait()
}

func (o *Outbox) discard() {
	o.lost, o.withheld = nil, nil
	for o.head < len(o.data) {
		if it := o.pop(); it.buffer != nil {
			it.buffer.Release()
		}
	}
}
