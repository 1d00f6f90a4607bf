package demo

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"net"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/party"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

// A raw is a client that makes none of the SDK's checks and ignores its credit.
type raw struct {
	conn   *wire.Conn
	id     *identity.Identity
	relay  identity.ID
	signer *pla.Signer
}

// connect runs use on a new connection. It waits out temporary refusals of the handshake.
func connect(ctx context.Context, at Node, id *identity.Identity, use func(*raw) error) error {
	self, err := party.New(id, nil)
	if err != nil {
		return err
	}
	config, err := id.TLSConfig()
	if err != nil {
		return err
	}
	return await(ctx, func() (bool, error) {
		socket, err := new(net.Dialer).DialContext(ctx, "tcp", at.Address)
		if err != nil {
			return false, err
		}
		defer socket.Close()
		defer context.AfterFunc(ctx, func() { socket.Close() })()
		conn := wire.NewConn(socket, config, tls.Client)
		greeting, err := self.Greet(conn)
		if refusal, ok := errors.AsType[*wire.Refusal](err); ok && refusal.Temporary {
			return false, nil
		} else if err != nil {
			return false, err
		}
		return true, use(&raw{conn, id, greeting.Relay.ID(), pla.NewSigner(id.Key)})
	})
}

// next returns the next frame of a kind. If the relay closes instead, the error is its refusal.
func (r *raw) next(want wire.Kind) ([]byte, error) {
	for {
		switch kind, body, err := wire.ReadFrame(r.conn, wire.MaxBody); {
		case err != nil || kind == want:
			return body, err
		case kind == wire.KindClose:
			return nil, wire.ParseClose(body)
		}
	}
}

func (r *raw) exchange(frame []byte, want wire.Kind) ([]byte, error) {
	if _, err := r.conn.Write(frame); err != nil {
		return nil, err
	}
	return r.next(want)
}

// header starts a new stream.
func (r *raw) header(kind pla.Kind) pla.Header {
	now := time.Now()
	h := pla.Header{Kind: kind, Credential: r.id.Credential.Hash(), Ingress: r.relay, Type: Type, Time: now, Expiry: now.Add(time.Minute)}
	rand.Read(h.Stream[:])
	return h
}

// claim advertises or subscribes. The error may be the relay's refusal.
func (r *raw) claim(kind pla.Kind, filterText string) error {
	packet, err := r.signer.Sign(nil, r.header(kind), [][]byte{append([]byte{wire.OpSet}, filterText...)})
	if err != nil {
		return err
	}
	body, err := r.exchange(wire.AppendFrame(nil, wire.KindState, packet), wire.KindResult)
	if err != nil {
		return err
	}
	result, err := wire.ParseMessage[wire.Result](body)
	if err == nil && result.Refusal != nil {
		return result.Refusal
	}
	return err
}

func (r *raw) sign(h pla.Header, events []event.Event) ([]byte, error) {
	leaves := make([][]byte, len(events))
	for i, e := range events {
		leaves[i] = e.Bytes()
	}
	return r.signer.Sign(nil, h, leaves)
}

// post sends a packet whose first event has the number first, and returns how many events were admitted.
func (r *raw) post(packet []byte, first uint64) (int64, error) {
	body, err := r.exchange(wire.AppendFrame(nil, wire.KindPublish, []byte{wire.FlagResume}, packet), wire.KindAck)
	if err != nil {
		return 0, err
	}
	ack, err := wire.ParseAck(body)
	if err != nil {
		return 0, err
	}
	admitted := ack.Next - first
	for _, x := range ack.Refused {
		admitted -= x.Count
	}
	return int64(admitted), nil
}

// publish signs and posts events.
func (r *raw) publish(h pla.Header, events []event.Event) (int64, error) {
	packet, err := r.sign(h, events)
	if err != nil {
		return 0, err
	}
	return r.post(packet, h.First)
}

// overhear returns the next delivered packet that has all its events.
func (r *raw) overhear() ([]byte, pla.Header, error) {
	for {
		body, err := r.next(wire.KindDeliver)
		if err != nil {
			return nil, pla.Header{}, err
		}
		var p pla.Packet
		packet := body[min(len(body), len(p.Stream)):] // after the subscription's subject
		if err := p.Parse(packet); err != nil || len(p.Leaves) == p.Count {
			return packet, p.Header, err
		}
	}
}
