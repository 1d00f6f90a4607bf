package load

import (
	"context"
	"sync"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/event"
)

// Weir is a [Bus] that uses a weir relay through the client package.
type Weir struct {
	Type string
	// AwaitAcks makes a publisher wait for each ack, as a [client.Client.Publish] does.
	AwaitAcks bool
	Dial      func(context.Context) (*client.Client, error)

	clients []*client.Client
	reading sync.WaitGroup
}

func (w *Weir) dial(ctx context.Context) (*client.Client, error) {
	c, err := w.Dial(ctx)
	if err == nil {
		w.clients = append(w.clients, c)
	}
	return c, err
}

// Publisher advertises the type, so that a refusal comes before the run.
func (w *Weir) Publisher(ctx context.Context) (func(event.Event) error, error) {
	c, err := w.dial(ctx)
	if err != nil {
		return nil, err
	}
	var watched client.Receipt
	watching := false
	return func(e event.Event) error {
		if w.AwaitAcks {
			return c.Publish(ctx, w.Type, e)
		}
		// A refused event is also a missing one, but its receipt says why.
		if watching && watched.Done() {
			if err := watched.Wait(ctx); err != nil {
				return err
			}
			watching = false
		}
		r, err := c.Send(ctx, w.Type, e)
		if !watching {
			watched, watching = r, true
		}
		return err
	}, c.Advertise(ctx, w.Type, "")
}

// Subscribe subscribes with [Filter]. It takes suspect events too, since made-up ones may look like spam.
func (w *Weir) Subscribe(ctx context.Context, deliver func([]byte), fail func(error)) error {
	c, err := w.dial(ctx)
	if err != nil {
		return err
	}
	sub, err := c.SubscribeWith(ctx, w.Type, Filter, client.SubscribeOptions{Spam: client.SpamAll})
	if err != nil {
		return err
	}
	w.reading.Go(func() {
		for m, err := range sub.All(ctx) {
			if err != nil {
				fail(err)
				return
			}
			deliver(m.Event.Bytes())
		}
	})
	return nil
}

// Close closes every client.
func (w *Weir) Close() {
	for _, c := range w.clients {
		c.Close()
	}
	w.reading.Wait()
}
