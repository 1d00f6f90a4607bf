package demo

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

const (
	listedDomain = "mx.spam.example"
	floodRate    = 20 // events a second, in the flooder's credential
	floodBurst   = 100
	floodPackets = 30
	// repeats is how often an attack is tried that costs its connection each time.
	repeats = 5
)

// An attack is one way to abuse a relay, by a party with a valid credential.
type attack struct {
	name   string
	tried  string      // a format for the number of tries
	reason wire.Reason // with which it must be stopped
	terms  admin.Terms
	burns  bool // it earns a verdict, so it comes back under a new identity
	run    func(*attempt, context.Context) error
}

var parcelsOnly = []string{Type}

var attacks = []attack{
	{
		name: "forger", tried: "%d events altered after signing", reason: wire.BadSignature,
		terms: admin.Terms{Publish: parcelsOnly}, run: (*attempt).forge,
	}, {
		name: "replayer", tried: "%d overheard events sent again", reason: wire.Replay,
		terms: admin.Terms{Publish: parcelsOnly, Subscribe: parcelsOnly, Wide: true}, run: (*attempt).replay,
	}, {
		name: "flooder", tried: "%d events at once", reason: wire.Rate, burns: true,
		terms: admin.Terms{Publish: parcelsOnly, Rate: floodRate, Burst: floodBurst}, run: (*attempt).flood,
	}, {
		name: "sweeper", tried: "%d events on a lat/lon grid", reason: wire.Sweep, burns: true,
		terms: admin.Terms{Publish: parcelsOnly}, run: (*attempt).sweep,
	}, {
		name: "listed-host", tried: "%d events from " + listedDomain, reason: wire.Listed,
		terms: admin.Terms{Publish: parcelsOnly, Domain: listedDomain}, run: (*attempt).intrude,
	}, {
		name: "black-hole", tried: "%d filters for the whole feed", reason: wire.BlackHole,
		terms: admin.Terms{Subscribe: parcelsOnly}, run: (*attempt).swallow,
	},
}

// An attempt is one run of an attack. It counts events, or for the black hole filters.
type attempt struct {
	at     Node
	id     *identity.Identity
	random *rand.Rand

	tries, through int64
	allowed        int64 // the most that may get through
}

// connect takes a refusal for an outcome and not an error: the relay's records will tell of it.
func (a *attempt) connect(ctx context.Context, use func(*raw) error) error {
	err := connect(ctx, a.at, a.id, use)
	if _, refused := errors.AsType[*wire.Refusal](err); refused {
		return nil
	}
	return err
}

// send posts events on a new connection, in the way that post does.
func (a *attempt) send(ctx context.Context, count int, post func(*raw) (int64, error)) error {
	a.tries += int64(count)
	return a.connect(ctx, func(r *raw) error {
		if err := r.claim(pla.KindAdvertisement, ""); err != nil {
			return err
		}
		admitted, err := post(r)
		a.through += admitted
		return err
	})
}

func (a *attempt) forge(ctx context.Context) (err error) {
	for i := 0; i < repeats && err == nil; i++ {
		events := parcels(a.random, 10)
		town := []byte(events[0].Get("town").Text())
		err = a.send(ctx, len(events), func(r *raw) (int64, error) {
			packet, err := r.sign(r.header(pla.KindEvents), events)
			if err != nil {
				return 0, err
			}
			copy(packet[bytes.LastIndex(packet, town):], "Oslo")
			return r.post(packet, 0)
		})
	}
	return err
}

// replay needs honest traffic to listen to.
func (a *attempt) replay(ctx context.Context) error {
	return connect(ctx, a.at, a.id, func(ear *raw) error {
		if err := ear.claim(pla.KindSubscription, ""); err != nil {
			return err
		}
		for range repeats {
			packet, h, err := ear.overhear()
			if err == nil {
				err = a.send(ctx, h.Count, func(r *raw) (int64, error) { return r.post(packet, h.First) })
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (a *attempt) flood(ctx context.Context) error {
	began := time.Now()
	defer func() { a.allowed = floodBurst + int64(floodRate*time.Since(began).Seconds()) }()
	return a.send(ctx, floodPackets*floodBurst, func(r *raw) (through int64, _ error) {
		for h := r.header(pla.KindEvents); h.First < floodPackets*floodBurst; h.First += floodBurst {
			admitted, err := r.publish(h, parcels(a.random, floodBurst))
			if through += admitted; err != nil {
				return through, err
			}
		}
		return through, nil
	})
}

func (a *attempt) sweep(ctx context.Context) error {
	events := grid(a.random)
	a.allowed = int64(len(events) / 5) // floodwatch needs a few events to judge by
	return a.send(ctx, len(events), func(r *raw) (int64, error) { return r.publish(r.header(pla.KindEvents), events) })
}

func (a *attempt) intrude(ctx context.Context) error {
	events := parcels(a.random, 10)
	return a.send(ctx, len(events), func(r *raw) (int64, error) { return r.publish(r.header(pla.KindEvents), events) })
}

// swallow asks for everything: openly, by logic, and by a bound that all parcels are within.
func (a *attempt) swallow(ctx context.Context) error {
	for _, text := range []string{"", "kilos >= 1 OR kilos < 1", "km > 10"} {
		a.tries++
		err := a.connect(ctx, func(r *raw) error {
			err := r.claim(pla.KindSubscription, text)
			if err == nil {
				a.through++
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
