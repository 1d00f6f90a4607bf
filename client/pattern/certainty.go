package pattern

import "time"

// That nothing has come is no proof that nothing was sent. With these methods, the reader of a live
// source tells a Matcher what it knows. All but Pending and Doubtful need a pattern with an absence.

// Unconfirmed reports whether the last [Matcher.Next] stopped at an absence that is due, and
// which time [Matcher.Confirm] must reach for it.
func (m *Matcher[T]) Unconfirmed() (int64, bool) {
	if !m.absence.blocked {
		return 0, false
	}
	return m.absence.turns[0].turn, true
}

// Confirm says that every event up to a time has been added, or is covered by [Matcher.Missed].
func (m *Matcher[T]) Confirm(upTo int64) { m.absence.confirmed = max(m.absence.confirmed, upTo) }

// Hold has every turn wait that much longer, for events that are known to be delayed.
func (m *Matcher[T]) Hold(d time.Duration) { m.absence.hold = d }

// Behind reports whether a key has yet to take a turn that is no longer held at now.
func (m *Matcher[T]) Behind(now int64) bool {
	a := m.absence
	return len(a.turns) > 0 && later(a.turns[0].turn, a.hold) <= now
}

// Overdue says that windows which ended by a time wait no longer for [Matcher.Confirm].
func (m *Matcher[T]) Overdue(upTo int64) { m.absence.overdue = max(m.absence.overdue, upTo) }

// Doubtful reports whether the last match is an absence that a missing event may have ended.
func (m *Matcher[T]) Doubtful() bool { return m.absence != nil && m.absence.doubtful }

// PutOff returns when the latest window began that has started over, or 0.
func (m *Matcher[T]) PutOff() int64 { return m.absence.putOff }

// WasPutOff takes the PutOff of an earlier Matcher, so that no window starts over in each run.
func (m *Matcher[T]) WasPutOff(upTo int64) { m.absence.putOff, m.absence.spent = upTo, upTo }

// Missed says that events up to a time may be lost. A window that began before then is doubtful,
// unless it can start over. It does so at resumed, which is no earlier.
func (m *Matcher[T]) Missed(upTo, resumed int64) {
	m.absence.missed, m.absence.resumed = max(m.absence.missed, upTo), max(m.absence.resumed, upTo, resumed)
}

// Finish says that every event has been added, and that they cover the time up to end. Windows that
// reach beyond it stay pending, whatever the clock.
func (m *Matcher[T]) Finish(end int64) { m.absence.finish(end) }

// Full reports whether Next will evaluate events early. It then drops the absences that are not confirmed.
func (m *Matcher[T]) Full() bool { return m.absence.full() }

// Pending returns how many absences have begun, and have neither ended nor been reported.
func (m *Matcher[T]) Pending() int {
	if m.absence == nil {
		return 0
	}
	return m.absence.pending
}
