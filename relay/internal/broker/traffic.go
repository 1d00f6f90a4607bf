package broker

import (
	"strings"
	"sync"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/admin"
)

const (
	// maxCountedTypes bounds the types that are counted by name, since publishers choose the names.
	// The events of others count under "*", until a type that has been idle for a minute makes room.
	maxCountedTypes = 2000
	rateSeconds     = 10
)

// traffic counts admitted events by their type. Publishers of two known types take no lock in common.
type traffic struct {
	types sync.Map // from a name to its *typeCount

	mu    sync.Mutex // is for adding and dropping types
	size  int
	swept int64 // the second of the last search for idle types
}

type typeCount struct {
	mu      sync.Mutex
	total   int64
	latest  int64     // in Unix seconds
	seconds [60]int64 // the events of each second up to latest, by the second of its minute
}

func (t *traffic) add(now time.Time, eventType string, events int) {
	second := now.Unix()
	found, known := t.types.Load(eventType)
	if !known {
		found, _ = t.types.LoadOrStore(t.makeRoom(second, eventType), new(typeCount))
	}
	c := found.(*typeCount)
	c.mu.Lock()
	defer c.mu.Unlock()
	for s := max(c.latest, second-60) + 1; s <= second; s++ {
		c.seconds[s%60] = 0
	}
	c.latest = max(c.latest, second)
	c.seconds[c.latest%60] += int64(events)
	c.total += int64(events)
}

// makeRoom returns the name under which a new type is counted.
func (t *traffic) makeRoom(second int64, eventType string) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.size >= maxCountedTypes && second != t.swept {
		t.swept, t.size = second, 0
		for name, c := range t.types.Range {
			if c.(*typeCount).read(time.Unix(second, 0)).LastMinute == 0 {
				t.types.Delete(name)
			} else {
				t.size++
			}
		}
	}
	if t.size >= maxCountedTypes {
		return event.AnyType
	}
	t.size++
	return strings.Clone(eventType) // it may point into a packet
}

func (c *typeCount) read(now time.Time) admin.TypeTraffic {
	c.mu.Lock()
	defer c.mu.Unlock()
	out, second := admin.TypeTraffic{Total: c.total, Latest: time.Unix(c.latest, 0).UTC()}, now.Unix()
	for s := max(second, c.latest) - 59; s <= c.latest; s++ {
		out.LastMinute += c.seconds[s%60]
		if s >= second-rateSeconds && s < second { // whole seconds only
			out.Rate += float64(c.seconds[s%60])
		}
	}
	out.Rate /= rateSeconds
	return out
}

// Traffic returns the counts of admitted events, by their type.
func (t *Table) Traffic(now time.Time) map[string]admin.TypeTraffic {
	all := map[string]admin.TypeTraffic{}
	for name, c := range t.traffic.types.Range {
		if counted := c.(*typeCount).read(now); counted.Total > 0 {
			all[name.(string)] = counted
		}
	}
	return all
}
