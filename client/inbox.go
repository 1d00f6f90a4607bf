package client

import (
	"errors"
	"sync"
	"time"

	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
)

const (
	// maxInbox bounds the bytes that wait for a subscription's reader.
	maxInbox        = 64 << 20
	arrivalOverhead = wire.StoredOverhead
	// maxGapRun bounds the gaps that wait in a row, each with a cause of its own.
	maxGapRun = 8
)

var errUnread = refusalOf(wire.Defer(wire.SlowConsumer, 0, "this program left 64 MiB of events unread; read faster, or narrow the filter"))

// An arrival is an unverified packet, a gap, or only a position.
type arrival struct {
	packet   []byte
	signer   *signer
	mark     wire.Mark
	at       time.Time
	position *wire.Position // in a log, if it is from one
	gap      *Gap
	err      error // from verifying the packet
}

func (a *arrival) cost() int { return arrivalOverhead + len(a.packet) }

// An inbox queues arrivals for one subscription. A nil inbox discards them.
type inbox struct {
	wake chan struct{}

	mu          sync.Mutex
	queue       []arrival
	size        int
	overflowing bool
	err         error // why nothing more will come
}

// add drops packets from when the inbox is full until it has halved, so that a gap
// is one stretch.
func (in *inbox) add(a arrival, events int) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.overflowing = in.size+a.cost() > maxInbox || in.overflowing && in.size > maxInbox/2
	if in.overflowing {
		in.pushGap(events, errUnread)
	} else {
		in.push(a)
	}
}

func (in *inbox) addGap(events int, cause *Refusal) {
	if in != nil {
		in.mu.Lock()
		defer in.mu.Unlock()
		in.pushGap(events, cause)
	}
}

// pushGap joins a gap to one of the same cause, unless events lie between them. The total is
// known only if both counts are. However long the run, a loss never joins a count of withheld events.
func (in *inbox) pushGap(events int, cause *Refusal) {
	for back := 1; back <= len(in.queue) && in.queue[len(in.queue)-back].gap != nil; back++ {
		gap := in.queue[len(in.queue)-back].gap
		if back < maxGapRun && !sameCause(gap.Cause, cause) || errors.Is(gap.Cause, ErrHeld) != cause.held() {
			continue
		}
		if gap.Events > 0 && events > 0 {
			gap.Events += events
		} else {
			gap.Events = 0
		}
		return
	}
	in.push(arrival{gap: &Gap{events, cause}})
}

func sameCause(a error, b *Refusal) bool {
	r, ok := errors.AsType[*Refusal](a)
	return ok && r.Reason == b.Reason && r.Message == b.Message
}

func (in *inbox) push(a arrival) {
	in.queue = append(in.queue, a)
	in.size += a.cost()
	async.Wake(in.wake)
}

// take appends up to most arrivals. The error comes once there are none left.
func (in *inbox) take(dst []arrival, most int) ([]arrival, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	n := min(most, len(in.queue))
	if n == 0 {
		return dst, in.err
	}
	dst = append(dst, in.queue[:n]...)
	for i := range n {
		in.size -= in.queue[i].cost()
	}
	clear(in.queue[:n])
	if n == len(in.queue) {
		in.queue = in.queue[:0]
	} else {
		in.queue = in.queue[n:]
	}
	return dst, nil
}

func (in *inbox) len() int {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.size
}

func (in *inbox) end(why error) {
	if in == nil {
		return
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if errors.Is(why, ErrClosed) {
		in.queue, in.size = nil, 0
	}
	in.err = why
	async.Wake(in.wake)
}
