package cluster

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/broker"
	"github.com/weir-relay/weir/relay/internal/outbox"
	"github.com/weir-relay/weir/relay/internal/store"
)

var client = func() *identity.Credential {
	public, _, _ := ed25519.GenerateKey(nil)
	_, root, _ := ed25519.GenerateKey(nil)
	cred, err := identity.IssueFromRoot(root, public, identity.Claims{Name: "client", Expires: time.Now().Add(time.Hour)})
	if err != nil {
		panic(err)
	}
	return cred
}()

// A testProcess is its own bus, whose envelopes the test carries. It is also its own journal, and
// counts the refreshes of the logs, one of which comes with each loss.
type testProcess struct {
	*receiver
	Journal
	name   string
	sent   []posted
	losses int
}

type posted struct {
	to   string
	data []byte
}

func newTestProcess(name string) *testProcess {
	table := broker.NewTable(async.NewPointer(policies.Default()), new(outbox.Quota), prometheus.NewCounter(prometheus.CounterOpts{Name: "admitted"}))
	p, t := NewProcess(nil, nil, table, slog.New(slog.DiscardHandler)), &testProcess{name: name}
	p.sender = newSender(t)
	t.receiver = &receiver{Listener: &Listener{setup: ListenerSetup{Journal: t}, process: p}, remotes: map[string]*remoteProcess{}, met: true}
	t.shareMembers()
	return t
}

func (t *testProcess) Name() string                       { return t.name }
func (*testProcess) Connected() bool                      { return true }
func (*testProcess) Next(context.Context) []store.Message { return nil }
func (t *testProcess) Refresh()                           { t.losses++ }

func (t *testProcess) Send(to string, data []byte) {
	t.sent = append(t.sent, posted{to, bytes.Clone(data)})
}

// carry gives some processes what is for them of all that t has sent.
func (t *testProcess) carry(to ...*testProcess) {
	t.process.sender.flush(func() {})
	for _, m := range t.sent {
		for _, other := range to {
			if m.to == "" || m.to == other.name {
				other.accept(time.Now(), store.Message{Data: m.data, Direct: m.to != ""})
			}
		}
	}
	t.sent = nil
}

func (t *testProcess) beat(to ...*testProcess) {
	t.sendHeartbeat()
	t.carry(to...)
}

// meet returns two processes that have heard each other.
func meet() (a, b *testProcess) {
	a, b = newTestProcess("a"), newTestProcess("b")
	a.beat(b)
	b.beat(a)
	a.beat(b)
	return a, b
}

// offer has a packet come from another relay, so that it is no sample.
func (t *testProcess) offer(eventType string) {
	b := &admission.Burst{Publisher: client}
	b.Header = pla.Header{Type: eventType}
	t.process.sender.offer(b, 0, 0)
}

// records counts those of a kind that t has sent since it last carried any.
func (t *testProcess) records(kind byte) (count int) {
	t.process.sender.flush(func() {})
	for _, m := range t.sent {
		e, _ := parseEnvelope(m.data)
		for k := range e.eachRecord {
			if k == kind {
				count++
			}
		}
	}
	return count
}
