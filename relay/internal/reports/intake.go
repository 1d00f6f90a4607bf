package reports

import (
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/time/rate"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/lru"
	"github.com/weir-relay/weir/internal/proof"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/mesh"
)

const (
	// A report costs a write to the store, or part of a link's budget. So one sponsor may make
	// only so many a second, and a report counts once more for each bytesPerReport of its proof.
	reportRate, reportBurst = 20, 200
	bytesPerReport          = 16 << 10
	rememberedRates         = 4096

	maxSample = 1 << 10
)

// Lists refuse whoever is banned.
type Lists interface {
	Refuse(*identity.Credential) *wire.Refusal
}

// IntakeSetup is what an Intake works with.
type IntakeSetup struct {
	Table     *Table
	Authority *authority.Authority
	Lists     Lists
	Mesh      Mesh
	Log       *slog.Logger
}

// An Intake takes reports from this relay's clients and from other relays. It is safe for concurrent use.
type Intake struct {
	setup     IntakeSetup
	rates     lru.Shared[string, *rate.Limiter] // by sponsor
	arrivals  chan *mesh.Datagram
	exchanges mesh.Exchanges
	stopped   chan struct{}
}

// NewIntake returns an Intake that is ready to [Intake.Run].
func NewIntake(setup IntakeSetup) *Intake {
	rates := lru.NewShared[string, *rate.Limiter](rememberedRates)
	return &Intake{setup: setup, rates: rates, arrivals: make(chan *mesh.Datagram, maxArrivals), stopped: make(chan struct{})}
}

// A report is an event whose proof has verified, with who says that it is spam.
type report struct {
	pla.Header
	event               event.Event
	publisher, reporter *identity.Credential
}

// Report answers [admin.SpamReport]. The answer is the same whatever others have reported.
func (in *Intake) Report(c admin.Caller, complaint admin.SpamComplaint) ([]admin.None, *wire.Refusal) {
	r, refusal := in.check(c.Now, c.Credential, complaint.Proof)
	switch {
	case refusal != nil:
		return nil, refusal
	case in.isIngress(r):
		return nil, in.count(c.Now, r)
	default:
		return nil, in.forward(c, r)
	}
}

// check makes the checks that both the reporter's relay and the publisher's make.
func (in *Intake) check(now time.Time, reporter *identity.Credential, text string) (*report, *wire.Refusal) {
	if refusal := in.charge(now, reporter, len(text)); refusal != nil {
		return nil, refusal
	}
	chain, raw, refusal := proof.Split(text)
	if refusal != nil {
		return nil, refusal
	}
	publisher := in.setup.Authority.Verify(strings.Clone(chain)) // which is kept, unlike the event
	if publisher == nil {
		return nil, wire.Refuse(wire.Untrusted, "the publisher's credential is damaged, or under a root that the relay does not trust; report where you received the event")
	}
	if in.setup.Authority.Trust().Revoked(publisher) {
		return nil, wire.Refuse(wire.Revoked, "%q is revoked, so there is no need to report it", publisher.Name())
	}
	key, _ := pla.NewPublicKey(publisher.Key()) // a credential's key is a sound one
	var packet pla.Packet
	e, refusal := proof.Open(&packet, raw, publisher, key)
	if refusal != nil {
		return nil, refusal
	}
	if scope, _ := reporter.SubscribeScope(packet.Type); !scope.Allows(e, publisher.Signer()) {
		return nil, wire.Refuse(wire.NotGranted, "%q may not subscribe to this event of %s; report it from the home that received it", reporter.Name(), packet.Type)
	}
	return &report{packet.Header, e, publisher, reporter}, nil
}

func (in *Intake) charge(now time.Time, reporter *identity.Credential, size int) *wire.Refusal {
	limiter := rate.NewLimiter(reportRate, reportBurst)
	if known, ok, _ := in.rates.PeekOrAdd(reporter.Sponsor(), limiter); ok {
		limiter = known
	}
	if cost := 1 + size/bytesPerReport; !limiter.AllowN(now, cost) {
		return wire.Defer(wire.Rate, time.Duration(cost)*time.Second/reportRate, "a relay takes %d reports a second of one sponsor; try again shortly", reportRate)
	}
	return nil
}

// isIngress also knows this relay by the keys that it has had before.
func (in *Intake) isIngress(r *report) bool {
	return slices.Contains(in.setup.Authority.Lineage(in.setup.Mesh.ID()), r.Ingress)
}

// count takes a report about an event that was published here.
func (in *Intake) count(now time.Time, r *report) *wire.Refusal {
	table := in.setup.Table
	switch life := table.setup.Policy.Load().Floodwatch.HoldFor; {
	case r.reporter.ID() == r.publisher.ID():
		return wire.Refuse(wire.Invalid, "%q published this event itself; report from a subscriber's home", r.reporter.Name())
	case now.Sub(r.Time) > time.Duration(life):
		return wire.Refuse(wire.Stale, "the event is older than the %v for which the publisher's relay takes reports; report a later one", life)
	}
	v := &vote{
		By: r.reporter.Sponsor(), Time: now.UTC(),
		Name: r.publisher.Name(), Stranger: r.publisher.Stranger(), Sponsor: r.publisher.Sponsor(), Type: r.Type,
	}
	v.Publisher, v.Former = in.setup.Authority.Latest(r.publisher.ID())
	if sample := jsontext.Value(r.event.AppendJSON(nil)); len(sample) <= maxSample && sample.IsValid() {
		v.Sample = sample
	}
	first, err := table.cast(v)
	if first {
		in.setup.Log.Info("reported as spam", "name", v.Name, "id", v.Publisher, "type", v.Type, "by", r.reporter.Name(), "by_id", r.reporter.ID())
	}
	return table.setup.Records.Refusal(err)
}
