package cluster

import (
	"context"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/outbox"
)

const (
	// silence is how long a process can go unheard before it counts as gone.
	silence = 6 * beatEvery
	// sampleEvery is how often a packet that nobody here wants is opened all the same, so that
	// black holes are measured against the traffic of the whole site.
	sampleEvery = 10 * time.Millisecond
	keptKeys    = 1024
)

var (
	errMissed = wire.Defer(wire.Unavailable, 0, "events were lost between the relay's processes, since NATS was out of reach or this one was too slow")
	errDied   = wire.Defer(wire.Unavailable, 0, "one of the relay's processes has gone, and its last events may be lost")
)

// A listener takes the other processes' messages, on one goroutine.
type listener struct {
	*Site
	senders map[string]*sender
	burst   admission.Burst
	keys    *simplelru.LRU[identity.ID, *pla.PublicKey]
	sampled time.Time
	warned  time.Time
}

// A sender is remembered for as long as its messages could be played again.
type sender struct {
	seq    uint64
	heard  time.Time
	gone   bool
	mirror mirror
}

func (l *listener) run(ctx context.Context) {
	l.keys, _ = simplelru.NewLRU[identity.ID, *pla.PublicKey](keptKeys, nil) // fails only on a size below 1
	for ctx.Err() == nil {
		round, cancel := context.WithTimeout(ctx, beatEvery)
		for data := l.post.bus.Next(round); data != nil; data = l.post.bus.Next(round) {
			l.take(time.Now(), data)
		}
		cancel()
		l.review(time.Now())
	}
}

func (l *listener) review(now time.Time) {
	for name, s := range l.senders {
		switch silent := now.Sub(s.heard); {
		case silent > 2*pla.TransitTolerance:
			delete(l.senders, name)
		case silent > silence && !s.gone:
			l.setup.Log.Warn("a process of this site has fallen silent", "address", l.part(name, s))
			l.miss(errDied)
		case !l.members.leading():
			s.mirror.clear()
		}
	}
}

func (l *listener) part(name string, s *sender) (address string) {
	s.gone = true
	s.mirror.clear()
	return l.members.forget(name)
}

func (l *listener) miss(cause *wire.Refusal) {
	l.setup.Routes.Gap(event.AnyType, cause)
	l.setup.Journal.Survey()
}

func (l *listener) take(now time.Time, data []byte) {
	m, tail, ok := parseMessage(data)
	if !ok {
		return
	}
	if skew := now.Sub(time.UnixMilli(m.Time)); skew.Abs() > pla.TransitTolerance {
		if now.Sub(l.warned) > time.Minute {
			l.warned = now
			l.setup.Log.Error("dropped a message from another process of this site; check the clocks", "age", skew.Round(time.Second))
		}
		return
	}
	s := l.senders[m.From]
	switch {
	case s == nil:
		s = new(sender)
		l.senders[m.From] = s
	case m.Seq <= s.seq:
		return
	case m.Seq > s.seq+1:
		l.members.setMirrored(m.From, false)
		l.miss(errMissed)
	}
	s.seq, s.heard, s.gone = m.Seq, now, false
	l.handle(now, s, m, tail)
}

func (l *listener) handle(now time.Time, s *sender, m *message, tail []byte) {
	switch {
	case m.Events != nil:
		l.takeEvents(now, s, m.Events, tail)
	case m.Spent != nil:
		if cred := l.setup.Verify(m.Spent.Chain); cred != nil {
			l.setup.Gate.Charge(now, admission.Payer{Publisher: cred, Addr: m.Spent.Addr, Type: m.Spent.Type}, m.Spent.Events, m.Spent.Bytes)
		}
	case m.Tidings != nil:
		l.setup.Journal.Hear(*m.Tidings)
	case m.Beat != nil:
		l.hearBeat(now, m.From, m.Beat)
	case m.Leaves:
		l.part(m.From, s)
	case m.Gap != nil:
		l.setup.Routes.Gap(m.Gap.Family, m.Gap.Cause)
	case m.Letter != nil:
		l.hearLetter(now, m.Letter, tail)
	case m.Answer != nil:
		l.asks.take(m.Answer)
	case !l.members.leading():
	case m.Reset:
		s.mirror.clear()
		l.members.setMirrored(m.From, true)
	case m.Claim != nil:
		s.mirror.take(&l.setup, m.Claim, tail)
	case m.Ask != nil:
		l.answer(m.Ask)
	}
}

func (l *listener) takeEvents(now time.Time, s *sender, e *events, packet []byte) {
	entered := e.Source != 0
	source := s.mirror.source(e.Source)
	if source == nil && entered && l.members.leading() {
		source = l.setup.Mesh.NewSource() // its claims are on their way
	}
	sample := entered && now.Sub(l.sampled) >= sampleEvery
	if source == nil && !sample && !l.setup.Routes.Wants(e.Type) || len(packet) > wire.MaxBody {
		return
	}
	frame, b := outbox.NewBuffer(len(packet)), &l.burst
	defer frame.Release()
	frame.B = append(frame.B, packet...)
	cred := l.setup.Verify(e.Chain)
	if cred == nil || l.setup.Standing(cred) != nil || !b.ParseAdmitted(frame.B, cred, l.keyOf(cred)) {
		return
	}
	if l.setup.Deliver(b, frame); source != nil {
		source.Publish(b, frame)
	}
	if entered {
		l.sampled = now
		l.setup.Gate.Sample(now, b)
	}
}

func (l *listener) keyOf(cred *identity.Credential) *pla.PublicKey {
	key, ok := l.keys.Get(cred.ID())
	if !ok {
		key, _ = pla.NewPublicKey(cred.Key()) // a credential's key is a sound one
		l.keys.Add(cred.ID(), key)
	}
	return key
}
