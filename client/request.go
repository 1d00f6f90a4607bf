package client

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/proof"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

// ReplyWindow is how long a request can be answered.
const ReplyWindow = wire.ReplyWindow

// ErrNoReply is wrapped by the error of a wait for a reply that ran out of time, as is
// [context.DeadlineExceeded]. It says nothing of whether anybody subscribes.
var ErrNoReply = errors.New("no reply came in time")

var (
	errSilence   = fmt.Errorf("%w (%w)", ErrNoReply, context.DeadlineExceeded)
	errNoReplies = refuse(wire.Invalid, "this relay passes on no replies; ask its operator to upgrade it")
)

// Request publishes e as a request, and returns the first reply that passes this client's checks.
// The reply's Publisher is whoever answered.
//
// It fails at once with the [*Refusal] of a request that is refused, or held ([ErrHeld]), or whose
// connection is lost ([ErrOutcomeUnknown]). Silence is [ErrNoReply], at ctx's deadline or after
// [ReplyWindow]. As with [Client.Publish], the event may still be delivered after ctx has ended.
func (c *Client) Request(ctx context.Context, eventType string, e event.Event) (Message, error) {
	replies, err := c.Ask(ctx, eventType, e)
	if err != nil {
		return Message{}, err
	}
	defer replies.Close()
	return replies.Next(ctx)
}

// Ask queues a request as [Client.Send] does, and returns its replies, which must be closed. Requests
// of one type keep their order, but can pass the type's other events.
func (c *Client) Ask(ctx context.Context, eventType string, e event.Event) (*Replies, error) {
	if !c.requests.supported.Load() {
		return nil, errNoReplies
	}
	r := &Replies{client: c, request: proof.Request{Type: eventType, Event: e, Asker: c.Credential()}, wake: make(chan struct{}, 1)}
	for {
		full, err := c.sendQueue.addRequest(r)
		if err != nil {
			return nil, err
		}
		if full == nil {
			return r, nil
		}
		select {
		case <-full:
		case <-ctx.Done():
			return nil, c.interrupted(ctx)
		}
	}
}

// Replies are the answers to one request, at most one from each identity. One goroutine at a time
// may read them; any may close them.
type Replies struct {
	client  *Client
	request proof.Request
	receipt Receipt
	wake    chan struct{}
	from    map[identity.ID]bool // who has answered
	waitingRequest
}

// Next waits for the next reply. Its errors are those of [Client.Request].
func (r *Replies) Next(ctx context.Context) (Message, error) {
	for {
		// Unlike Receipt.Wait, this lets the relay send a plain ack together with the reply.
		acked := r.receipt.batch.changed.Next()
		if r.receipt.Done() {
			acked = nil
		}
		if err := r.refusal(ctx); err != nil {
			return Message{}, err
		}
		a, err := r.client.requests.next(r)
		if err != nil {
			return Message{}, err
		}
		if a != nil {
			if m, ok := r.open(a); ok {
				return m, nil
			}
			continue
		}
		if ctx.Err() != nil {
			return Message{}, r.interrupted(ctx)
		}
		select {
		case <-r.wake:
		case <-acked:
		case <-ctx.Done():
		}
	}
}

// All yields the replies until ctx's deadline or the end of [ReplyWindow], and then closes them.
// Any other error ends it too, and is yielded.
func (r *Replies) All(ctx context.Context) iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		defer r.Close()
		for {
			m, err := r.Next(ctx)
			if errors.Is(err, ErrNoReply) || !yield(m, err) || err != nil {
				return
			}
		}
	}
}

// Close drops any further replies.
func (r *Replies) Close() { r.client.requests.close(r) }

// refusal returns why the request has failed or is held, if the relay has said so.
func (r *Replies) refusal(ctx context.Context) error {
	if r.receipt.outcome() == nil {
		return nil
	}
	if why, held := r.receipt.Held(); held {
		return &Refusal{Reason: string(wire.Held), Message: why}
	}
	return r.receipt.Wait(ctx)
}

// interrupted tells silence from a request that is still on its way.
func (r *Replies) interrupted(ctx context.Context) error {
	inTheWay := r.client.lastRefusal.Load() != nil || r.client.requests.unacknowledged(r)
	switch {
	case !r.receipt.Done() && inTheWay:
		return r.client.interrupted(ctx)
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return errSilence
	default:
		return ctx.Err()
	}
}

// open checks a reply. One that fails is passed over, so that it cannot spoil the request.
func (r *Replies) open(a *arrivedReply) (_ Message, ok bool) {
	c, p := r.client, &a.packet
	by := c.signers.verify(p.Credential, a.chain)
	if by == nil || r.from[by.cred.ID()] || c.self.Revoked().Check(by.cred) != nil || p.Fresh(a.at, pla.TransitTolerance) != nil || p.Verify(by.key) != nil {
		return Message{}, false
	}
	e, refusal := r.request.CheckReply(p, by.cred)
	if refusal != nil {
		return Message{}, false
	}
	if r.from == nil {
		r.from = map[identity.ID]bool{}
	}
	r.from[by.cred.ID()] = true
	return Message{Event: e, Type: p.Type, Publisher: by.cred, Time: p.Time}, true
}

// An arrivedReply is not yet verified.
type arrivedReply struct {
	packet pla.Packet
	chain  []byte
	at     time.Time
}

// verify returns the signer with the given credential, which it learns from chain if need be, or else nil.
func (ss *signers) verify(hash [32]byte, chain []byte) *signer {
	if s := ss.known(hash); s != nil {
		return s
	}
	ss.learn(string(chain))
	return ss.known(hash)
}

func (ss *signers) known(hash [32]byte) *signer {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if s, ok := ss.byHash.Get(hash); ok && s.isKnown() {
		return s
	}
	return nil
}
