package outbox

import "sync/atomic"

// A Quota limits the queues of a whole relay. It is safe for concurrent use.
type Quota struct {
	each, total, used atomic.Int64
}

// Set sets the limits, in bytes, for each queue and for all together.
func (q *Quota) Set(each, total int64) {
	q.each.Store(each)
	q.total.Store(total)
}

// Used returns the bytes now queued.
func (q *Quota) Used() int64 { return q.used.Load() }

// Allows lets a queue grow only to half of what is free, so that stalled queues
// always leave room for the ones that are moving.
func (q *Quota) Allows(size int64) bool {
	return size <= min(q.each.Load(), (q.total.Load()-q.used.Load())/2)
}

// Charge counts bytes as queued, or takes them off if they are negative.
func (q *Quota) Charge(bytes int64) { q.used.Add(bytes) }
