package demo

import (
	"context"
	"errors"
	"net"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/rawclient"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

// connectRaw runs use on a new raw connection. It waits out temporary refusals of the handshake.
func connectRaw(ctx context.Context, at Node, id *identity.Identity, use func(*rawclient.Conn) error) error {
	return await(ctx, func() (bool, error) {
		socket, err := new(net.Dialer).DialContext(ctx, "tcp", at.Address)
		if err != nil {
			return false, err
		}
		defer socket.Close()
		defer context.AfterFunc(ctx, func() { socket.Close() })()
		conn, err := rawclient.Open(socket, id)
		if err == nil {
			err = conn.Greet(rawclient.Hello(id))
		}
		if refusal, ok := errors.AsType[*wire.Refusal](err); ok && refusal.Temporary {
			return false, nil
		} else if err != nil {
			return false, err
		}
		conn.SkipOthers = true
		return true, use(conn)
	})
}

// register advertises or subscribes. The error may be the relay's refusal.
func register(conn *rawclient.Conn, kind pla.Kind, filterText string) error {
	h := conn.Header(Type)
	h.Kind = kind
	refusal, err := conn.SetState(h, wire.OpSet, filterText)
	if refusal != nil {
		return refusal
	}
	return err
}

// nextPacket returns the next delivered packet that has all its events.
func nextPacket(conn *rawclient.Conn) ([]byte, *pla.Packet, error) {
	for {
		body, err := conn.ReadFrame(wire.KindDeliver)
		if err != nil {
			return nil, nil, err
		}
		var p pla.Packet
		packet := body[min(len(body), len(p.Stream)):] // after the subscription's subject
		if err := p.Parse(packet); err != nil || len(p.Leaves) == p.Count {
			return packet, &p, err
		}
	}
}
