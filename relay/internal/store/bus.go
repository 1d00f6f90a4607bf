package store

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir-relay/weir/internal/async"
)

const (
	busSubject     = "weir.site.all"
	directPrefix   = "weir.site.to."
	changedSubject = "weir.site.changed"
	// maxUnread bounds the bytes that wait for [Bus.Next]. What comes past it is lost.
	maxUnread       = 64 << 20
	messageOverhead = 256
	// maxIncoming bounds the messages that have yet to be counted against that.
	maxIncoming = 1 << 14
	// nextBytes is about the most that one call of [Bus.Next] returns.
	nextBytes = 256 << 10
)

// A Bus carries messages to the other processes of a cluster. One sender's keep their order, whether
// they are to one process or to all, and may be lost.
type Bus struct {
	name        string
	conn        *nats.Conn
	sealer      sealer
	unread      async.Queue[*nats.Msg]
	drained     []*nats.Msg // those that [Bus.Next] has taken off unread, and has yet to return
	unreadBytes atomic.Int64
	arrived     chan struct{}
	closed      chan struct{}
	running     sync.WaitGroup
	changed     chan *nats.Msg
	connected   atomic.Bool
	log         *slog.Logger
	warnings    sync.Map                          // from a topic to its text
	servers     atomic.Pointer[map[string]string] // when each server that holds the store syncs
}

// A Message is one that has come over a [Bus].
type Message struct {
	Data   []byte
	Direct bool // it is to this process alone
}

func newBus(with sealer, log *slog.Logger) *Bus {
	return &Bus{name: rand.Text(), sealer: with, arrived: make(chan struct{}, 1), closed: make(chan struct{}), changed: make(chan *nats.Msg, 1), log: log}
}

func (b *Bus) listen() error {
	// Only a channel keeps the order between two subjects.
	incoming := make(chan *nats.Msg, maxIncoming)
	b.running.Go(func() { b.collect(incoming) })
	for subject, into := range map[string]chan *nats.Msg{busSubject: incoming, directPrefix + b.name: incoming, changedSubject: b.changed} {
		if _, err := b.conn.ChanSubscribe(subject, into); err != nil {
			return err
		}
	}
	return b.checkPermissions()
}

// collect bounds the bytes that wait, which a channel cannot.
func (b *Bus) collect(incoming <-chan *nats.Msg) {
	for {
		select {
		case <-b.closed:
			return
		case m := <-incoming:
			if len(m.Data) > 0 && b.unreadBytes.Load() < maxUnread {
				b.unreadBytes.Add(int64(messageOverhead + len(m.Data)))
				b.unread.Push(m)
				async.Wake(b.arrived)
			}
		}
	}
}

func (b *Bus) close() error {
	b.conn.Close()
	close(b.closed)
	b.running.Wait()
	return nil
}

// checkPermissions sends messages that mean nothing. Without the bus, a process would seem
// well while its subscribers missed the others' events.
func (b *Bus) checkPermissions() error {
	for _, subject := range []string{busSubject, directPrefix + b.name, changedSubject, leaseSubjects + b.name, jetstream.DefaultAPIPrefix + "INFO"} {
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
		if heard := b.unreadBytes.Load() > 0; heard || time.Now().After(end) {
			return heard
		}
	}
}

// Name returns that of this process, which is new at each start.
func (b *Bus) Name() string { return b.name }

// Connected reports whether there is a connection to some server of the cluster.
func (b *Bus) Connected() bool { return b.connected.Load() }

// Send sends to the process of that name, or to all if it is "". It does not wait for an answer, nor for a connection.
func (b *Bus) Send(to string, message []byte) {
	subject := busSubject
	if to != "" {
		subject = directPrefix + to
	}
	_ = b.conn.Publish(subject, b.sealer.seal(message, associatedData(subject, 0))) // receivers count what they miss
}

// Next returns the next messages that other processes have sent, or nil once ctx has ended. One goroutine at a time may call it.
func (b *Bus) Next(ctx context.Context) (messages []Message) {
	for {
		if len(b.drained) == 0 {
			b.drained = b.unread.Drain(nil)
		}
		if len(b.drained) == 0 {
			select {
			case <-b.arrived:
			case <-ctx.Done():
			}
		}
		for size := 0; len(b.drained) > 0 && size < nextBytes; b.drained = b.drained[1:] {
			m := b.drained[0]
			b.drained[0] = nil
			size += messageOverhead + len(m.Data)
			b.unreadBytes.Add(-int64(messageOverhead + len(m.Data)))
			if data, err := b.sealer.open(m.Data, associatedData(m.Subject, 0)); err == nil {
				messages = append(messages, Message{data, m.Subject != busSubject})
			}
		}
		if len(messages) > 0 || ctx.Err() != nil {
			return messages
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
