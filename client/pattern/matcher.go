package pattern

import (
	"cmp"
	"math"
	"time"
	"unsafe"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
)

// The defaults of those who make a [Matcher].
const (
	DefaultTolerance = 2 * time.Second
	DefaultMemory    = 512 << 20
)

// End is the clock by which every event is due.
const End = math.MaxInt64

// Options say how a [Matcher] puts events in order, and how much it may hold.
type Options struct {
	// Time is the attribute that has an event's time. If it is "", [Input.Time] does.
	Time string
	// Tolerance is how long an event waits for others that belong before it.
	Tolerance time.Duration
	// Memory is in bytes: half for events that wait, and half for partial matches.
	Memory int
}

// An Input is an event with what is known about it. Times are Unix nanoseconds.
type Input struct {
	Event event.Event
	Type  string
	By    *filter.Signer // may be nil
	// Holder, if set, is the key of BY $publisher in place of the id in By.
	Holder string
	Time   int64
	Tie    [3]uint64 // orders the events of one time
	// Arrived is when its wait begins. If it is 0, the wait begins at the event's own
	// time, and the clock to go by is [Matcher.Newest].
	Arrived int64
	// Seen is when it reached a relay or the reader, by the clock of Arrived. The silence after it
	// counts from then, so that no publisher's clock can shorten that.
	Seen int64
	// Replayed says that it is from the past of a log, where [Options.Time] can put it before Seen.
	Replayed bool
	// Released says that a relay held it, so that no tolerance makes up for its delay.
	Released bool
}

// A Matcher finds a pattern's matches among events, each of which stands for a T. It is
// not safe for concurrent use.
type Matcher[T any] struct {
	options Options
	waiting queue[T]
	table   *table[T]
	absence *absences[T] // nil unless the pattern has one; it then has the events that wait
	reached int64        // the time of the last event that was evaluated
	newest  int64
	seen    stepSet
	losses  losses
	key     []byte
}

// NewMatcher returns a Matcher that has seen no events.
func NewMatcher[T any](p *Pattern, options Options) *Matcher[T] {
	m := &Matcher[T]{options: options, table: newTable[T](p), reached: math.MinInt64, newest: math.MinInt64}
	if p.Absence() {
		m.absence = newAbsences(m.table, options, &m.losses)
	}
	return m
}

// OnDrop has f called with each T that was kept, once no match to come depends on it. A new
// Matcher that is given the others goes on as this one would.
func (m *Matcher[T]) OnDrop(f func(T)) { m.table.onDrop = f }

// Add takes an event. If it may be part of a match, Add calls keep for its T and the bytes
// which that refers to. The Matcher keeps nothing else of in. Call [Matcher.Next] after
// every few events, since that is what holds memory to its bound.
func (m *Matcher[T]) Add(in *Input, keep func() (T, int)) {
	steps := m.table.stepsOf(in)
	tellsTime := m.absence != nil && in.Arrived == 0 // as any line of a file does
	if steps == 0 && !tellsTime {
		return
	}
	m.seen |= steps
	when, timed := in.Time, true
	if m.options.Time != "" {
		when, timed = Instant(in.Event.Get(m.options.Time))
	}
	key, missing, keyed := m.table.appendKey(m.key[:0], in)
	m.key = key
	if tellsTime && timed {
		m.absence.file.add(string(key), when)
	}
	switch {
	case steps == 0:
	case !timed:
		m.losses.untimed(m.options.Time, in.Event.Get(m.options.Time))
	case !keyed:
		m.losses.unkeyed(missing)
	case when < m.reached && in.Released:
		m.losses.lateReleased++
	case when < m.reached:
		m.losses.late(when, m.newest)
	default:
		m.newest = max(m.newest, when)
		it := &item[T]{key: string(key), steps: steps, time: when, tie: in.Tie, due: later(cmp.Or(in.Arrived, when), m.options.Tolerance)}
		if m.absence != nil {
			m.absence.add(it, in, keep)
		} else {
			it.fill(keep)
			m.waiting.push(it)
		}
	}
}

func (it *item[T]) fill(keep func() (T, int)) {
	it.value, it.size = keep()
	it.size += int(unsafe.Sizeof(*it)) + len(it.key)
}

// Next evaluates the events that are due by the clock now, up to the end of a match, and
// returns that. It returns nil once no event is due.
func (m *Matcher[T]) Next(now int64) []T {
	if m.absence != nil {
		return m.absence.next(now)
	}
	for {
		it := m.waiting.first()
		if it == nil || it.due > now && m.waiting.size <= m.options.Memory/2 {
			return nil
		}
		m.waiting.remove(it)
		m.reached = it.time
		match := m.table.evaluate(it)
		for m.table.size > m.options.Memory/2 {
			m.losses.evicted(time.Unix(0, it.time).Sub(time.Unix(0, m.table.evict())))
		}
		if match != nil {
			return match
		}
	}
}

// Due returns the clock at which Next has more to do, or [End].
func (m *Matcher[T]) Due() int64 {
	if m.absence != nil {
		return m.absence.due()
	}
	if it := m.waiting.first(); it != nil {
		return it.due
	}
	return End
}

// Newest returns the latest time of any event so far. For an absence in a file, it is the time
// that most of the latest lines have reached.
func (m *Matcher[T]) Newest() int64 {
	if m.absence != nil {
		return m.absence.file.now
	}
	return m.newest
}

// Waiting reports whether any event has yet to be evaluated.
func (m *Matcher[T]) Waiting() bool {
	return m.waiting.size > 0 || m.absence != nil && m.absence.waiting > 0
}

// Open returns how many keys have a partial match.
func (m *Matcher[T]) Open() int { return m.table.keys.Len() }

// Unseen returns the steps that no event has been so far, as they would be written.
func (m *Matcher[T]) Unseen() (steps []string) {
	for i, s := range m.table.steps {
		if m.seen&(1<<i) == 0 {
			steps = append(steps, s.String())
		}
	}
	return steps
}

// Lost reports whether [Matcher.Losses] has anything to return.
func (m *Matcher[T]) Lost() bool { return m.losses != losses{} }

// Losses returns what was left out since the last call.
func (m *Matcher[T]) Losses() []Loss {
	defer func() { m.losses = losses{} }()
	return m.losses.list()
}
