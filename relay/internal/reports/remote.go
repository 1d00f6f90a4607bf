package reports

import (
	"context"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/proof"
	"github.com/weir-relay/weir/internal/textfile"
	"github.com/weir-relay/weir/internal/varint"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/mesh"
)

const (
	// receiptTimeout is how long the publisher's relay has to answer, on each path.
	receiptTimeout = 4 * time.Second
	// These bound the datagrams that wait to be read, and the reports of which only some parts have come.
	maxArrivals, maxUnfinished = 128, 32
	// maxSize has room for the largest call, with its signer's credential.
	maxSize = pla.MaxSize + wire.MaxHello
)

// Mesh is the way to other relays. A cluster's view of the mesh is one.
type Mesh interface {
	ID() identity.ID
	PathTo(to identity.ID, eventType string, avoid []identity.ID) []identity.ID
	Send(now time.Time, d *mesh.Datagram)
}

// A receipt is the answer of the publisher's relay.
type receipt struct {
	Refusal *wire.Refusal `json:"refusal,omitzero"`
}

// forward passes on the very call that the reporter signed, so that the publisher's relay need
// not take this one's word.
func (in *Intake) forward(c admin.Caller, r *report) *wire.Refusal {
	if c.Packet.Credential != c.Credential.Hash() {
		return wire.Defer(wire.Unavailable, 0, "the report names a credential that has since been renewed; send it again")
	}
	ingress := identity.ID(r.Ingress)
	path := in.setup.Mesh.PathTo(ingress, r.Type, nil)
	if path == nil {
		return wire.Defer(wire.Unavailable, time.Second, "only the relay at which the event was published (%.8s) can count a report, and it cannot be reached from here; try again later", ingress)
	}
	body := append(varint.AppendString(nil, c.Credential.String()), c.Packet.Bytes()...)
	answer := in.send(path, r.Type, body)
	if answer == nil && len(path) > 2 {
		if other := in.setup.Mesh.PathTo(ingress, r.Type, path[1:len(path)-1]); other != nil {
			answer = in.send(other, r.Type, body)
		}
	}
	if answer == nil {
		return wire.Defer(wire.Unavailable, time.Second, "the relay at which the event was published (%.8s) did not confirm the report, so it may not count; try again later", ingress)
	}
	return passOn(answer.Refusal)
}

// send returns nil if no receipt comes.
func (in *Intake) send(path []identity.ID, eventType string, body []byte) *receipt {
	subject, answered, end := in.exchanges.Begin(path[len(path)-1])
	defer end()
	whole := mesh.Datagram{Kind: pla.KindReport, Path: path, Type: eventType, Subject: subject, Body: body}
	for part := range whole.Parts() {
		in.setup.Mesh.Send(time.Now(), part)
	}
	var answer receipt
	select {
	case text := <-answered:
		if json.Unmarshal(text, &answer) == nil {
			return &answer
		}
	case <-time.After(receiptTimeout):
	case <-in.stopped:
	}
	return nil
}

// passOn rewords another relay's refusal. That relay cannot choose a reason which this one holds
// against its client.
func passOn(r *wire.Refusal) *wire.Refusal {
	if r == nil {
		return nil
	}
	message := "the publisher's relay did not count the report: " + textfile.Printable(r.Message)
	switch {
	case r.Temporary:
		return wire.Defer(wire.Unavailable, min(r.Retry(), time.Second), "%s", message)
	case r.Reason == wire.Stale, r.Reason == wire.Invalid:
		return wire.Refuse(r.Reason, "%s", message)
	default:
		return wire.Refuse(wire.Untrusted, "%s", message)
	}
}

// Receive takes a datagram from another relay, and ignores it unless it is a report or a receipt. It is quick.
func (in *Intake) Receive(d *mesh.Datagram) {
	switch d.Kind {
	case pla.KindReport:
		select {
		case in.arrivals <- d:
		default: // its sender gets no receipt
		}
	case pla.KindReceipt:
		in.exchanges.Answer(d)
	}
}

// Run answers the reports that other relays pass on, until ctx ends.
func (in *Intake) Run(ctx context.Context) {
	defer close(in.stopped)
	parts := mesh.NewJoiner(maxUnfinished, maxSize)
	for {
		select {
		case <-ctx.Done():
			return
		case d := <-in.arrivals:
			body, whole := parts.Add(d)
			if whole {
				in.answer(d, in.countForwarded(time.Now(), d.Path[0], body))
			}
		}
	}
}

func (in *Intake) answer(d *mesh.Datagram, refusal *wire.Refusal) {
	body, _ := json.Marshal(receipt{refusal}) // a refusal quotes what is not UTF-8
	in.setup.Mesh.Send(time.Now(), d.Reply(pla.KindReceipt, body))
}

var errNoReport = wire.Refuse(wire.Malformed, "this is no report that a subscriber signed; check that both relays run the same version of weir")

func (in *Intake) countForwarded(now time.Time, from identity.ID, body []byte) *wire.Refusal {
	chain, raw, _ := varint.CutString(body)
	reporter := in.setup.Authority.Verify(string(chain))
	if reporter == nil {
		return wire.Refuse(wire.Untrusted, "it does not trust the reporter's root; ask its operator for `weir trust add`")
	}
	var (
		packet    pla.Packet
		call      admin.Call
		complaint admin.SpamComplaint
	)
	key, _ := pla.NewPublicKey(reporter.Key()) // a credential's key is a sound one
	if proof.VerifyPacket(&packet, raw, key) != nil || packet.Kind != pla.KindCall || packet.Credential != reporter.Hash() || packet.Ingress != from {
		return errNoReport
	}
	if json.Unmarshal(packet.Leaves[0].Data, &call) != nil || call.Method != string(admin.SpamReport) || json.Unmarshal(call.Request, &complaint) != nil {
		return errNoReport
	}
	if err := packet.Fresh(now, pla.TransitTolerance); err != nil {
		return wire.Refuse(wire.Stale, "%v", err)
	}
	if reporter.ValidAt(packet.Time) != nil || in.setup.Authority.Trust().Refuse(now, reporter) != nil || in.setup.Lists.Refuse(reporter) != nil {
		return wire.Refuse(wire.Untrusted, "there, %q is expired, revoked or listed; ask its operator", reporter.Name())
	}
	r, refusal := in.check(now, reporter, complaint.Proof)
	switch {
	case refusal != nil:
		return refusal
	case !in.isIngress(r):
		return wire.Refuse(wire.Invalid, "the event was published at another relay")
	default:
		return in.count(now, r)
	}
}
