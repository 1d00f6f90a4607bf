package main

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/cmd/weir/load"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/rawclient"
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

func (b *bench) costOf(s *server, kind string, events, packets int) ([]float64, error) {
	claims := ordinary(false)
	switch kind {
	case "rate":
		claims.Allowance = identity.Allowance{Events: 0.001, Burst: events}
	case "listed":
		claims.Domain = listedDomain
	}
	reader, err := b.org.dial(b.ctx, client.Config{Relay: s.address}, true)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	if _, err := reader.Subscribe(b.ctx, eventType, load.Filter); err != nil {
		return nil, err
	}
	id, err := b.org.IssueClaims(claims)
	if err != nil {
		return nil, err
	}
	conn, err := greet(s, id)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	first, rest, err := signStream(conn, kind, events, packets)
	if err != nil {
		return nil, err
	}
	if kind != "listed" {
		// The first packet is admitted: it spends the burst, or is what gets replayed.
		if err := exchange(conn, first, 1, func(a wire.Ack) bool { return a.Stop == nil && a.Refused == nil }); err != nil {
			return nil, err
		}
	}
	cpu, err := s.rise("cpu", func() error {
		if kind == "listed" {
			return b.pushWhileListed(s, id, rest)
		}
		return exchange(conn, rest, packets, func(a wire.Ack) bool {
			return a.Refused == nil && (a.Stop != nil) == (kind == "rate") && (a.Stop == nil || a.Stop.Reason == wire.Rate)
		})
	})
	return []float64{cpu / float64(events*packets)}, err
}

// greet sends a hello, and does not wait to be welcomed.
func greet(s *server, id *identity.Identity) (*rawclient.Conn, error) {
	socket, err := net.Dial("tcp", s.address)
	if err != nil {
		return nil, err
	}
	conn, err := rawclient.Open(socket, id)
	if err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	hello := rawclient.Hello(id)
	_, err = conn.Write(wire.AppendMessage(nil, wire.KindHello, &hello))
	return conn, errors.Join(err, conn.SetDeadline(time.Now().Add(time.Minute)))
}

// signStream returns an advertisement with a first packet, and the packets to measure,
// all signed ahead of the measurement.
func signStream(conn *rawclient.Conn, kind string, events, packets int) (first, rest []byte, _ error) {
	made, err := load.Events(0, eventSize)
	if err != nil {
		return nil, nil, err
	}
	h := conn.Header(eventType)
	h.Kind = pla.KindAdvertisement
	packet := rawclient.SignLeaves(conn.Identity.Key, h, []byte{wire.OpSet})
	first = wire.AppendFrame(nil, wire.KindState, packet)

	h.Kind = pla.KindEvents
	for n := range packets + 1 {
		// A refused sender tries the same numbers again.
		if n == 0 || kind == "accepted" || kind == "rate" && n == 1 {
			h.First = uint64(n * events)
			packet = rawclient.Sign(conn.Identity.Key, h, made[:events]...)
		}
		if n == 0 {
			first = wire.AppendFrame(first, wire.KindPublish, []byte{0}, packet)
		} else {
			rest = wire.AppendFrame(rest, wire.KindPublish, []byte{0}, packet)
		}
	}
	return first, rest, nil
}

// exchange writes frames while it reads their acks, each of which must be as wanted.
func exchange(conn *rawclient.Conn, frames []byte, acks int, wanted func(wire.Ack) bool) (err error) {
	written := make(chan error, 1)
	go func() {
		_, err := conn.Write(frames)
		written <- err
	}()
	defer func() { err = errors.Join(err, <-written) }()
	conn.SkipOthers = true
	for range acks {
		if ack, err := conn.ReadAck(); err != nil || !wanted(ack) {
			conn.Close()
			return cmp.Or(err, fmt.Errorf("an unexpected ack: %+v", ack))
		}
	}
	return nil
}

// pushWhileListed writes frames without waiting to be welcomed, and connects again
// whenever it is cut off. The handshakes are part of the cost.
func (b *bench) pushWhileListed(s *server, id *identity.Identity, frames []byte) error {
	for len(frames) > 0 && b.ctx.Err() == nil {
		conn, err := greet(s, id)
		if err != nil {
			return err
		}
		n, _ := conn.Write(frames) // failing is the point
		frames = frames[n:]
		_, err = wire.Expect[wire.Hello](conn, wire.KindHello)
		if err == nil {
			_, err = wire.Expect[wire.Welcome](conn, wire.KindWelcome)
		}
		conn.Close()
		if err == nil {
			return errors.New("a listed sender was welcomed")
		}
	}
	return nil
}
