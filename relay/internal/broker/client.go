package broker

import (
	"sync"
	"sync/atomic"

	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/admission"
)

// A Connection is a client's, by any protocol.
type Connection interface {
	Subscriber
	// SendAck may not block. It is called from any goroutine, but for one ack at a time. mayWait
	// says that the ack need not leave at once, if the client is in no hurry for it.
	SendAck(a wire.Ack, mayWait bool)
	End(cause error)
}

// A Client is one connection's place at the broker. Its claims and admitted events go to its
// Feed. Its acks leave in order, each only once its events are stored if they are retained or held.
type Client struct {
	Feed
	*Broker
	conn Connection

	waiting atomic.Int32 // acks that have yet to leave
	stored  sync.WaitGroup

	mu     sync.Mutex
	acks   []waitingAck
	first  int // the number of acks[0]
	failed bool
}

type waitingAck struct {
	wire.Ack
	answers int // that it still needs
}

// Connect returns the Client of a new connection.
func (b *Broker) Connect(conn Connection) *Client {
	return &Client{Feed: b.Open(Source{FromClient, conn}), Broker: b, conn: conn}
}

// Acknowledge answers a burst, and stores its admitted events if they are to be kept. One
// goroutine at a time may call it.
func (c *Client) Acknowledge(b *admission.Burst, a wire.Ack) {
	logs := b.Stored() && a.Next > b.First
	if logs {
		c.log.StampHeld(b)
	}
	// Events that are answered but not admitted may be a resend of held ones, which are not yet stored.
	holds := c.holds.Keep(b) || a.Next > b.First+uint64(len(b.Admitted))
	switch {
	case logs && holds:
		done := c.enqueue(a, 2)
		c.log.Append(b, done)
		c.holds.Await(b, done)
	case logs:
		c.log.Append(b, c.enqueue(a, 1))
	case holds:
		c.holds.Await(b, c.enqueue(a, 1))
	case c.waiting.Load() > 0:
		c.enqueue(a, 1)(nil)
	default:
		c.conn.SendAck(a, a.Plain())
	}
}

// Skip has SendAck called in its turn, for events that the protocol has refused by itself.
func (c *Client) Skip() { c.enqueue(wire.Ack{}, 1)(nil) }

// enqueue makes an ack wait for those before it, and for some calls of done.
func (c *Client) enqueue(a wire.Ack, answers int) (done func(failure *wire.Refusal)) {
	c.waiting.Add(1)
	c.stored.Add(answers)
	c.mu.Lock()
	defer c.mu.Unlock()
	number := c.first + len(c.acks)
	c.acks = append(c.acks, waitingAck{a, answers})
	return func(failure *wire.Refusal) { c.answer(number, failure) }
}

func (c *Client) answer(number int, failure *wire.Refusal) {
	defer c.stored.Done()
	c.mu.Lock()
	defer c.mu.Unlock()
	if failure != nil {
		// The count of waiting acks never falls to 0 again, so no later one goes out of turn.
		c.failed = true
		c.conn.End(failure) // the client sends the events again, on another connection
	}
	c.acks[number-c.first].answers--
	for len(c.acks) > 0 && c.acks[0].answers == 0 {
		if !c.failed {
			c.conn.SendAck(c.acks[0].Ack, false)
			c.waiting.Add(-1)
		}
		c.first++
		if len(c.acks) == 1 {
			c.acks = c.acks[:0] // a client that waits for each ack then needs no new memory
		} else {
			c.acks = c.acks[1:]
		}
	}
}

// Wait returns once no ack waits for the store.
func (c *Client) Wait() { c.stored.Wait() }
