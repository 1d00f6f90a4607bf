package relay_test

import (
	"context"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/identity"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/durable"
)

var (
	atQoS0, atQoS1    = pla.MQTT{}, pla.MQTT{QoS: 1}
	retained, cleared = pla.MQTT{Retain: true}, pla.MQTT{Retain: true, Clear: true}
)

// A logBed is a relay that gets packets on MQTT streams.
type logBed struct {
	*markBed
	device *identity.Identity
}

func inLogBed(t *testing.T, policy string, test func(*logBed)) {
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Hour) }) // for the timers that NATS leaves behind
		test(newLogBed(t, policy, relay.NATS{}))
	})
}

func newLogBed(t *testing.T, policy string, nats relay.NATS) *logBed {
	b := newMarkBed(t, policy, nats)
	b.reader = b.Issue("everything", tb.Subscribe("*"), tb.Wide)
	return &logBed{b, b.Issue("device", tb.Publish("*"))}
}

// another starts a relay of the same organisation, or with the same identity and home another process.
func (b *logBed) another(id *identity.Identity, home string, configure func(*relay.Config)) *logBed {
	other := &logBed{new(*b.markBed), b.device}
	other.Bed = b.Start(id, tb.Memory(), "", func(cfg relay.Config) (_ *relay.Relay, err error) {
		cfg.Home, cfg.Identity = home, nil
		configure(&cfg)
		other.relay, err = relay.New(cfg)
		return other.relay, err
	})
	return other
}

// linked starts a relay that is granted some types, and dials b.
func (b *logBed) linked(name string, types ...string) *logBed {
	options := []tb.Option{tb.Role(identity.RoleRelay)}
	for _, eventType := range types {
		options = append(options, tb.Publish(eventType), tb.Subscribe(eventType))
	}
	id := b.Issue(name, options...)
	other := b.another(id, tb.MakeHome(b.t, id), func(cfg *relay.Config) {
		cfg.Peers = []string{"peer.test:7460"}
		cfg.Dial = func(ctx context.Context, _, _ string) (net.Conn, error) { return b.Network.Dial(ctx, "") }
	})
	time.Sleep(3 * time.Second)
	return other
}

// try sends one packet of messages, each given as "TOPIC" or "TOPIC=VALUE".
func (b *logBed) try(by *identity.Identity, kind pla.Kind, how pla.MQTT, messages ...string) wire.Ack {
	b.t.Helper()
	var events []event.Event
	for _, m := range messages {
		topic, value, _ := strings.Cut(m, "=")
		events = append(events, tb.Event(`{"v": %q, "$topic": %q}`, value, topic))
	}
	eventType, _, _ := strings.Cut(messages[0], "/")
	r := b.Raw(by, eventType)
	defer r.NetConn().Close()
	r.SkipOthers = true
	h := r.Header(eventType)
	h.Kind, h.Stream = kind, how.NewStream()
	return r.Publish(h, events...)
}

func (b *logBed) mustSend(by *identity.Identity, kind pla.Kind, how pla.MQTT, messages ...string) {
	b.t.Helper()
	if ack := b.try(by, kind, how, messages...); ack.Stop != nil || len(ack.Refused) > 0 {
		b.t.Fatalf("%s: %+v", messages, ack)
	}
}

func (b *logBed) publish(how pla.MQTT, messages ...string) {
	b.t.Helper()
	b.mustSend(b.device, pla.KindEvents, how, messages...)
}

func (b *logBed) clear(by *identity.Identity, message string) {
	b.t.Helper()
	b.mustSend(by, pla.KindEvents, cleared, message)
	b.mustSend(by, pla.KindDeletion, cleared, message)
}

// A logSink notes messages as "TOPIC=VALUE", and gaps as "gap REASON".
type logSink struct {
	mu       sync.Mutex
	got      []string
	cursor   wire.Cursor
	caughtUp func()
	full     bool
}

func textOfMessage(e event.Event) string { return e.Get("$topic").Text() + "=" + e.Get("v").Text() }

