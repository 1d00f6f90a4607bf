package client

import (
	"cmp"
	"errors"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/proof"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

var (
	errNoCredential = errors.New("the relay forwarded events without a credential that this home's roots vouch for")
	// The history forgets, so such an event cannot be told from a replay.
	errOvertaken = refuse(wire.Replay, "events came behind later ones of their publisher, as they can when it changes relay, and were left out; "+
		"a subscription to the stored events of a retained type gets them")
)

// verifyAhead verifies the next arrivals, up to the first that is not a packet with
// a known signer.
func (s *Subscription) verifyAhead() {
	size := 0
	for _, a := range s.arrivals[s.next:] {
		if a.signer == nil || !a.signer.isKnown() || size > maxBatchBytes {
			break
		}
		if err := s.packet.Parse(a.packet); err != nil {
			if size == 0 {
				s.verifiedAhead = []error{err}
				return
			}
			break
		}
		s.batch.Add(&s.packet, a.signer.key)
		size += len(a.packet)
	}
	s.verifiedAhead = s.batch.Verify(nil)
}

// open checks a packet and makes its events ready. What fails a check that an
// honest relay would have made too is reported as a gap.
func (s *Subscription) open(a *arrival) {
	p := &s.packet
	scope, refusal := s.check(a)
	if refusal != nil {
		s.gap = &Gap{Cause: refusal}
		return
	}
	stream, err := s.openStream(a)
	if err != nil {
		s.gap = &Gap{Events: len(p.Leaves), Cause: refusalOf(wire.Defer(wire.SlowConsumer, 0, "%v to tell duplicates; narrow the subscription", err))}
		return
	}
	s.history.open(&p.Header, a.mark)
	if s.history.isNewStream() {
		s.trimHistory(a)
	}
	takes, withheld := s.registration.spam.Takes(a.mark), 0
	cred := a.signer.cred
	s.source, s.mark = newSource(p, cred), a.mark
	s.source.filter = s.filter
	checkLeaf, wanted := proof.CheckEvent, s.filter
	if p.Kind == pla.KindDeletion { // it may lack all that the filter reads
		checkLeaf, wanted = proof.CheckDeletion, nil
	}
	for i := range p.Leaves {
		seq := p.First + uint64(p.Leaves[i].Index)
		overtaken := stream != nil && !stream.Take(seq)
		if s.history.has(seq) {
			s.values.countRepeat(a)
			continue
		}
		e, faulty := checkLeaf(p.Leaves[i].Data, cred, scope)
		switch {
		case faulty != nil:
			s.gap = &Gap{Cause: refusalOf(faulty)}
		case !wanted.Match(e, cred.Signer()):
		case !takes:
			withheld++
		case overtaken:
			s.gap = &Gap{Cause: errOvertaken}
		default:
			s.ready = append(s.ready, readyEvent{e, i})
		}
	}
	s.values.countNew(a, len(s.ready))
	// An honest relay sends only the count of what the subscription does not take.
	if withheld > 0 && s.gap == nil {
		s.gap = &Gap{Events: withheld, Cause: refusalOf(wire.Withheld(a.mark))}
	}
}

// trimHistory spares a reader of several logs, since it may be behind in one of them.
func (s *Subscription) trimHistory(a *arrival) {
	if s.progress == nil {
		s.history.trim(a.at)
	} else if s.progress.oneLog() {
		readUpTo, _ := s.registration.inbox.reach()
		s.history.trim(readUpTo)
	}
}

// openStream returns a live packet's place in the duplicate window. Released and stored events have
// none, since they come out of order; the history alone tells their duplicates.
func (s *Subscription) openStream(a *arrival) (*pla.Stream[struct{}], error) {
	if a.mark.Released() || a.position != nil {
		return nil, nil
	}
	return s.seen.Open(&s.packet.Header, a.at)
}

func (s *Subscription) check(a *arrival) (identity.Scope, *Refusal) {
	p := &s.packet
	if errors.Is(a.err, errNoCredential) {
		return identity.Scope{}, refuse(wire.Untrusted, "%v", a.err)
	}
	checkPacket, err := proof.CheckPacket, cmp.Or(a.err, p.Parse(a.packet))
	if p.Kind == pla.KindDeletion && s.values != nil && !a.isValue() {
		checkPacket = proof.CheckDeletions
	}
	scope, refusal := checkPacket(p, err, a.signer.cred)
	if refusal != nil {
		return scope, refusalOf(refusal)
	}
	if err := s.self.Revoked().Check(a.signer.cred); err != nil {
		return scope, refuse(wire.Revoked, "a publisher: %v", err)
	}
	if !event.Includes(s.registration.eventType, p.Type) {
		return scope, refuse(wire.NotGranted, "the relay forwarded the type %s, which was not subscribed to", p.Type)
	}
	now := a.at
	if age := now.Sub(p.Time); a.mark.Released() && age > 0 {
		now = now.Add(-min(age, wire.MaxHold)) // the time that it was held does not count
	}
	if err := p.Fresh(now, pla.TransitTolerance); err != nil && a.position == nil {
		return scope, refuse(wire.Stale, "%v", err)
	}
	return scope, nil
}
