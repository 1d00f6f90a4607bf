package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	voi "github.com/oasisprotocol/curve25519-voi/primitives/ed25519"
	"golang.org/x/sync/errgroup"

	"github.com/weir-relay/weir/cmd/weir/load"
	"github.com/weir-relay/weir/event"
)

// request has one asker wait for each reply of one replier, which sends the event back.
func (b *bench) request() ([]row, error) {
	sides, err := b.alternate(b.rounds, b.against("weir", b.askWeir), b.against("nats", b.askNATS))
	if err != nil {
		return nil, err
	}
	weir, peer := sides[0], sides[1]
	return []row{lowerIsBetter("request", "µs", weir[0], peer[0]), lowerIsBetter("request-p99", "µs", weir[1], peer[1])}, nil
}

// roundTrips returns the median and the 99th percentile, in microseconds, of asking for the length of a run.
func (b *bench) roundTrips(ask func(event.Event) ([]byte, error)) ([]float64, error) {
	events, err := load.Events(0, eventSize)
	if err != nil {
		return nil, err
	}
	var took []float64
	for start := time.Now(); len(took) == 0 || time.Since(start) < b.duration; {
		e, sent := events[len(took)%len(events)], time.Now()
		reply, err := ask(e)
		took = append(took, float64(time.Since(sent))/float64(time.Microsecond))
		if err != nil {
			return nil, err
		}
		if !slices.Equal(reply, e.Bytes()) {
			return nil, errors.New("a request got the reply to another")
		}
	}
	slices.Sort(took)
	return []float64{took[len(took)/2], took[len(took)*99/100]}, nil
}

func (b *bench) askWeir(s *server) ([]float64, error) {
	ctx, cancel := context.WithTimeout(b.ctx, b.duration+20*time.Second)
	defer cancel()
	asker, err := b.org.dialType(ctx, s, eventType)
	if err != nil {
		return nil, err
	}
	defer asker.Close()
	replier, err := b.org.dialType(ctx, s, eventType)
	if err != nil {
		return nil, err
	}
	defer replier.Close()
	sub, err := replier.Subscribe(ctx, eventType, load.Filter)
	if err != nil {
		return nil, err
	}
	replying, ctx := errgroup.WithContext(ctx)
	replying.Go(func() error {
		for m, err := range sub.All(ctx) {
			if err == nil {
				err = replier.Reply(ctx, m, m.Event)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	figures, err := b.roundTrips(func(e event.Event) ([]byte, error) {
		m, err := asker.Request(ctx, eventType, e)
		return m.Event.Bytes(), err
	})
	return figures, errors.Join(err, sub.Close(), replying.Wait())
}

// A natsParty signs what it sends, and others verify that with its expanded key.
type natsParty struct {
	conn   *nats.Conn
	key    voi.PrivateKey
	public *voi.ExpandedPublicKey
}

func newNATSParty(bus *natsBus) (p natsParty, err error) {
	var public voi.PublicKey
	if public, p.key, err = voi.GenerateKey(nil); err != nil {
		return p, err
	}
	if p.public, err = voi.NewExpandedPublicKey(public); err != nil {
		return p, err
	}
	if p.conn, err = bus.connect(); err == nil {
		bus.conns = append(bus.conns, p.conn)
	}
	return p, err
}

func (p natsParty) sign(data []byte) []byte { return slices.Concat(data, voi.Sign(p.key, data)) }

// open returns what p has signed, or nil.
func (p natsParty) open(message []byte) []byte {
	end := len(message) - voi.SignatureSize
	if end < 0 || !voi.VerifyExpanded(p.public, message[:end], message[end:]) {
		return nil
	}
	return message[:end]
}

func (b *bench) askNATS(s *server) ([]float64, error) {
	bus := &natsBus{address: s.address, dir: b.org.Dir}
	defer bus.Close()
	asker, err := newNATSParty(bus)
	if err != nil {
		return nil, err
	}
	replier, err := newNATSParty(bus)
	if err != nil {
		return nil, err
	}
	_, err = replier.conn.Subscribe("r", func(m *nats.Msg) {
		_ = m.Respond(replier.sign(asker.open(m.Data))) // the asker times out
	})
	if err = errors.Join(err, replier.conn.Flush()); err != nil {
		return nil, err
	}
	return b.roundTrips(func(e event.Event) ([]byte, error) {
		m, err := asker.conn.Request("r", asker.sign(e.Bytes()), 10*time.Second)
		if err != nil {
			return nil, err
		}
		return replier.open(m.Data), nil
	})
}
