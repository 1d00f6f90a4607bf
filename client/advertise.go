package client

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/pla"
)

// Advertise tells the relay that this client's events of a type, and of those below
// it, will match filterText; the relay refuses any that match no advertisement. It
// lasts as long as the client. Without one, publishing a type advertises all that
// the credential grants of it, which a strict relay may find too broad.
func (c *Client) Advertise(ctx context.Context, eventType, filterText string) error {
	f, err := parseSelection(eventType, filterText)
	if err != nil {
		return err
	}
	ad := &registration{kind: pla.KindAdvertisement, eventType: eventType, text: f.String()}
	return c.registrations.open(ctx, ad, c.interrupted)
}

func parseSelection(eventType, filterText string) (*filter.Filter, error) {
	if eventType != event.AnyType {
		if err := event.CheckType(eventType); err != nil {
			return nil, err
		}
	}
	return filter.Parse(filterText)
}

// errUngranted says that there is nothing to advertise. The events are sent all the same, so that
// the relay's operator sees how many there were.
var errUngranted = errors.New("the credential has no publish grant for the type")

// advertised reports whether events of a type may be sent now, and asks for what is
// missing. An error is why they never can be.
func (rs *registrations) advertised(now time.Time, cred *identity.Credential, eventType string) (ready bool, err error) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	live, ready := false, true
	consider := func(name string) {
		for _, ad := range rs.ads[name] {
			switch {
			case ad.implied && name != eventType: // it need not cover a subtype's own grant
			case ad.err != nil:
				err = ad.err
			default:
				live, ready = true, rs.renew(now, ad) && ready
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
		rs.forgetImplied(eventType) // so that later events try afresh
		return false, err
	}
	if _, granted := cred.PublishScope(eventType); !granted {
		return false, errUngranted
	}
	rs.add(&registration{kind: pla.KindAdvertisement, eventType: eventType, implied: true})
	return false, nil
}

// renew reports whether the relay will still hold ad when a packet sent now arrives.
func (rs *registrations) renew(now time.Time, ad *registration) bool {
	age := now.Round(0).Sub(ad.held) // by the wall clock, which runs on while a machine sleeps
	if age > advertisementLife/2 {
		rs.ask(ad)
	}
	return age < advertisementLife-2*pla.IngressTolerance
}

// signAdsAgain follows a renewal. Other relays drop an advertisement once the issuer or the root that it was signed under has ended.
func (rs *registrations) signAdsAgain(now time.Time) {
	for _, ads := range rs.ads {
		for _, ad := range ads {
			unanswered := ad.pending && !slices.Contains(rs.queue, ad)
			if ad.err == nil && (unanswered || now.Round(0).Sub(ad.held) < advertisementLife) {
				ad.pending = ad.pending && !unanswered
				rs.ask(ad)
			}
		}
	}
}

// dropImplied withdraws the implied advertisements of a type and those below it.
func (rs *registrations) dropImplied(parent string) {
	for name := range rs.ads {
		if event.Includes(parent, name) {
			rs.forgetImplied(name)
		}
	}
}

// retire withdraws the implied advertisement of a type that is no longer published.
func (rs *registrations) retire(eventType string) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.forgetImplied(eventType)
}

func (rs *registrations) forgetImplied(eventType string) {
	if i := slices.IndexFunc(rs.ads[eventType], func(ad *registration) bool { return ad.implied }); i >= 0 {
		ad := rs.ads[eventType][i]
		rs.withdraw(ad, ErrClosed)
		rs.forgetAd(ad)
	}
}

func (rs *registrations) forgetAd(ad *registration) {
	rest := slices.DeleteFunc(rs.ads[ad.eventType], func(other *registration) bool { return other == ad })
	rs.ads[ad.eventType] = rest
	if len(rest) == 0 {
		delete(rs.ads, ad.eventType)
	}
}
