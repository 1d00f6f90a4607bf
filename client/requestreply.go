package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

var (
	errNotRequest = errors.New("this event is no request, so nobody waits for a reply; check Message.IsRequest first")
	errTooLate    = refuse(wire.Stale, "the request is older than the %v in which it can be answered; reply sooner, or check the clocks", ReplyWindow)
	errReplyLost  = refusalOf(wire.Defer(wire.Unavailable, 0, "the connection to the relay was lost before it had taken the reply"))
)

// IsRequest reports whether the event was published as a request, which [Client.Reply] can answer
// for [ReplyWindow] after its Time.
func (m Message) IsRequest() bool { return m.source != nil && m.source.request }

// Reply answers a request with e, which goes only to the asker. It needs no grant to publish. An
// identity may answer each request once, within [ReplyWindow]: a second reply is refused with
// [ErrReplay], and a late one with [ErrStale].
//
// Reply returns once the relay has taken the reply, which does not say that the asker still waits.
// It waits out temporary refusals, such as a budget that is used up, until ctx ends.
func (c *Client) Reply(ctx context.Context, m Message, e event.Event) error {
	r, err := newOutgoingReply(m, e)
	if err != nil {
		return err
	}
	var obstacle *Refusal
	maybeTaken := false
	for backoff := (async.Backoff{First: 10 * time.Millisecond, Max: time.Second}); ; {
		if time.Since(m.Time) > ReplyWindow {
			return errTooLate
		}
		refusal, err := c.replyOnce(ctx, r)
		switch {
		case err != nil && ctx.Err() != nil:
			return c.interruptedBy(ctx, obstacle)
		case err != nil:
			return err
		case refusal == nil, maybeTaken && errors.Is(refusal, ErrReplay):
			return nil
		case !refusal.Temporary:
			return refusal
		}
		obstacle, maybeTaken = refusal, maybeTaken || refusal == errReplyLost
		if !backoff.Wait(ctx, min(refusal.retry, ReplyWindow-time.Since(m.Time))) {
			return c.interruptedBy(ctx, obstacle)
		}
	}
}

// interruptedBy is interrupted for a wait that may have had an obstacle of its own.
func (c *Client) interruptedBy(ctx context.Context, obstacle *Refusal) error {
	if obstacle == nil {
		return c.interrupted(ctx)
	}
	return fmt.Errorf("%w (%w)", obstacle, ctx.Err())
}

func (c *Client) replyOnce(ctx context.Context, r *outgoingReply) (*Refusal, error) {
	if !c.requests.supported.Load() {
		return errNoReplies, nil
	}
	c.replies.add(r)
	async.Wake(c.wake)
	select {
	case refusal := <-r.result:
		return refusal, nil
	case <-c.done:
		return nil, c.Err()
	case <-ctx.Done():
		c.replies.withdraw(r)
		return nil, ctx.Err()
	}
}

// An outgoingReply is one call of Reply.
type outgoingReply struct {
	header  pla.Header
	request []byte // what goes before the packet in its frame
	leaf    []byte
	result  chan *Refusal
}

func newOutgoingReply(m Message, e event.Event) (*outgoingReply, error) {
	if !m.IsRequest() {
		return nil, errNotRequest
	}
	var p pla.Packet
	raw := m.source.raw
	err := p.Parse(raw)
	if err == nil && len(p.Leaves) > 1 {
		raw, err = m.source.isolate(m.leaf)
	}
	if err != nil {
		return nil, err
	}
	to := wire.RequestOf(&p, m.leaf)
	r := &outgoingReply{
		header:  pla.Header{Kind: pla.KindReply, Type: p.Type, Stream: to.Stream, First: to.Seq},
		request: wire.AppendRequest(nil, m.source.publisher, raw), leaf: wire.ReplyLeaf(to, e), result: make(chan *Refusal, 1),
	}
	const headerRoom = 1 << 10
	if len(r.request)+len(r.leaf)+headerRoom > wire.MaxBody {
		return nil, refuse(wire.TooLarge, "the reply, its request and the asker's credential are too large for one frame; send a smaller reply")
	}
	return r, nil
}

// A replyQueue holds replies until the relay has answered them, which it does in order.
type replyQueue struct {
	mu       sync.Mutex
	unsent   []*outgoingReply
	inFlight []*outgoingReply
}

func (q *replyQueue) add(r *outgoingReply) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.unsent = append(q.unsent, r)
}

func (q *replyQueue) withdraw(r *outgoingReply) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.unsent = slices.DeleteFunc(q.unsent, func(other *outgoingReply) bool { return other == r })
}

// send signs the replies that wait, up to about one packet's size.
func (q *replyQueue) send(now time.Time, s *sender) {
	for len(s.out) < batchBytes {
		r := q.take()
		if r == nil {
			return
		}
		if !s.replies {
			_ = q.settle(errNoReplies) // r is the one in flight
			continue
		}
		h := r.header
		h.Time, h.Expiry = now, now.Add(ReplyWindow)
		s.leaves = append(s.leaves[:0], r.leaf)
		s.sign(wire.KindSendReply, r.request, h)
	}
}

// take counts the oldest unsent reply as in flight, and returns it, or nil if there is none.
func (q *replyQueue) take() *outgoingReply {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.unsent) == 0 {
		return nil
	}
	r := q.unsent[0]
	q.unsent, q.inFlight = slices.Delete(q.unsent, 0, 1), append(q.inFlight, r)
	return r
}

// answered takes the body of a frame with a reply's result.
func (q *replyQueue) answered(body []byte) error {
	if len(body) == 0 {
		return q.settle(nil)
	}
	refusal, err := wire.ParseMessage[wire.Refusal](body)
	if err != nil {
		return err
	}
	return q.settle(refusalOf(refusal))
}

func (q *replyQueue) settle(result *Refusal) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.inFlight) == 0 {
		return wire.Unexpected(wire.KindReplyResult)
	}
	q.inFlight[0].result <- result
	q.inFlight = slices.Delete(q.inFlight, 0, 1)
	return nil
}

func (q *replyQueue) disconnected() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, r := range q.inFlight {
		r.result <- errReplyLost
	}
	q.inFlight = nil
}
