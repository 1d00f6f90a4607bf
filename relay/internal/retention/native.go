package retention

import (
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/async"
)

// A stored MQTT session gets MQTT's messages from a log of their own, but misses the native events
// that no log keeps. This file remembers when there were any, so that it can be told.

// nativeStep is how coarsely the store knows their time, so that a busy type seldom costs a write.
const nativeStep = int64(time.Minute)

func (u *marks) noteNative(m *mark, now int64) {
	async.Raise(&m.native, now)
	if now > m.nativeLimit.Load() {
		async.Raise(&m.nativeLimit, now-now%nativeStep+nativeStep)
		u.needSave()
		async.Wake(u.due)
	}
}

// mergeNative takes in the times of an earlier run or of another process, but none after latest.
func (u *marks) mergeNative(r *marksRecord, latest int64) {
	for name, until := range r.Native {
		m := u.markFor(name)
		async.Raise(&m.native, min(until, latest))
		async.Raise(&m.nativeLimit, min(until, latest))
	}
}

// NativeSince reports whether this relay may have acknowledged native events of a type after some time, without storing them.
func (t *Table) NativeSince(eventType string, since time.Time) bool {
	for name, m := range *t.unstored.byType.Load() {
		if m.native.Load() > since.UnixNano() && (name == otherTypes || event.Related(name, eventType)) {
			return true
		}
	}
	return false
}
