package client

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/varint"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

// ackPatience is how long a relay that works takes at most to acknowledge a request.
const ackPatience = 2 * time.Second

var errAskedBefore = fmt.Errorf("%w (%w)", refusalOf(wire.Defer(wire.Unavailable, 0,
	"the connection to the relay was lost after the request was sent, so no reply can come; ask again if that is safe")), ErrOutcomeUnknown)

// A requestTable has the requests that wait for replies. Its lock comes after the sendQueue's.
type requestTable struct {
	supported atomic.Bool // by the relay in use

	mu     sync.Mutex
	queued map[flowPosition]*Replies   // all of them
	sent   map[wire.RequestID]*Replies // those that have been given a number
	done   []wire.RequestID            // that the relay is yet to be told of
}

type flowPosition struct {
	flow     *flow
	position uint64
}

// waitingRequest is the part of a [Replies] that belongs to its table's lock.
type waitingRequest struct {
	place   flowPosition
	id      wire.RequestID
	sentAt  time.Time
	closing *time.Timer // from when it is sent

	unread       []*arrivedReply
	count, bytes int   // of all that have come
	err          error // why no more will
}

func newRequestTable() *requestTable {
	return &requestTable{queued: map[flowPosition]*Replies{}, sent: map[wire.RequestID]*Replies{}}
}

// addRequest queues a request, or returns a channel that closes when there may be room.
func (q *sendQueue) addRequest(r *Replies) (full <-chan struct{}, _ error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	name := r.request.Type + " requests" // which no type has
	receipt, full, err := q.addTo(name, r.request.Type, form{}, []event.Event{r.request.Event}, false)
	if full != nil || err != nil {
		return full, err
	}
	receipt.client = r.client
	t, f := q.requests, q.flows[name]
	t.mu.Lock()
	defer t.mu.Unlock()
	r.receipt, r.place = receipt, flowPosition{f, f.total - 1}
	t.queued[r.place] = r
	return nil, nil
}

// number notes the numbers that a flow's next requests go out under, in a packet with the header h.
func (t *requestTable) number(now time.Time, f *flow, h pla.Header, s *sender) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := range uint64(len(s.leaves)) {
		r := t.queued[flowPosition{f, f.sent + i}]
		if r == nil {
			continue
		}
		delete(t.sent, r.id)
		r.id, r.sentAt = wire.RequestID{Asker: [32]byte(s.credential.Key()), Stream: h.Stream, Seq: h.First + i}, now
		t.sent[r.id] = r
		if r.closing == nil {
			r.closing = time.AfterFunc(ReplyWindow, func() { t.expire(r) })
		} else {
			r.closing.Reset(ReplyWindow)
		}
	}
}

// arrive takes the body of a frame with a reply.
func (t *requestTable) arrive(now time.Time, body []byte) error {
	chain, raw, _ := varint.CutString(body)
	a := &arrivedReply{chain: chain, at: now}
	if err := a.packet.Parse(raw); err != nil {
		return wire.RefusePacket(err)
	}
	id, _, _ := wire.ReadReply(&a.packet)
	t.mu.Lock()
	defer t.mu.Unlock()
	if r := t.sent[id]; r != nil && r.count < wire.MaxReplies && r.bytes+len(raw) <= wire.MaxReplyBytes && len(chain) <= wire.MaxHello {
		r.unread, r.count, r.bytes = append(r.unread, a), r.count+1, r.bytes+len(raw)
		async.Wake(r.wake)
	}
	return nil
}

// next returns a reply that has come, or nil. The error comes once there are none left.
func (t *requestTable) next(r *Replies) (*arrivedReply, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(r.unread) == 0 {
		return nil, r.err
	}
	a := r.unread[0]
	r.unread[0], r.unread = nil, r.unread[1:]
	return a, nil
}

// unacknowledged reports whether a request that has no ack should have had one by now.
func (t *requestTable) unacknowledged(r *Replies) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return time.Since(r.sentAt) > ackPatience
}

func (t *requestTable) close(r *Replies) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.sent[r.id] == r {
		t.done = append(t.done, r.id)
	}
	t.remove(r, ErrClosed)
	r.unread = nil
}

func (t *requestTable) expire(r *Replies) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.remove(r, errSilence)
}

// remove needs t.mu.
func (t *requestTable) remove(r *Replies, why error) {
	if r.err != nil {
		return
	}
	delete(t.queued, r.place)
	delete(t.sent, r.id)
	if r.closing != nil {
		r.closing.Stop()
	}
	r.err = why
	async.Wake(r.wake)
}

// appendDone tells the relay of the requests that have been closed. That is not worth a write of its own.
func (t *requestTable) appendDone(dst []byte) []byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, id := range t.done {
		dst = wire.AppendDoneAsking(dst, id)
	}
	t.done = t.done[:0]
	return dst
}

// disconnected ends the requests that the relay has admitted, since replies go to the connection
// that asked. The others are sent again.
func (t *requestTable) disconnected() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.done = nil
	for _, r := range t.sent {
		if r.receipt.Done() {
			t.remove(r, errAskedBefore)
		}
	}
}

func (t *requestTable) end(why error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, r := range t.queued {
		t.remove(r, why)
	}
}
