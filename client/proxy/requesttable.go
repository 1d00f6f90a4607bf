package proxy

import (
	"math"
	"sync"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/internal/lru"
)

const requestOverhead = 1 << 10

// A requestTable keeps the requests that streams have delivered, for as long as they can be answered.
type requestTable struct {
	maxBytes int // past it, the oldest are forgotten

	mu     sync.Mutex
	byID   lru.Cache[string, client.Message]
	bytes  int
	latest time.Time // when a request was last delivered
}

func newRequestTable(maxBytes int) *requestTable {
	t := &requestTable{maxBytes: maxBytes}
	t.byID = lru.New(math.MaxInt, func(_ string, m client.Message) { t.bytes -= sizeOf(&m) })
	return t
}

func sizeOf(m *client.Message) int { return requestOverhead + len(m.Event.Bytes()) }

func answerable(m *client.Message) bool {
	return m.IsRequest() && time.Since(m.Time) < client.ReplyWindow
}

// deliver returns what to send of a message, and keeps it if it can be answered.
func (t *requestTable) deliver(m *client.Message) *delivery {
	d := deliveryOf(m)
	if !answerable(m) {
		return d
	}
	d.Request = m.ID()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.latest = time.Now()
	if !t.byID.Contains(d.Request) {
		t.byID.Add(d.Request, *m)
		t.bytes += sizeOf(m)
	}
	for {
		_, oldest, ok := t.byID.GetOldest()
		if !ok || t.bytes <= t.maxBytes && answerable(&oldest) {
			return d
		}
		t.byID.RemoveOldest()
	}
}

func (t *requestTable) find(id string) (client.Message, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byID.Peek(id)
}

// awaitsReply reports whether the latest request can still be answered.
func (t *requestTable) awaitsReply() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return time.Since(t.latest) < client.ReplyWindow
}
