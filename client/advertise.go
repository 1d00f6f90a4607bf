package client

import (
	"context"
	"slices"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/pla"
)

// Advertise tells the relay that this client's events of a type, and of those below
// it, will match filterText; the relay refuses any that match no advertisement. It
// lasts as long as the client. Without one, publishing a type advertises all that
// the credential grants of it, which a strict relay may find too broad.
func (c *Client) Advertise(ctx context.Context, eventType, filterText string) error {
	f, err := checkClaim(eventType, filterText)
	if err != nil {
		return err
	}
	ad := &claim{kind: pla.KindAdvertisement, eventType: eventType, text: f.String()}
	return c.claims.open(ctx, ad, c.interrupted)
}

func checkClaim(eventType, filterText string) (*filter.Filter, error) {
	if eventType != event.AnyType {
		if err := event.CheckType(eventType); err != nil {
			return nil, err
		}
	}
	return filter.Parse(filterText)
}

// advertised reports whether events of a type may be sent now, and asks for what is
// missing. An error is why they never can be.
func (cs *claims) advertised(now time.Time, eventType string) (ready bool, err error) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	live, ready := false, true
	consider := func(name string) {
		for _, ad := range cs.ads[name] {
			switch {
			case ad.implied && name != eventType: // it need not cover a subtype's own grant
			case ad.err != nil:
				err = ad.err
			default:
				live, ready = true, cs.renew(now, ad) && ready
			}
		}
	}
	consider(event.AnyType)
	for name := range event.Lineage(eventType) {
		consider(name)
	}
	switch {
	case live:
		return ready, nil
	case err != nil:
		cs.forgetImplied(eventType) // so that later events try afresh
		return false, err
	default:
		cs.add(&claim{kind: pla.KindAdvertisement, eventType: eventType, implied: true})
		return false, nil
	}
}

// renew reports whether the relay will still hold ad when a packet sent now arrives.
func (cs *claims) renew(now time.Time, ad *claim) bool {
	age := now.Round(0).Sub(ad.held) // by the wall clock, which runs on while a machine sleeps
	if age > advertisementLife/2 {
		cs.ask(ad)
	}
	return age < advertisementLife-2*pla.IngressTolerance
}

// dropImplied withdraws the implied advertisements of a type and those below it.
func (cs *claims) dropImplied(parent string) {
	for name := range cs.ads {
		if event.Includes(parent, name) {
			cs.forgetImplied(name)
		}
	}
}

// retire withdraws the implied advertisement of a type that is no longer published.
func (cs *claims) retire(eventType string) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.forgetImplied(eventType)
}

func (cs *claims) forgetImplied(eventType string) {
	if i := slices.IndexFunc(cs.ads[eventType], func(ad *claim) bool { return ad.implied }); i >= 0 {
		ad := cs.ads[eventType][i]
		cs.withdraw(ad, ErrClosed)
		cs.forgetAd(ad)
	}
}

func (cs *claims) forgetAd(ad *claim) {
	rest := slices.DeleteFunc(cs.ads[ad.eventType], func(other *claim) bool { return other == ad })
	cs.ads[ad.eventType] = rest
	if len(rest) == 0 {
		delete(cs.ads, ad.eventType)
	}
}
