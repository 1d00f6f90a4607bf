package outbox

import (
	"io"

	"github.com/weir-relay/weir/internal/wire"
)

// writeSize is how much goes into one write. Control frames wait for no more
// than this, or one packet.
const writeSize = 64 << 10

// WriteTo writes queued frames to w until [Outbox.Finish] or an error.
func (o *Outbox) WriteTo(w io.Writer) (written int64, err error) {
	defer o.Finish(nil, false)
	var items []item
	for {
		var out *Buffer
		if out, items = o.take(items[:0]); out == nil {
			return written, nil
		}
		// Copying happens outside the lock, which publishers need.
		for _, it := range items {
			if it.buffer == nil {
				out.B = append(out.B, it.bytes...)
				continue
			}
			out.B = wire.AppendFrame(out.B, wire.KindDeliver, it.subject[:], it.bytes)
			it.buffer.Release()
		}
		clear(items)
		n, err := w.Write(out.B)
		out.Release()
		if written += int64(n); err != nil {
			return written, err
		}
	}
}

// take waits for something to write. It returns the control frames, in a buffer
// with room for the items that are to follow them, or nil at the end.
func (o *Outbox) take(items []item) (*Buffer, []item) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.control) == 0 && o.size == 0 {
		if o.finishing {
			if o.control, o.last = o.last, nil; o.control == nil {
				return nil, nil
			}
			break
		}
		o.changed.Wait()
	}
	control := o.control[:min(len(o.control), maxControl)]
	size := len(control)
	for o.head < len(o.data) {
		next := wire.HeaderSize + len(o.data[o.head].subject) + len(o.data[o.head].bytes)
		if size > 0 && size+next > writeSize {
			break
		}
		size += next
		items = append(items, o.pop())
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
