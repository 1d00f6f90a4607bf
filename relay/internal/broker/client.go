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
// Feed. Its acks leave in order, each only once its events are stored if their type is retained.
type Client struct {
	Feed
	*Broker
	conn Connection

	waiting atomic.Int32 // acks, for the log
	failed  bool         // belongs to the log's writer
	stored  sync.WaitGroup
}

// Connect returns the Client of a new connection.
func (b *Broker) Connect(conn Connection) *Client {
	return &Client{Feed: b.Open(Source{FromClient, conn}), Broker: b, conn: conn}
}

// Acknowledge answers a burst, and stores its admitted events if they are to be kept. One
// goroutine at a time may call it.
func (c *Client) Acknowledge(b *admission.Burst, a wire.Ack) {
	stores := b.Log != "" && a.Next > b.First
	if stores || c.waiting.Load() > 0 {
		c.acknowledgeStored(b, a)
	} else {
		c.conn.SendAck(a, a.Plain())
	}
}

func (c *Client) acknowledgeStored(b *admission.Burst, a wire.Ack) {
	c.waiting.Add(1)
	c.stored.Add(1)
	c.log.Append(b, func(failure *wire.Refusal) {
		defer c.stored.Done()
		switch {
		case failure != nil:
			// The count never falls to 0 again, so no later ack goes out of turn.
			c.failed = true
			c.conn.End(failure) // the client sends the events again, on another connection
		case !c.failed:
			c.conn.SendAck(a, false)
			c.waiting.Add(-1)
		}
	})
}

// Wait returns once no ack waits for the log.
func (c *Client) Wait() { c.stored.Wait() }
