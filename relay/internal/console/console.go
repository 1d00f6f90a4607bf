// Package console is the relay's page for operators. The page can do nothing but make admin
// calls, in the name of the admin whose link signed it in.
package console

import (
	"fmt"
	"net"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/blacklist"
	"github.com/weir-relay/weir/floodwatch/ladder"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/authority"
	"github.com/weir-relay/weir/relay/internal/desk"
	"github.com/weir-relay/weir/relay/internal/mesh"
	"github.com/weir-relay/weir/relay/internal/monitor"
)

// Path is where the console is on the HTTP port.
const Path = "/console/"

// Setup is what a Console works with.
type Setup struct {
	Authority *authority.Authority
	Desk      *desk.Desk
	Ladder    *ladder.Ladder
	Gate      *admission.Gate
	Mesh      *mesh.Node
	Monitor   *monitor.Monitor
	Outside   *blacklist.Checker
	// Verify returns nil for a chain that is no longer trusted.
	Verify func(chain string) *identity.Credential
}

// A Console is safe for concurrent use.
type Console struct {
	setup    Setup
	address  atomic.Pointer[net.TCPAddr]
	tickets  passes
	sessions passes
	census   census
}

// New returns a console, and takes over its share of the authority's calls.
func New(setup Setup) *Console {
	c := &Console{setup: setup}
	setup.Authority.Route(
		authority.Handle(admin.Console, c.invite), authority.Handle(admin.Traffic, c.traffic),
		authority.Handle(admin.Graph, c.graph), authority.Handle(admin.Zones, c.zones),
		authority.Handle(admin.FindParties, c.findParties), authority.Handle(admin.FindListed, c.findListed),
		authority.Handle(admin.Portrait, c.portrait),
	)
	return c
}

// Enable lets admins ask for links. address is where the HTTP port listens.
func (c *Console) Enable(address *net.TCPAddr) { c.address.Store(address) }

func (c *Console) invite(caller authority.Caller, visit admin.Visit) ([]admin.Ticket, *wire.Refusal) {
	base, r := c.baseURL(visit)
	if r != nil {
		return nil, r
	}
	ticket := pass{admin: caller.Credential, host: base.Hostname(), ends: caller.Now.Add(ticketLife)}
	link := base.JoinPath(Path)
	// A browser sends no fragment, so the secret reaches no proxy's log.
	link.Fragment = "key=" + c.tickets.add(caller.Now, ticket)
	return []admin.Ticket{{Link: link.String(), Expires: ticket.ends.UTC().Truncate(time.Second)}}, nil
}

func (c *Console) baseURL(visit admin.Visit) (*url.URL, *wire.Refusal) {
	switch address := c.address.Load(); {
	case address == nil:
		return nil, wire.Refuse(wire.Invalid, "this relay has no HTTP port, and so no console; start it with --http 127.0.0.1:7461")
	case visit.URL != "":
		base, err := admin.ParseConsoleURL(visit.URL)
		if err != nil {
			return nil, wire.Refuse(wire.Invalid, "%v", err)
		}
		return base, nil
	case address.IP.IsLoopback():
		return &url.URL{Scheme: "http", Host: address.String()}, nil
	case address.IP.IsUnspecified():
		return &url.URL{Scheme: "http", Host: fmt.Sprintf("127.0.0.1:%d", address.Port)}, nil
	default:
		return nil, wire.Refuse(wire.Invalid, "the relay's HTTP port is on %s, where plain HTTP would show the console's secret to the network; "+
			"run `ssh -L %[2]d:%[1]s HOST` and add --url http://127.0.0.1:%[2]d, or name a TLS proxy with --url https://NAME", address, address.Port)
	}
}
