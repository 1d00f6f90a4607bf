package session

import (
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/outbox"
)

// The least that reading a frame is taken to cost.
const (
	frameWork = 20 * time.Microsecond
	byteWork  = time.Nanosecond
)

// maxWaitedWork keeps a relay that is slow to answer from putting a client here in debt.
const maxWaitedWork = 50 * time.Millisecond

// smallFrame is the size up to which a frame needs no room reserved.
const smallFrame = 16 << 10

// reader is the state of the goroutine that reads a session.
type reader struct {
	frame     *outbox.Buffer   // the one being handled
	burst     *admission.Burst // in that frame
	arrived   time.Time
	unhurried bool
	waited    bool // the frame's answer may have waited for another relay
}

var (
	bursts = sync.Pool{New: func() any { return new(admission.Burst) }}
	pong   = wire.AppendFrame(nil, wire.KindPong)
)

// awaitRoom waits while the client leaves many answers unread, or many of its packets
// wait for other relays.
func (s *session) awaitRoom() {
	for s.Out.Congested() || s.Congested() {
		if !s.Pause(10 * time.Millisecond) {
			return
		}
	}
}

// readFrame reads and handles the body of a frame.
func (s *session) readFrame(kind wire.Kind, size int) (err error) {
	if size > smallFrame {
		for !s.peer.Reserve(size) {
			if !s.Pause(10 * time.Millisecond) {
				return nil
			}
		}
		defer s.peer.Unreserve(size)
	}
	if s.reader.frame, err = s.ReadBody(size); err != nil {
		return err
	}
	defer s.reader.frame.Release()
	// Judging a filter can be costly, so an identity's debt is paid first, or a new
	// connection for each would escape it.
	if kind == wire.KindState && !s.chargeWork(time.Now(), frameWork) {
		return nil
	}
	now := time.Now()
	s.reader.waited = false
	paid, reject := s.handle(now, kind, s.reader.frame.B)
	if reject != nil {
		return reject
	}
	if !paid {
		work := time.Since(now)
		if s.reader.waited {
			work = min(work, maxWaitedWork)
		}
		s.chargeWork(now, work+frameWork+time.Duration(size)*byteWork)
	}
	return nil
}

// chargeWork waits out any debt. It reports false if the session ends.
func (s *session) chargeWork(now time.Time, work time.Duration) bool {
	wait := s.peer.ChargeWork(now, work)
	return wait == 0 || s.Pause(wait)
}

// handle reports whether a budget paid for the frame.
func (s *session) handle(now time.Time, kind wire.Kind, body []byte) (paid bool, reject *wire.Refusal) {
	switch {
	case kind == wire.KindPublish && len(body) > 0:
		return s.handlePacket(now, kind, body[0], body[1:])
	case kind == wire.KindState, kind == wire.KindCall:
		return s.handlePacket(now, kind, 0, body)
	case kind == wire.KindSendReply:
		return s.sendReply(now, body)
	case kind == wire.KindDoneAsking:
		return s.doneAsking(body), nil
	case kind == wire.KindJoin:
		return false, s.join(body)
	case kind == wire.KindProgress:
		return s.progress(body)
	case kind == wire.KindFetch:
		if reject = s.fetch(body); reject != nil {
			s.peer.Report(reject)
		}
	case kind == wire.KindPing && len(body) == wire.EchoSize:
		s.Out.Offer(wire.AppendFrame(nil, wire.KindPong, body)) // a client that is far behind asks again
	case kind == wire.KindPing:
		s.peer.Expire(now)
		s.Out.Control(pong)
	case kind == wire.KindWantCredential && len(body) == 32:
		if cred := s.Out.Introduced([32]byte(body)); cred != nil {
			s.CheckTrust() // it may be under a root that the client has yet to be told of
			s.Out.Control(wire.AppendFrame(nil, wire.KindCredential, []byte(cred.String())))
		}
	case kind == wire.KindWantHint && len(body) == len(pla.StreamID{}):
		if p := s.probe(pla.StreamID(body)); p != nil {
			p.Conclude()
		}
	case !kind.Optional():
		reject = wire.Unexpected(kind)
		s.peer.Report(reject)
	}
	return false, reject
}

func (s *session) handlePacket(now time.Time, kind wire.Kind, flags byte, raw []byte) (paid bool, reject *wire.Refusal) {
	b := bursts.Get().(*admission.Burst)
	defer bursts.Put(b)
	if err := b.Parse(raw); err != nil {
		reject = wire.RefusePacket(err)
		s.peer.Report(reject)
		return false, reject
	}
	if kind == wire.KindState {
		s.tap.Claim(now, &b.Packet)
		if b.Kind == pla.KindSubscription {
			s.relay.Durable.SampleLogs(b.Type)
			if admission.AsksForValues(&b.Packet) {
				s.relay.Durable.AwaitRetained(b.Type)
			}
		}
		return false, s.peer.Change(now, &b.Packet)
	}
	if kind == wire.KindCall {
		// An admin's calls are not rationed: a long import must not delay the next unban.
		return s.peer.Credential().Has(identity.RoleAdmin), s.call(now, &b.Packet)
	}
	b.Resume, s.reader.unhurried = flags&wire.FlagResume != 0, flags&wire.FlagUnhurried != 0
	b.Atomic = flags&wire.FlagAtomic != 0
	s.reader.burst, s.reader.arrived = b, now
	if paid, reject = s.peer.Publish(now, b); reject != nil {
		s.tap.Publish(now, b, b.First, reject)
	}
	s.reader.burst = nil
	return paid, reject
}

// call answers a call, item by item, as quickly as the client reads.
func (s *session) call(now time.Time, packet *pla.Packet) (reject *wire.Refusal) {
	if r := s.peer.CheckCall(now, packet); r != nil {
		return r
	}
	items, r := s.answer(now, packet)
	if r != nil {
		s.peer.Report(r)
	}
	for _, item := range items {
		s.awaitRoom()
		s.Out.Control(wire.AppendMessage(nil, wire.KindReply, &wire.Reply{Subject: packet.Stream, Item: item}))
	}
	s.Out.Control(wire.AppendMessage(nil, wire.KindReply, &wire.Reply{Subject: packet.Stream, Refusal: r}))
	return nil
}

func (s *session) answer(now time.Time, packet *pla.Packet) ([]jsontext.Value, *wire.Refusal) {
	var call admin.Call
	if err := json.Unmarshal(packet.Leaves[0].Data, &call); err != nil {
		return nil, wire.Refuse(wire.Malformed, "the call cannot be read: %v", err)
	}
	items, r := s.relay.Calls.Call(admin.Caller{Credential: s.peer.Credential(), Addr: s.peer.Addr(), Now: now, Packet: packet}, call)
	s.reader.waited = strings.HasPrefix(call.Method, "group") || call.Method == string(admin.SpamReport) || call.Method == string(admin.Renew)
	if r == nil && call.Method == string(admin.Renew) {
		r = s.renewNow() // the credential belongs to this connection
	}
	return items, r
}
