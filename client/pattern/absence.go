package pattern

import (
	"container/heap"
	"math"
	"time"
)

// absences evaluates a pattern that ends in NOT FOLLOWED BY. An event's own time is compared only
// with those of its key, and keys take turns by the reader's clock. So a wrong time neither makes
// another key's events late nor has its window run out.
type absences[T any] struct {
	table   *table[T]
	options Options
	losses  *losses
	keys    map[string]*absenceKey[T]
	turns   keyHeap[T]
	waiting int // bytes of the events that wait, and of the keys that have nothing else
	pending int
	file    fileClock
	hold    time.Duration // see [Matcher.Hold]

	confirmed       int64 // no event that was seen up to then is still to come
	blocked         bool  // the first turn waits for that to rise
	missed, resumed int64 // see [Matcher.Missed]
	overdue         int64 // see [Matcher.Overdue]
	putOff, spent   int64 // see [Matcher.PutOff] and [Matcher.WasPutOff]
	doubtful        bool  // of the last match
	end             int64 // no window runs out after it
}

func newAbsences[T any](t *table[T], options Options, l *losses) *absences[T] {
	return &absences[T]{
		table: t, options: options, losses: l, keys: map[string]*absenceKey[T]{}, file: fileClock{now: math.MinInt64},
		confirmed: math.MinInt64, missed: math.MinInt64, overdue: math.MinInt64, spent: math.MinInt64, end: End,
	}
}

func (a *absences[T]) add(it *item[T], in *Input, keep func() (T, int)) {
	k, ends := a.keys[it.key], it.steps&a.table.absent != 0
	switch behind := k != nil && it.time < k.reached; {
	case in.Released && (behind || !ends): // what ended its absence may be forgotten
		a.losses.lateReleased++
		it.late = true
	case behind:
		a.losses.late(it.time, k.reached)
		it.late = true
	}
	if it.late && !ends {
		return
	}
	if k == nil {
		k = &absenceKey[T]{name: it.key, reached: math.MinInt64, seen: math.MinInt64}
		a.keys[k.name], a.waiting = k, a.waiting+k.size()
		heap.Push(&a.turns, k)
	}
	it.seen = a.seen(it, in)
	it.fill(keep)
	k.waiting.push(it)
	a.waiting += it.size
	a.plan(k)
}

// seen returns an event's time by the reader's clock.
func (a *absences[T]) seen(it *item[T], in *Input) int64 {
	switch {
	case in.Arrived == 0 && it.due < a.file.now:
		a.losses.lag = max(a.losses.lag, time.Unix(0, a.file.now).Sub(time.Unix(0, it.time)))
		return a.file.now
	case in.Arrived == 0:
		return it.time
	case a.options.Time == "":
		return max(it.time, in.Seen)
	case in.Replayed:
		return min(it.time, in.Seen)
	default:
		return in.Seen
	}
}

// plan gives a key its next turn: to report its absence, to evaluate an event, or else to be forgotten.
func (a *absences[T]) plan(k *absenceKey[T]) {
	first := k.waiting.first()
	k.silent = k.pending != nil && (first == nil || first.time > k.deadline)
	switch {
	case k.silent:
		k.turn = later(later(k.since, a.table.within), 1) // the window includes its end
	case first == nil:
		k.turn = later(later(k.seen, a.table.within), a.options.Tolerance)
	default:
		k.turn = End
	}
	if first != nil {
		k.turn = min(k.turn, max(first.seen, k.seen))
	} else if k.turn > a.end {
		k.turn = End
	}
	heap.Fix(&a.turns, k.index)
}

func (a *absences[T]) due() int64 {
	if len(a.turns) == 0 || a.blocked {
		return End
	}
	k := a.turns[0]
	due := later(later(k.turn, a.options.Tolerance), a.hold)
	if first := k.waiting.first(); first != nil && first.seen <= k.turn {
		return max(due, first.due)
	}
	return due
}

func (a *absences[T]) full() bool { return a.waiting > a.options.Memory/2 }

