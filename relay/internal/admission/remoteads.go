package admission

import (
	"strings"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
)

// A RemoteAd is an advertisement that came through another relay, and has been admitted.
type RemoteAd struct {
	claim     Claim
	origin    *origin
	from      *Neighbour
	publisher *filter.Signer
}

// AdmitAd judges an advertisement from the neighbour, whose signature has been verified.
// publisher is nil if its credential is not trusted. renews says that it replaces one
// that the caller holds and will release. The RemoteAd is nil if it is ignored or rejected.
// Which side it may come from is for the caller to say.
func (n *Neighbour) AdmitAd(now time.Time, ad *wire.Notice, publisher *identity.Credential, renews bool) (_ *RemoteAd, ignored, reject *wire.Refusal) {
	//nolint:unparam // so that it can be returned
	ignore := func(r *wire.Refusal) (_ *RemoteAd, ignored, reject *wire.Refusal) {
		n.Ignore(r, ad.Type, 0)
		return nil, r, nil
	}
	if len(ad.Body) == 0 || ad.Body[0] != wire.OpSet {
		return nil, nil, n.Reject(wire.Refuse(wire.Malformed, "it forwarded an advertisement that sets nothing"))
	}
	switch {
	case publisher == nil:
		return ignore(errUnknownPublisher)
	case !now.Before(ExpiryOf(&ad.Header)) || ad.Time.After(now.Add(pla.TransitTolerance)):
		return ignore(wire.Refuse(wire.Stale, "an advertisement of %q has expired, or is dated ahead; check the clocks", publisher.Name()))
	}
	o, r := n.gate.lockOrigin(now, publisher, ad.Time)
	if r != nil {
		return ignore(r)
	}
	defer o.mu.Unlock()
	admitted := &RemoteAd{origin: o, from: n, publisher: publisher.Signer()}
	admitted.claim = Claim{Type: ad.Type, Kind: ad.Kind, text: strings.TrimSpace(string(ad.Body[1:])), remote: admitted}
	c := &admitted.claim
	if o.ads.count >= n.gate.Policy().Subscribers.MaxFilters && !renews || o.ads.text+len(c.text) > maxFilterText {
		return ignore(wire.Refuse(wire.TooLarge, "%q has more advertisements than subscribers.max_filters allows here", publisher.Name()))
	}
	scope, granted := publisher.PublishScope(c.Type)
	c.Scope, c.exempt = scope, granted && scope.Exempt()
	if !granted {
		if r := n.ungranted(publisher, c.Type, 0); r != nil {
			return nil, nil, n.Reject(r)
		}
		return nil, NotCarried(c.Type), nil
	}
	if r := c.readFilter(); r != nil || !c.readAdvertised(publisher) {
		return nil, nil, n.Reject(wire.Refuse(wire.NotGranted, "it forwarded an advertisement that cannot be read, or leaves the grant of %q", publisher.Name()))
	}
	if r := c.checkEveryType(); n.judge(n.gate.Policy().BlackHole.Mode, r, c.Type, 0) {
		return nil, r, nil
	}
	mode, r := o.ads.add(n.gate, c)
	if r != nil && admitted.judge(mode, r) {
		o.ads.remove(c)
		return nil, r, nil
	}
	n.gate.notePublisher(now, publisher, c.Type)
	return admitted, nil, nil
}

func (a *RemoteAd) judge(mode policies.Mode, r *wire.Refusal) bool {
	return a.from.judge(mode, wire.Refuse(r.Reason, "of %q, %s", a.publisher.Name, r.Message), a.claim.Type, 0)
}

// Cut reports whether a review has found the advertisement, which may be nil, to be a black hole.
func (a *RemoteAd) Cut() bool { return a != nil && a.claim.Cut() }

// Filter returns the advertisement's own filter, or nil if it has none.
func (a *RemoteAd) Filter() *filter.Filter { return a.claim.Filter }

// Release ends an advertisement, which may be nil.
func (a *RemoteAd) Release() {
	if a == nil {
		return
	}
	a.origin.mu.Lock()
	defer a.origin.mu.Unlock()
	if !a.Cut() {
		a.origin.ads.remove(&a.claim)
	}
}

// EffectiveFilter returns what an advertisement can draw subscriptions for: its filter, or else its
// publisher's grant. A grant that is too large to spell as one filter counts for more. It is [identity.Portable], as they are.
func EffectiveFilter(publisher *identity.Credential, eventType string, advertised *filter.Filter) (reach *filter.Filter) {
	if advertised != nil {
		return identity.Portable(advertised)
	}
	var steps []string
	for _, step := range publisher.Steps() {
		if text := grantText(step.Publish, eventType); text != "" {
			if f, err := filter.Parse(strings.Join(append(steps, text), " AND ")); err == nil {
				reach, steps = f, append(steps, text)
			}
		}
	}
	return identity.Portable(reach)
}

// grantText returns "" if one of the grants that bear on a type has no filter.
func grantText(grants []identity.Grant, eventType string) string {
	var union []string
	for _, g := range grants {
		switch {
		case !event.Related(g.Type, eventType):
		case g.Filter.String() == "":
			return ""
		default:
			union = append(union, "("+g.Filter.String()+")")
		}
	}
	return "(" + strings.Join(union, " OR ") + ")"
}
