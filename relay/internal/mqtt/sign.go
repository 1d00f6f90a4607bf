package mqtt

import (
	"cmp"
	"maps"
	"sync"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/outbox"
)

// This file is how a device signs messages, and gets them past the gate at the pace that its credit allows.

const (
	// An advertisement is renewed by the first message after advertisementUse.
	advertisementUse, advertisementLife = 10 * time.Minute, 15 * time.Minute

	// packetOverhead and leafOverhead are more than a packet takes beside its events.
	packetOverhead, leafOverhead = 512, 24
	// maxExact keeps the record of a session small, which has an entry for each QoS 2 message on its way to a log.
	maxExact   = 256
	leastRetry = 5 * time.Millisecond
)

// sending is a device's state as a publisher.
type sending struct {
	ingress       identity.ID
	types         map[string]*advertised
	credit        wire.Credit
	notBefore     time.Time
	events, bytes uint64 // as the credit counts them

	// These are of the packet at the gate.
	run     []request
	burst   *admission.Burst
	frame   *outbox.Buffer
	arrived time.Time
	ack     wire.Ack
}

type advertised struct {
	subject pla.StreamID
	at      time.Time
	streams []stream
}

type stream struct {
	pla.StreamClock
	how  pla.MQTT
	id   pla.StreamID
	next uint64
}

type scratch struct {
	burst  admission.Burst
	leaves [][]byte
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// publish has the gate decide the first of some messages, which it signs together, and returns how many.
// That is 0 if they are to be offered again. It fails if the device can send no more.
func (d *device) publish(queue []request) (decided int, failure *wire.Refusal) {
	first := &queue[0]
	if wait := time.Until(d.notBefore); wait > 0 && !async.Sleep(d.patience, wait) {
		return 0, cmp.Or(d.ack.Stop, errImpatient)
	}
	s, refusal := d.streamFor(first)
	if refusal != nil {
		return d.stop(queue[:1], refusal)
	}
	run := d.fit(queue)
	if failure = d.owner.signing(run, s.id, s.next); failure != nil {
		return 0, failure
	}
	if failure = d.submit(s, run); failure != nil {
		return 0, failure
	}
	decided, s.next = int(d.ack.Next-s.next), d.ack.Next
	if d.ack.Stop == nil {
		return decided, nil
	}
	refused, failure := d.stop(run[decided:], d.ack.Stop)
	return decided + refused, failure
}

var errImpatient = wire.Defer(wire.Rate, 0, "the connection ended while its messages waited for its budget; send more slowly, or ask the operator for more")

// stop waits out a refusal that passes soon, and otherwise gives it to some messages.
func (d *device) stop(run []request, why *wire.Refusal) (refused int, failure *wire.Refusal) {
	if why.Temporary && (why.Reason == wire.Rate || why.Reason == wire.Unavailable) {
		if !async.Sleep(d.patience, max(why.Retry(), leastRetry)) {
			return 0, why
		}
		return 0, nil
	}
	for i := range run {
		run[i].refusal = why
	}
	d.answer(run)
	return len(run), nil
}

// answer gives messages that did not reach a log their place among the acks.
func (d *device) answer(run []request) {
	d.owner.decided(run)
	d.Skip()
}

// streamFor advertises a message's type if need be.
func (d *device) streamFor(m *request) (*stream, *wire.Refusal) {
	now, a := time.Now(), d.types[m.eventType]
	if a == nil || now.Sub(a.at) > advertisementUse {
		a = cmp.Or(a, &advertised{subject: newSubject()})
		if r := d.change(pla.KindAdvertisement, m.eventType, a.subject, advertisementLife, wire.OpSet, ""); r != nil {
			return nil, r
		}
		a.at = now.Round(0) // as its expiry is
		d.remember(now, m.eventType, a)
	}
	i := 0
	for i < len(a.streams) && a.streams[i].how != m.how {
		i++
	}
	if i == len(a.streams) {
		a.streams = append(a.streams, stream{how: m.how})
	}
	if s := &a.streams[i]; s.TooOld(now) {
		how := m.how
		how.Session = d.session
		s.id, s.next, s.StreamClock = how.NewStream(), 0, pla.NewStreamClock(now)
	}
	return &a.streams[i], nil
}

// remember now and then forgets the advertisements that have ended. The gate bounds the rest.
func (d *device) remember(now time.Time, eventType string, a *advertised) {
	if d.types == nil {
		d.types = map[string]*advertised{}
	}
	if len(d.types)%64 == 63 {
		maps.DeleteFunc(d.types, func(_ string, old *advertised) bool { return now.Sub(old.at) > advertisementLife })
	}
	d.types[eventType] = a
}

// fit returns the first messages that one packet and the credit have room for.
func (d *device) fit(queue []request) []request {
	first, size, bytes := &queue[0], packetOverhead, d.bytes
	most := min(len(queue), pla.MaxLeaves, int(min(d.credit.Events-min(d.events, d.credit.Events), pla.MaxLeaves)))
	if first.how.QoS == 2 {
		most = min(most, maxExact)
	}
	for n := range most {
		m := &queue[n]
		size += leafOverhead + len(m.event)
		if n > 0 && (!m.joins(first) || size > pla.MaxSize || bytes >= d.credit.Bytes) {
			return queue[:n]
		}
		bytes += uint64(len(m.event))
	}
	return queue[:max(1, most)]
}

// submit signs a packet and shows it to the gate, which leaves its answer in d.ack.
func (d *device) submit(s *stream, run []request) (reject *wire.Refusal) {
	work, size := scratches.Get().(*scratch), packetOverhead
	defer scratches.Put(work)
	for i := range run {
		work.leaves = append(work.leaves, run[i].event)
		size += leafOverhead + len(run[i].event)
		d.bytes += uint64(len(run[i].event))
	}
	d.events += uint64(len(run))
	now := time.Now()
	h := pla.Header{
		Kind: run[0].kind, Credential: d.Credential().Hash(), Ingress: d.ingress, Type: run[0].eventType,
		Stream: s.id, First: s.next, Time: s.Time(now), Expiry: s.Expiry(),
	}
	d.run, d.burst, d.frame, d.arrived = run, &work.burst, outbox.NewBuffer(size), now
	defer func() {
		d.frame.Release()
		d.run, d.burst, d.frame = nil, nil, nil
	}()
	var err error
	d.frame.B, err = d.signer.Sign(d.frame.B, h, work.leaves)
	clear(work.leaves)
	work.leaves = work.leaves[:0]
	if err == nil {
		err = d.burst.Parse(d.frame.B)
	}
	if err != nil {
		return wire.RefusePacket(err)
	}
	paid, reject := d.peer.Publish(now, d.burst)
	if !paid {
		d.chargeWork(time.Since(now))
	}
	return reject
}

// acknowledge takes the gate's answer to the packet at hand.
func (d *device) acknowledge(a wire.Ack) {
	d.tap.Publish(d.arrived, d.burst, a.Next, nil)
	d.ack = a
	d.grant(time.Now(), a.Credit)
	first := d.burst.First
	for _, runs := range [...][]wire.Exception{a.Held, a.Refused} {
		for _, x := range runs {
			for seq := x.Seq; seq < x.Seq+x.Count; seq++ {
				d.run[seq-first].refusal = x.Refusal
			}
		}
	}
	d.owner.decided(d.run[:a.Next-first])
	d.Acknowledge(d.burst, a)
}

func (d *device) grant(now time.Time, credit wire.Credit) {
	d.credit, d.notBefore = credit, now.Add(credit.Wait())
}
