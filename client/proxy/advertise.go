package proxy

import (
	"context"
	"errors"
	"strings"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
)

// Advertisements are the filters that a proxy promises of its events, by type. Those under
// [event.AnyType] are for each type that has none of its own.
type Advertisements map[string][]string

// ParseAdvertisements reads texts of the form "TYPE: FILTER" or "FILTER".
func ParseAdvertisements(texts []string) (Advertisements, error) {
	ads := Advertisements{}
	for _, text := range texts {
		eventType, clause, typed := strings.Cut(text, ":")
		eventType = strings.TrimSpace(eventType)
		if !typed || eventType != event.AnyType && event.CheckType(eventType) != nil {
			eventType, clause = event.AnyType, text
		}
		if strings.TrimSpace(clause) == "" {
			return nil, errors.New("there is no filter; give 'TYPE: FILTER', or a FILTER for every type")
		}
		if _, err := filter.Parse(clause); err != nil {
			return nil, err
		}
		ads[eventType] = append(ads[eventType], "("+clause+")")
	}
	return ads, nil
}

// of returns what to advertise for events of a type. The filter is empty if the grant is to be.
func (ads Advertisements) of(eventType string) (advertised, filterText string) {
	advertised, filters := eventType, ads[event.AnyType]
	for name := range event.Lineage(eventType) {
		if ads[name] != nil {
			advertised, filters = name, ads[name]
		}
	}
	return advertised, strings.Join(filters, " OR ")
}

// advertise makes a type's advertisement before its first event. One that was refused or cut is
// tried again, since the traffic or the policy may have changed.
func (u *upstream) advertise(ctx context.Context, c *client.Client, eventType string) error {
	name, filterText := u.ads.of(eventType)
	if filterText == "" {
		return nil
	}
	if on, _ := u.advertised.Load(name); on == c {
		return nil
	}
	select {
	case u.advertising <- struct{}{}:
		defer func() { <-u.advertising }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if on, _ := u.advertised.Load(name); on == c {
		return nil
	}
	err := c.Advertise(ctx, name, filterText)
	if err == nil {
		u.advertised.Store(name, c)
	}
	return err
}

// noteRefusal takes in why an event of a type has failed.
func (u *upstream) noteRefusal(eventType string, err error) {
	if errors.Is(err, client.ErrBlackHole) {
		name, _ := u.ads.of(eventType)
		u.advertised.Delete(name)
	}
}
