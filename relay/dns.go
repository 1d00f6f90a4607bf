package relay

import (
	"context"
	"errors"
	"net"

	"github.com/weir-relay/weir/blacklist/zone"
)

// dnsSockets are open from [Relay.ListenDNS] until the relay has served or is closed.
type dnsSockets struct {
	udp net.PacketConn
	tcp net.Listener
}

// ListenDNS opens an address for UDP and TCP, on which [Relay.Serve] will answer for
// the relay's blacklist zones. Call it at most once, before Serve. It returns the
// address, which tells the port if that was given as 0.
func (r *Relay) ListenDNS(address string) (net.Addr, error) {
	r.reload.Lock()
	defer r.reload.Unlock()
	if r.started.Load() || r.dns != nil {
		return nil, errors.New("ListenDNS must be called only once, and before Serve")
	}
	udp, tcp, err := zone.Listen(address)
	if err != nil {
		return nil, err
	}
	r.dns = &dnsSockets{udp, tcp}
	return tcp.Addr(), nil
}

// takeDNS hands over the sockets, if there are any.
func (r *Relay) takeDNS() *dnsSockets {
	r.reload.Lock()
	defer r.reload.Unlock()
	sockets := r.dns
	r.dns = nil
	return sockets
}

func (r *Relay) serveDNS(ctx context.Context) error {
	if s := r.takeDNS(); s != nil {
		return r.zones.Serve(ctx, s.udp, s.tcp)
	}
	return nil
}

func (r *Relay) closeDNS() error {
	if s := r.takeDNS(); s != nil {
		return errors.Join(s.udp.Close(), s.tcp.Close())
	}
	return nil
}