func (a *absences[T]) next(now int64) []T {
	if a.file.lines > 0 && now == End {
		a.finish(a.file.end(a.options.Tolerance))
	} else if a.file.lines > 0 {
		a.confirmed = End // a file has no more to say of its past
	}
	for a.blocked = false; len(a.turns) > 0 && a.turns[0].turn != End && (a.due() <= now || a.full()); {
		switch k := a.turns[0]; {
		case !k.silent && k.waiting.first() == nil:
			a.restart(k)
		case !k.silent:
			a.evaluate(k)
		case k.since < a.missed && a.mayStartOver(k):
			a.startOver(k)
		case k.turn <= max(a.confirmed, a.overdue):
			a.doubtful = k.since < a.missed || k.turn > a.confirmed
			match := k.pending.prev.values(k.pending.item)
			a.restart(k)
			return match
		case a.full():
			a.losses.unkept++
			a.restart(k)
		default:
			a.blocked = true
			return nil
		}
	}
	return nil
}

// evaluate takes a key's first waiting event. While an absence is pending, a later match of the
// sequence does not take its place, which would postpone it.
func (a *absences[T]) evaluate(k *absenceKey[T]) {
	t, it := a.table, k.waiting.first()
	k.waiting.remove(it)
	a.waiting -= it.size
	if !k.begun {
		k.begun, a.waiting, t.size = true, a.waiting-k.size(), t.size+k.size()
	}
	k.seen = max(k.seen, it.seen)
	if it.steps&t.absent != 0 && (!it.late || k.pending != nil && k.pending.item.time <= it.time) {
		a.setPending(k, nil)
		t.release(k.ended)
		k.ended = t.extend(nil, it)
	}
	if !it.late {
		k.reached = min(it.time, it.seen) // a time far ahead makes no later event late
		a.extendRuns(k, it)
	}
	t.conclude(it)
	if t.size <= a.options.Memory/2 {
		a.plan(k)
		return
	}
	// The key that needs more room gives way, so that a flood of new keys cannot silence the others.
	if k.pending != nil || len(k.runs) > 0 {
		a.losses.unkept++
	}
	a.restart(k)
}

func (a *absences[T]) extendRuns(k *absenceKey[T], it *item[T]) {
	t := a.table
	done := t.offerAll(&k.keyState, it)
	if done.first != nil && k.pending == nil {
		a.setPending(k, t.extend(done.last, it))
		k.since, k.deadline, k.startedOver = k.seen, later(it.time, t.within), k.seen <= a.spent
	}
	t.withdrawOffer(t.machine.last())
	t.advance(&k.keyState, it)
}

// mayStartOver is for an absence whose window has a gap. Where its own event would end one, the
// question is whether the key is quiet, which a whole window after the gap can still answer. It
// gets one such window, or whoever can cause gaps could put it off for ever.
func (a *absences[T]) mayStartOver(k *absenceKey[T]) bool {
	return !k.startedOver && k.pending.item.steps&a.table.absent != 0
}

func (a *absences[T]) startOver(k *absenceKey[T]) {
	k.startedOver, a.putOff = true, max(a.putOff, k.since)
	k.since, k.deadline = a.resumed, later(k.deadline, time.Unix(0, a.resumed).Sub(time.Unix(0, k.since)))
	a.plan(k)
}

func (a *absences[T]) setPending(k *absenceKey[T], l *link[T]) {
	if k.pending != nil {
		a.pending--
	}
	if l != nil {
		a.pending++
	}
	a.table.release(k.pending)
	k.pending = l
}

// restart forgets all that a key has evaluated.
func (a *absences[T]) restart(k *absenceKey[T]) {
	t := a.table
	a.setPending(k, nil)
	t.release(k.ended)
	t.prune(&k.keyState, func(run[T]) bool { return true })
	t.size -= k.size() + runSize*cap(k.runs)
	k.runs, k.ended, k.begun = nil, nil, false
	if k.waiting.first() != nil {
		a.waiting += k.size()
		a.plan(k)
		return
	}
	delete(a.keys, k.name)
	heap.Remove(&a.turns, k.index)
}

func (a *absences[T]) finish(end int64) {
	if a.end == End {
		a.confirmed, a.end = End, min(end, End-1)
		for _, k := range a.keys {
			a.plan(k)
		}
	}
}