func (s *logSink) Deliver(_ wire.Position, _ *identity.Credential, packet []byte, _ wire.Mark) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var b admission.Burst
	if b.Parse(packet) != nil || b.VerifyLeaves() != nil {
		s.got = append(s.got, "damaged")
	}
	b.DecodeAll()
	for _, e := range b.Admitted {
		s.got = append(s.got, textOfMessage(e))
	}
}

func (s *logSink) Gap(cause *wire.Refusal, _ int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.got = append(s.got, "gap "+string(cause.Reason))
}

func (s *logSink) Pass(at wire.Position) { s.cursor.Advance(at) }
func (s *logSink) CaughtUp()             { s.caughtUp() }
func (*logSink) Ended()                  {}
func (s *logSink) Ready() bool           { return !s.full }

func (s *logSink) Await(ctx context.Context) bool {
	if s.full {
		<-ctx.Done()
	}
	return ctx.Err() == nil
}

// want takes what has come, in any order.
func (s *logSink) want(t *testing.T, want ...string) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if slices.Sort(s.got); !slices.Equal(s.got, want) {
		t.Fatalf("got %q, want %q", s.got, want)
	}
	s.got = nil
}

func (b *logBed) request(eventType, filterText string, sink *logSink) durable.Request {
	f, err := filter.Parse(filterText)
	tb.Check(b.t, err)
	scope, _ := b.reader.Credential.SubscribeScope(eventType)
	claim := &admission.Claim{Kind: pla.KindSubscription, Type: eventType, Filter: f, Scope: scope}
	return durable.Request{Subscriber: b.reader.Credential, Claim: claim, Sink: sink}
}

// A logSession reads the logs as a stored MQTT session does.
type logSession struct {
	logSink
	bed     *logBed
	request durable.Request
	ready   <-chan struct{}
}

func (b *logBed) newSession(eventType, filterText string) *logSession {
	s := &logSession{bed: b}
	s.cursor.Since, s.request = b.relay.Durable().Stamp(time.Now()), b.request(eventType, filterText, &s.logSink)
	s.request.Claim.Options = admission.Options{Stored: true, MQTT: true}
	return s
}

// connect returns once the session has caught up.
func (s *logSession) connect() (leave func()) {
	leave = s.start()
	<-s.ready
	return leave
}

func (s *logSession) start() (leave func()) {
	ctx, cancel := context.WithCancel(tb.Context(s.bed.t))
	caughtUp, done := context.WithCancel(ctx)
	s.caughtUp, s.request.From = done, wire.Cursor{Since: s.cursor.Since, Positions: slices.Clone(s.cursor.Positions)}
	var running sync.WaitGroup
	running.Go(func() {
		if err := s.bed.relay.Durable().Follow(ctx, s.request); err != nil {
			s.bed.t.Error(err)
		}
	})
	s.ready = caughtUp.Done()
	return func() { cancel(); running.Wait() }
}

func (s *logSession) resume(want ...string) {
	s.bed.t.Helper()
	s.connect()()
	s.want(s.bed.t, want...)
}

func (b *logBed) wantRetained(eventType, filterText string, want ...string) {
	b.t.Helper()
	sink := new(logSink)
	tb.Check(b.t, b.relay.Durable().Retained(tb.Context(b.t), b.request(eventType, filterText, sink)))
	sink.want(b.t, want...)
}

// get is `weir get`. It gives a refusal's text in place of the values.
func (b *logBed) get(eventType string) string {
	c := b.Dial(b.reader)
	defer c.Close()
	sub, err := c.ReadValues(tb.Context(b.t), eventType, "", client.SpamMark)
	if err != nil {
		return err.Error()
	}
	var got []string
	for m, err := range sub.All(tb.Context(b.t)) {
		if err != nil {
			return err.Error()
		}
		got = append(got, textOfMessage(m.Event))
	}
	slices.Sort(got)
	return strings.Join(got, " ")
}

func (b *logBed) wantGet(eventType, want string) {
	b.t.Helper()
	if got := b.get(eventType); got != want && (strings.Contains(want, "=") || !strings.Contains(got, want)) {
		b.t.Fatalf("get %s: got %q, want %q", eventType, got, want)
	}
}
