package pattern

// That nothing has come is no proof that nothing was sent. With these methods, the reader of a live
// source tells a Matcher what it knows. All but Pending need a pattern with an absence.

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

// Missed says that events up to a time may be lost. No window that began before then is reported.
// Those that can start over do so at resumed, which is no earlier.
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
