package store

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	busSubject     = "weir.site.all"
	changedSubject = "weir.site.changed"
	// maxUnread bounds the bytes that wait for [Bus.Next]. What comes past it is lost.
	maxUnread = 64 << 20
)

// A Bus carries messages to the other processes of a cluster. One sender's keep their order, and may be lost.
type Bus struct {
	name      string
	conn      *nats.Conn
	sealer    sealer
	messages  *nats.Subscription
	changed   chan *nats.Msg
	connected atomic.Bool
	log       *slog.Logger
	warnings  sync.Map                          // from a topic to its text
	servers   atomic.Pointer[map[string]string] // when each server that holds the store syncs
}

func (b *Bus) listen() (err error) {
	if b.messages, err = b.conn.SubscribeSync(busSubject); err != nil {
		return err
	}
	if _, err = b.conn.ChanSubscribe(changedSubject, b.changed); err != nil {
		return err
	}
	return cmp.Or(b.messages.SetPendingLimits(-1, maxUnread), b.checkPermissions())
}

// checkPermissions sends messages that mean nothing. Without the bus, a process would seem
// well while its subscribers missed the others' events.
func (b *Bus) checkPermissions() error {
	for _, subject := range []string{busSubject, changedSubject, leaseSubjects + b.name, jetstream.DefaultAPIPrefix + "INFO"} {
		if err := b.conn.Publish(subject, nil); err != nil {
			return err
		}
	}
	if err := b.conn.FlushTimeout(timeout); err != nil {
		return err
	}
	if err := b.conn.LastError(); errors.Is(err, nats.ErrPermissionViolation) {
		return err
	}
	return nil
}

// ask sends a request that may have several answers. The caller unsubscribes.
func (b *Bus) ask(subject string, request []byte) (*nats.Subscription, error) {
	answers, err := b.conn.SubscribeSync(b.conn.NewInbox())
	if err != nil {
		return nil, err
	}
	if err := b.conn.PublishRequest(subject, answers.Subject, request); err != nil {
		return nil, errors.Join(err, answers.Unsubscribe())
	}
	return answers, nil
}

// hearsOthers reports whether another process has sent anything, or does so within d. It is for
// before the first [Bus.Next].
func (b *Bus) hearsOthers(d time.Duration) bool {
	for end := time.Now().Add(d); ; time.Sleep(d / 50) {
		if _, size, _ := b.messages.Pending(); size > 0 || time.Now().After(end) {
			return size > 0
		}
	}
}

// Name returns that of this process, which is new at each start.
func (b *Bus) Name() string { return b.name }

// Connected reports whether there is a connection to some server of the cluster.
func (b *Bus) Connected() bool { return b.connected.Load() }

// Send does not wait for an answer, nor for a connection.
func (b *Bus) Send(message []byte) {
	_ = b.conn.Publish(busSubject, b.sealer.seal(message, associatedData(busSubject, 0))) // receivers count what they miss
}

// Next returns the next message that another process has sent, or nil once ctx has ended.
func (b *Bus) Next(ctx context.Context) []byte {
	for {
		m, err := b.messages.NextMsgWithContext(ctx)
		if errors.Is(err, nats.ErrSlowConsumer) {
			continue
		} else if err != nil {
			<-ctx.Done() // if that was not the cause, the connection is closed for good
			return nil
		}
		if message, err := b.sealer.open(m.Data, associatedData(busSubject, 0)); err == nil && len(message) > 0 {
			return message
		}
	}
}

// AwaitChange returns once another process may have changed the records, or after at most d.
func (b *Bus) AwaitChange(ctx context.Context, d time.Duration) {
	select {
	case <-b.changed:
	case <-ctx.Done():
	case <-time.After(d):
	}
}

func (b *Bus) notifyChanged() { _ = b.conn.Publish(changedSubject, nil) }
