package recording

import (
	"encoding/binary"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/textfile"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/ratelimit"
	"github.com/weir-relay/weir/relay/internal/admission"
)

const (
	// maxDisorder is how far a line may be behind the latest, whose time it then takes.
	maxDisorder = time.Hour
	// A publisher that is silent for idleAfter hangs up.
	idleAfter = time.Minute
	// advertiseEvery is half the life of an advertisement.
	advertiseEvery = 5 * time.Minute
)

var advertiseAll = []pla.Leaf{{Data: []byte{wire.OpSet}}}

// A traceReplay acts out the publishers of a plain trace.
type traceReplay struct {
	*replay
	credentials credentialMaker
	publishers  map[string]*publisher
	active      []*publisher // those that have flows
	shift       int64        // in seconds, to bring the times to where packets can state them
	streams     uint64       // made so far
	burst       admission.Burst
	leaf        [1]pla.Leaf
}

// A publisher does what the SDK would, with each event in a packet of its own.
type publisher struct {
	simulatedConn
	cred      *identity.Credential
	addr      netip.Addr
	firstSeen time.Time
	invite    string
	located   bool // the trace has given its address
	allowance ratelimit.Bucket
	flows     map[string]*flow // by type; nil while it is idle
}

// A flow is a stream, and the advertisement that goes with it.
type flow struct {
	id           pla.StreamID
	advertiseDue time.Time
}

func playPlain(in *textfile.Lines, policy *policies.Policy, fates bool) (*replay, error) {
	// A plain trace does not say how its publishers connect, so that is not judged.
	lenient := *policy
	lenient.Connections.Max, lenient.Connections.PerPrefix, lenient.Connections.Rate = math.MaxInt, math.MaxInt, 0
	lenient.RateLimit.Changes = 0
	re := &traceReplay{replay: newReplay(&lenient), credentials: credentialMaker{map[string]*identity.Identity{}}, publishers: map[string]*publisher{}}
	if len(policy.Blacklist.Config().Zones) > 0 {
		re.warnings = append(re.warnings, "a replay asks no DNS blacklist, so the policy's zones list nobody in a plain trace")
	}
	var line plainLine
	for more := true; more; more = in.Next() {
		err := line.parse(in.Text)
		if err == nil {
			err = re.play(&line)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", in.Number, err)
		}
		if fates {
			re.decisions = append(re.decisions, re.latest.kept())
		}
	}
	for _, p := range re.clients {
		p.RefusedRequests = nil // each has been counted as the event that it held up
	}
	return re.replay, in.Err()
}

func (re *traceReplay) play(line *plainLine) error {
	if re.now.IsZero() && (line.at.Before(firstTime) || line.at.After(time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC))) {
		re.shift = firstTime.Unix() - line.at.Unix()
		re.warnings = append(re.warnings, fmt.Sprintf("the trace starts in %d, so its times were moved to start in 1970", line.at.Year()))
	}
	line.at = time.Unix(line.at.Unix()+re.shift, int64(line.at.Nanosecond()))
	if !line.at.Before(lastTime) {
		return fmt.Errorf("its time, %s, is too long after that of the first line; correct it, or split the trace", line.Time)
	}
	if back := re.now.Sub(line.at); back > maxDisorder {
		return fmt.Errorf("its time is %v before that of an earlier line; sort the trace by time", back.Round(time.Second))
	}
	if re.advance(line.at, len(re.active)) {
		re.active = slices.DeleteFunc(re.active, (*publisher).closeIfIdle)
	}
	p, err := re.publisher(line)
	if err != nil {
		return err
	}
	p.client.Events++
	if r := re.send(p, line); r != nil {
		p.client.refuse(r, 1)
		re.latest = decision{refused: r.Reason}
	}
	return nil
}

