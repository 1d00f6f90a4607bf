// Package serve runs a relay on its TCP ports, for `weir relay` and the demo.
//
// It is part of weir's implementation, and its API may change in any release.
package serve

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir-relay/weir/relay"
)

// Off in place of an address leaves the port closed.
const Off = "off"

// Ports are where a relay listens.
type Ports struct {
	Clients net.Listener
	HTTP    net.Listener // nil if it is off
}

// Listen opens the ports for clients and for HTTP.
func Listen(clients, web string) (p Ports, err error) {
	if p.Clients, err = net.Listen("tcp", clients); err != nil {
		return p, fmt.Errorf("%w; if another relay runs there, stop it or choose another --listen", err)
	}
	if web == Off {
		return p, nil
	}
	if p.HTTP, err = net.Listen("tcp", web); err != nil {
		p.Clients.Close()
		return p, fmt.Errorf("%w; choose another --http, or --http off", err)
	}
	return p, nil
}

// Start serves r and its console in group. When ctx ends, r drains and the ports close.
func (p Ports) Start(ctx context.Context, group *errgroup.Group, r *relay.Relay) {
	if p.HTTP != nil {
		r.EnableConsole(p.HTTP.Addr().(*net.TCPAddr))
		server := &http.Server{Handler: r.Handler(), ReadTimeout: 10 * time.Second, WriteTimeout: 10 * time.Second, IdleTimeout: time.Minute}
		group.Go(func() error {
			defer context.AfterFunc(ctx, func() { server.Close() })()
			if err := server.Serve(p.HTTP); !errors.Is(err, http.ErrServerClosed) {
				return err
			}
			return nil
		})
	}
	group.Go(func() error { return r.Serve(ctx, p.Clients) })
}
