package client

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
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

var (
	errUnread    = refusalOf(wire.Defer(wire.SlowConsumer, 0, "this program left 64 MiB of events unread; read faster, or narrow the filter"))
	errOverQuota = refusalOf(wire.Defer(wire.SlowConsumer, 0, "more events were left unread than there is room for; read faster, or narrow the filter"))
)

// An arrival is an unverified packet, a gap, a boundary, or only a position.
type arrival struct {
	packet   []byte
	signer   *signer
	mark     wire.Mark
	at       time.Time
	live     bool           // it came unasked, so only dropping it bounds the inbox
	position *wire.Position // in a log, if it is from one
	gap      *Gap
	boundary boundary
	err      error // from verifying the packet
}

func (a *arrival) cost() int { return arrivalOverhead + len(a.packet) }

// An inbox queues arrivals for one subscription. A nil inbox discards them.
type inbox struct {
	wake     chan struct{}
	hintless atomic.Bool // it has had an event or a hint
	quota    Quota       // may be nil

	mu          sync.Mutex
	queue       []arrival
	size        int
	charged     int // to the quota, for live arrivals, until the inbox ends
	overflowing bool
	err         error // why nothing more will come

	// These are about the connection in use.
	told       bool // the relay has sent all that it had
	backlog    int  // how many arrivals in the queue came before that
	caughtUp   bool // the reader is through with those
	outOfReach bool // a log has been

	readUpTo time.Time // when the reader last had nothing to read in any log
	until    time.Time // beyond which it reads none; may be zero
}

// add drops packets from when the inbox is full until it has halved, so that a gap
// is one stretch.
func (in *inbox) add(a arrival, events int) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if a.packet != nil {
		in.hintless.Store(true)
	}
	size, cause := in.size+a.cost(), errUnread
	if in.overflowing {
		size = max(size, 2*in.size)
	}
	in.overflowing = size > maxInbox
	if a.live && in.quota != nil {
		in.overflowing, cause = in.overflowing || !in.quota.Allows(int64(size)), errOverQuota
	}
	if in.overflowing {
		in.pushGap(Gap{Events: events, Cause: cause})
	} else {
		in.push(a)
	}
}

// charge counts a live arrival against the quota as it comes, with sign 1, and as it goes, with -1.
func (in *inbox) charge(a *arrival, sign int) {
	if a.live && in.quota != nil && in.err == nil {
		in.charged += sign * a.cost()
		in.quota.Charge(int64(sign * a.cost()))
	}
}

// window returns how many bytes of stored events to ask for ahead of the reader.
func (in *inbox) window() int {
	if in.quota != nil {
		return sharedFetchWindow
	}
	return fetchWindow
}

func (in *inbox) addGap(gap Gap) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.outOfReach = in.outOfReach || gap.Delayed
	in.pushGap(gap)
}

// endBacklog notes that all which the relay had has arrived.
func (in *inbox) endBacklog() {
	if in == nil {
		return
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if !in.told {
		in.told, in.backlog = true, len(in.queue)
		async.Wake(in.wake)
	}
}

// fallBehind notes that the relay no longer holds the subscription.
func (in *inbox) fallBehind() {
	if in != nil {
		in.mu.Lock()
		defer in.mu.Unlock()
		in.told, in.caughtUp, in.outOfReach = false, false, false
	}
}

func (in *inbox) isCaughtUp() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.caughtUp && in.err == nil
}

func (in *inbox) reach() (readUpTo time.Time, outOfReach bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.readUpTo, in.outOfReach
}

// pushGap joins a gap to one of the same cause, unless events lie between them. The total is known
// only if both counts are. However long the run, a loss never joins a count of held events or a delay.
func (in *inbox) pushGap(next Gap) {
	if in.err != nil {
		return
	}
	for back := 1; back <= len(in.queue) && in.queue[len(in.queue)-back].gap != nil; back++ {
		gap := in.queue[len(in.queue)-back].gap
		sameKind := gap.Delayed == next.Delayed && errors.Is(gap.Cause, ErrHeld) == errors.Is(next.Cause, ErrHeld)
		if !sameKind || back < maxGapRun && gap.Cause.Error() != next.Cause.Error() {
			continue
		}
		if gap.Events > 0 && next.Events > 0 {
			gap.Events += next.Events
		} else {
			gap.Events = 0
		}
		return
	}
	in.push(arrival{gap: &next})
}

func (in *inbox) push(a arrival) {
	if in.err != nil {
		return
	}
	in.queue = append(in.queue, a)
	in.size += a.cost()
	in.charge(&a, 1)
	async.Wake(in.wake)
}

// take appends up to most arrivals, for a reader that is through with those before. The error comes
// once there are none left.
func (in *inbox) take(dst []arrival, most int) ([]arrival, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	n := min(most, len(in.queue))
	in.caughtUp = in.told && in.backlog == 0
	in.backlog = max(0, in.backlog-n)
	if n == 0 {
		if in.caughtUp && !in.outOfReach {
			in.readUpTo = async.Earlier(time.Now(), in.until)
		}
		return dst, in.err
	}
	dst = append(dst, in.queue[:n]...)
	for i := range n {
		in.size -= in.queue[i].cost()
		in.charge(&in.queue[i], -1)
	}
	if len(in.queue) <= 4*most { // moving a few keeps the queue's memory in use
		in.queue = slices.Delete(in.queue, 0, n)
	} else {
		clear(in.queue[:n])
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
	if in.charged > 0 {
		in.quota.Charge(-int64(in.charged))
		in.charged = 0
	}
	if errors.Is(why, ErrClosed) {
		in.queue, in.size, in.err = nil, 0, why
	} else if in.err == nil {
		in.err = why
	}
	async.Wake(in.wake)
}
