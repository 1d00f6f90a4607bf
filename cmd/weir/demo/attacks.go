package demo

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/rawclient"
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
	copies  = 50
)

// An attack is one way to abuse a relay, by a party with a valid credential.
type attack struct {
	name  string
	tried string // a format for the number of tries
	// It must be refused for the reason, or else held with the mark.
	reason      wire.Reason
	mark        wire.Mark
	terms       admin.Terms
	invite      string // a shared one, which makes it a stranger
	newIdentity bool   // it earns a verdict or a case, so it comes back under a new identity
	run         func(*attempt, context.Context) error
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
		name: "flooder", tried: "%d events at once", reason: wire.Rate, newIdentity: true,
		terms: admin.Terms{Publish: parcelsOnly, Rate: floodRate, Burst: floodBurst}, run: (*attempt).flood,
	}, {
		name: "sweeper", tried: "%d events on a lat/lon grid", mark: wire.MarkSweep, newIdentity: true,
		terms: admin.Terms{Publish: parcelsOnly}, invite: "guests", run: (*attempt).sweep,
	}, {
		name: "copy-spammer", tried: "%d copied events with an advert", mark: wire.MarkRepeatedText, newIdentity: true,
		terms: admin.Terms{Publish: parcelsOnly, Subscribe: parcelsOnly, Wide: true}, invite: "traders", run: (*attempt).copyWithAdvert,
	}, {
		name: "listed-host", tried: "%d events from " + listedDomain, reason: wire.Listed,
		terms: admin.Terms{Publish: parcelsOnly, Domain: listedDomain}, run: (*attempt).publishWhileListed,
	}, {
		name: "black-hole", tried: "%d filters for the whole feed", reason: wire.BlackHole,
		terms: admin.Terms{Subscribe: parcelsOnly}, run: (*attempt).subscribeToAll,
	},
}

// An attempt is one run of an attack. It counts events, or for the black hole filters.
type attempt struct {
	at     Node
	id     *identity.Identity
	random *rand.Rand

	tries, through, held int64
	allowed              int64 // the most that may get through
}

// connect takes a refusal for an outcome and not an error: the relay's records will tell of it.
func (a *attempt) connect(ctx context.Context, use func(*rawclient.Conn) error) error {
	err := connectRaw(ctx, a.at, a.id, use)
	if _, refused := errors.AsType[*wire.Refusal](err); refused {
		return nil
	}
	return err
}

// send advertises on a new connection, on which publish then tries count events.
func (a *attempt) send(ctx context.Context, count int, publish func(*rawclient.Conn) error) error {
	a.tries += int64(count)
	return a.connect(ctx, func(conn *rawclient.Conn) error {
		if err := register(conn, pla.KindAdvertisement, ""); err != nil {
			return err
		}
		return publish(conn)
	})
}

// post sends a packet whose first event has the number first, and counts the admitted events as held or through.
func (a *attempt) post(conn *rawclient.Conn, packet []byte, first uint64) error {
	if _, err := conn.Write(wire.AppendFrame(nil, wire.KindPublish, []byte{wire.FlagResume}, packet)); err != nil {
		return err
	}
	ack, err := conn.ReadAck()
	if err != nil {
		return err
	}
	a.through += int64(ack.Next - first)
	for _, refused := range ack.Refused {
		a.through -= int64(refused.Count)
	}
	for _, held := range ack.Held {
		a.through -= int64(held.Count)
		a.held += int64(held.Count)
	}
	return nil
}

// publish sends events in one well-formed packet, on a new connection.
func (a *attempt) publish(ctx context.Context, events []event.Event) error {
	return a.send(ctx, len(events), func(conn *rawclient.Conn) error {
		return a.post(conn, rawclient.Sign(a.id.Key, conn.Header(Type), events...), 0)
	})
}

func (a *attempt) forge(ctx context.Context) (err error) {
	for i := 0; i < repeats && err == nil; i++ {
		events := parcels(a.random, 10)
		town := []byte(events[0].Get("town").Text())
		err = a.send(ctx, len(events), func(conn *rawclient.Conn) error {
			packet := rawclient.Sign(a.id.Key, conn.Header(Type), events...)
			copy(packet[bytes.LastIndex(packet, town):], "Oslo")
			return a.post(conn, packet, 0)
		})
	}
	return err
}

// replay needs honest traffic to listen to.
func (a *attempt) replay(ctx context.Context) error {
	return connectRaw(ctx, a.at, a.id, func(subscriber *rawclient.Conn) error {
		if err := register(subscriber, pla.KindSubscription, ""); err != nil {
			return err
		}
		for range repeats {
			packet, p, err := nextPacket(subscriber)
			if err == nil {
				err = a.send(ctx, p.Count, func(conn *rawclient.Conn) error { return a.post(conn, packet, p.First) })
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
	return a.send(ctx, floodPackets*floodBurst, func(conn *rawclient.Conn) (err error) {
		for h := conn.Header(Type); h.First < floodPackets*floodBurst && err == nil; h.First += floodBurst {
			err = a.post(conn, rawclient.Sign(a.id.Key, h, parcels(a.random, floodBurst)...), h.First)
		}
		return err
	})
}

func (a *attempt) sweep(ctx context.Context) error {
	events := grid(a.random)
	a.allowed = int64(len(events) / 5) // floodwatch needs a few events to judge by
	return a.publish(ctx, events)
}

// copyWithAdvert sends values that nothing tells from honest ones, since it has overheard them.
func (a *attempt) copyWithAdvert(ctx context.Context) error {
	var events []event.Event
	err := connectRaw(ctx, a.at, a.id, func(subscriber *rawclient.Conn) error {
		if err := register(subscriber, pla.KindSubscription, ""); err != nil {
			return err
		}
		for len(events) < copies {
			_, p, err := nextPacket(subscriber)
			if err != nil {
				return err
			}
			for _, leaf := range p.Leaves {
				e, err := event.Decode(leaf.Data)
				if err != nil {
					return err
				}
				events = append(events, withAdvert(e))
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	a.allowed = copies / 10 // a text is repeated only once it has gone to a few places
	return a.publish(ctx, events[:copies])
}

func (a *attempt) publishWhileListed(ctx context.Context) error {
	return a.publish(ctx, parcels(a.random, 10))
}

// subscribeToAll asks for everything: openly, by logic, and by a bound that all parcels are within.
func (a *attempt) subscribeToAll(ctx context.Context) error {
	for _, text := range []string{"", "kilos >= 1 OR kilos < 1", "km > 10"} {
		a.tries++
		err := a.connect(ctx, func(conn *rawclient.Conn) error {
			err := register(conn, pla.KindSubscription, text)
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