// publisher returns the sender of a line. An invite or an address holds until a
// later line gives another.
func (re *traceReplay) publisher(line *plainLine) (_ *publisher, err error) {
	p := re.publishers[line.Publisher]
	if p == nil {
		p = &publisher{simulatedConn: simulatedConn{replay: re.replay}, addr: unrelatedAddress(len(re.publishers)), firstSeen: re.now}
		re.publishers[line.Publisher] = p
	}
	if p.cred == nil || line.Invite != "" && line.Invite != p.invite {
		p.close()
		if p.cred, err = re.credentials.credential(line.Publisher, line.Invite); err != nil {
			return nil, err
		}
		p.invite, p.client = line.Invite, re.client(p.cred.ID(), line.Publisher)
		p.allowance.SetLimit(re.now, ratelimit.Limit(p.cred.Allowance()))
	}
	if line.addr.IsValid() && line.addr != p.addr {
		p.close()
		p.addr, p.located = line.addr, true
	}
	if p.flows == nil {
		p.flows, re.active = map[string]*flow{}, append(re.active, p)
	}
	return p, nil
}

func (p *publisher) closeIfIdle() bool {
	if p.replay.now.Sub(p.client.clock) < idleAfter {
		return false
	}
	p.close()
	p.flows, p.refused = nil, nil
	return true
}

// send makes one attempt, and returns what kept the event from being decided.
func (re *traceReplay) send(p *publisher, line *plainLine) *wire.Refusal {
	if line.tooLarge != nil {
		return line.tooLarge
	}
	if r := p.connect(); r != nil {
		return r
	}
	f := p.flows[line.Type]
	if f == nil {
		f = new(flow)
		re.streams++
		binary.BigEndian.PutUint64(f.id[:], re.streams)
		p.flows[line.Type] = f
	}
	if p.refused[f.id] != nil || !p.now().Before(f.advertiseDue) {
		if r := p.change(p.now(), &pla.Packet{Header: p.header(pla.KindAdvertisement, line.Type, f), Leaves: advertiseAll}); r != nil {
			return r
		}
		f.advertiseDue = p.now().Add(advertiseEvery)
	}

	re.leaf[0].Data = line.event.Bytes()
	p.pace(re.leaf[:])
	b := &re.burst
	// Resume lets the stream skip the number of an event that is not sent again.
	b.Header, b.Leaves, b.Resume = p.header(pla.KindEvents, line.Type, f), re.leaf[:], true
	_, stop := p.publish(b, p.client.Events)
	if stop == nil && len(p.ack.Refused) > 0 {
		re.latest = decision{refused: p.ack.Refused[0].Refusal.Reason}
	}
	return stop
}

func (p *publisher) connect() *wire.Refusal {
	if p.peer != nil {
		return nil
	}
	now := p.now()
	r := p.dial(now, p.addr, false)
	if r == nil {
		r = p.peer.Identify(now, p.cred, identity.ID{}, p.firstSeen)
	}
	if r == nil {
		subject := p.peer.Subject()
		if !p.located {
			subject.Addr = netip.Addr{}
		}
		r = p.peer.CheckListing(now, p.replay.listing(subject), false)
	}
	if r != nil {
		p.close()
		return r
	}
	p.grant(p.peer.Credit(now))
	for _, f := range p.flows {
		f.advertiseDue = time.Time{}
	}
	return nil
}

// pace keeps to the credential's allowance too, whatever credit the gate offers.
func (p *publisher) pace(leaves []pla.Leaf) {
	own, size := ratelimit.Budget{&p.allowance}, len(leaves[0].Data)
	wait, _ := own.Wait(p.now(), 1, size)
	due := p.now().Add(wait)
	p.await(due, leaves)
	if !p.now().Before(due) {
		own.Charge(p.now(), 1, size)
	}
}

// header numbers a packet by its line, so that numbers rise in every stream.
func (p *publisher) header(kind pla.Kind, eventType string, f *flow) pla.Header {
	return pla.Header{
		Kind: kind, Signer: [32]byte(p.cred.Key()), Credential: p.cred.Hash(), Type: eventType, Stream: f.id,
		First: uint64(p.client.Events), Count: 1, Time: p.now(), Expiry: p.now().Add(2 * advertiseEvery),
	}
}
