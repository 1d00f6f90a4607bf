package main

import (
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/cmd/weir/load"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

// refusal measures the relay's processor time for an event that it refuses, beside
// one that it accepts and forwards to a subscriber. The sender bypasses the client
// package, and sends packets of 256 events or of one.
func (b *bench) refusal() (rows []row, _ error) {
	for _, shape := range []struct {
		suffix          string
		events, packets int
	}{{"", 256, 1000}, {"-lone", 1, 5000}} {
		kinds := []string{"accepted", "rate", "replay", "listed"}
		var trials []trial
		for _, kind := range kinds {
			trials = append(trials, b.against("weir", func(s *server) ([]float64, error) {
				return b.costOf(s, kind, shape.events, shape.packets)
			}))
		}
		costs, err := b.alternate(min(b.rounds, 3), trials...)
		if err != nil {
			return nil, err
		}
		rows = append(rows, row{Case: "accepted" + shape.suffix, Weir: costs[0][0], Unit: "ns/event"})
		for i, kind := range kinds[1:] {
			rows = append(rows, row{Case: "refused-" + kind + shape.suffix, Weir: costs[i+1][0] / costs[0][0], Unit: "of an accepted event"})
		}
	}
	return rows, nil
}

// A rawSender has its frames signed ahead of the measurement.
type rawSender struct {
	id      *identity.Identity
	conn    *tls.Conn
	ingress identity.ID
	signer  *pla.Signer
}

func (b *bench) costOf(s *server, kind string, events, packets int) ([]float64, error) {
	claims := ordinary(false)
	switch kind {
	case "rate":
		claims.Allowance = identity.Allowance{Events: 0.001, Burst: events}
	case "listed":
		claims.Domain = listedDomain
	}
	reader, err := b.site.dial(b.ctx, client.Config{Relay: s.address}, true)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	if _, err := reader.Subscribe(b.ctx, eventType, load.Filter); err != nil {
		return nil, err
	}
	r, err := b.greet(s, claims)
	if err != nil {
		return nil, err
	}
	defer r.conn.Close()
	first, rest, err := r.signStream(kind, events, packets)
	if err != nil {
		return nil, err
	}
	if kind != "listed" {
		// The first packet is admitted: it spends the burst, or is what gets replayed.
		if err := r.exchange(first, 1, func(a wire.Ack) bool { return a.Stop == nil && a.Refused == nil }); err != nil {
			return nil, err
		}
	}
	cpu, err := s.rise("cpu", func() error {
		if kind == "listed" {
			return b.pushWhileListed(s, r.id, rest)
		}
		return r.exchange(rest, packets, func(a wire.Ack) bool {
			return a.Refused == nil && (a.Stop != nil) == (kind == "rate") && (a.Stop == nil || a.Stop.Reason == wire.Rate)
		})
	})
	return []float64{cpu / float64(events*packets)}, err
}

func (b *bench) greet(s *server, claims identity.Claims) (*rawSender, error) {
	id, err := b.site.issue(claims)
	if err != nil {
		return nil, err
	}
	return greetAs(s, id)
}

// greetAs sends a hello, and does not wait to be welcomed.
func greetAs(s *server, id *identity.Identity) (*rawSender, error) {
	config, err := id.TLSConfig()
	if err != nil {
		return nil, err
	}
	r := &rawSender{id: id, signer: pla.NewSigner(id.Key)}
	if r.conn, err = tls.Dial("tcp", s.address, config); err != nil {
		return nil, err
	}
	key, err := identity.PeerKey(r.conn.ConnectionState())
	if err == nil {
		r.ingress = identity.IDOf(key)
		_, err = r.conn.Write(wire.AppendMessage(nil, wire.KindHello, &wire.Hello{Time: time.Now(), Credential: id.Credential.String()}))
	}
	return r, errors.Join(err, r.conn.SetDeadline(time.Now().Add(time.Minute)))
}

// signStream returns an advertisement with a first packet, and the packets to measure.
func (r *rawSender) signStream(kind string, events, packets int) (first, rest []byte, _ error) {
	made, err := load.Events(0, eventSize)
	if err != nil {
		return nil, nil, err
	}
	var leaves [][]byte
	for _, e := range made[:events] {
		leaves = append(leaves, e.Bytes())
	}
	h := pla.Header{
		Kind: pla.KindAdvertisement, Credential: r.id.Credential.Hash(), Ingress: r.ingress, Type: eventType,
		Time: time.Now(), Expiry: time.Now().Add(time.Minute),
	}
	rand.Read(h.Stream[:])
	packet, err := r.signer.Sign(nil, h, [][]byte{{wire.OpSet}})
	first = wire.AppendFrame(nil, wire.KindState, packet)
	h.Kind = pla.KindEvents
	for n := 0; n <= packets && err == nil; n++ {
		// A refused sender tries the same numbers again.
		if n == 0 || kind == "accepted" || kind == "rate" && n == 1 {
			h.First = uint64(n * events)
			packet, err = r.signer.Sign(packet[:0], h, leaves)
		}
		if n == 0 {
			first = wire.AppendFrame(first, wire.KindPublish, []byte{0}, packet)
		} else {
			rest = wire.AppendFrame(rest, wire.KindPublish, []byte{0}, packet)
		}
	}
	return first, rest, err
}

// exchange writes frames while it reads their acks, each of which must be as wanted.
func (r *rawSender) exchange(frames []byte, acks int, wanted func(wire.Ack) bool) (err error) {
	written := make(chan error, 1)
	go func() {
		_, err := r.conn.Write(frames)
		written <- err
	}()
	defer func() { err = errors.Join(err, <-written) }()
	for acks > 0 {
		kind, body, err := wire.ReadFrame(r.conn, wire.MaxBody)
		if err != nil {
			return err
		}
		if kind != wire.KindAck {
			continue
		}
		if ack, err := wire.ParseAck(body); err != nil || !wanted(ack) {
			r.conn.Close()
			return fmt.Errorf("an unexpected ack: %q", body)
		}
		acks--
	}
	return nil
}

// pushWhileListed writes frames without waiting to be welcomed, and connects again
// whenever it is cut off. The handshakes are part of the cost.
func (b *bench) pushWhileListed(s *server, id *identity.Identity, frames []byte) error {
	for len(frames) > 0 && b.ctx.Err() == nil {
		r, err := greetAs(s, id)
		if err != nil {
			return err
		}
		n, _ := r.conn.Write(frames) // failing is the point
		frames = frames[n:]
		_, err = wire.Expect[wire.Hello](r.conn, wire.KindHello)
		if err == nil {
			_, err = wire.Expect[wire.Welcome](r.conn, wire.KindWelcome)
		}
		r.conn.Close()
		if err == nil {
			return errors.New("a listed sender was welcomed")
		}
	}
	return nil
}
