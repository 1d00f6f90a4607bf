package console

import (
	"fmt"
	"net"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
)

// Path is where the console is on the HTTP port.
const Path = "/console/"

// Logins are the one-time links, and the sessions that they start. They are safe for concurrent
// use, and the zero value makes no links.
type Logins struct {
	address           atomic.Pointer[net.TCPAddr]
	tickets, sessions passes
}

// Enable lets admins ask for links. address is where the HTTP port listens.
func (l *Logins) Enable(address *net.TCPAddr) { l.address.Store(address) }

// Link makes a link that signs one browser in as the caller.
func (l *Logins) Link(caller admin.Caller, request admin.ConsoleRequest) ([]admin.Ticket, *wire.Refusal) {
	base, r := l.baseURL(request)
	if r != nil {
		return nil, r
	}
	ticket := pass{admin: caller.Credential, ends: caller.Now.Add(ticketLife), host: base.Hostname()}
	link := base.JoinPath(Path)
	// A browser sends no fragment, so the secret reaches no proxy's log.
	link.Fragment = "key=" + l.tickets.add(caller.Now, ticket)
	return []admin.Ticket{{Link: link.String(), Expires: ticket.ends.UTC().Truncate(time.Second)}}, nil
}

func (l *Logins) baseURL(request admin.ConsoleRequest) (*url.URL, *wire.Refusal) {
	switch address := l.address.Load(); {
	case address == nil:
		return nil, wire.Refuse(wire.Invalid, "this relay has no HTTP port, and so no console; start it with --http 127.0.0.1:7461")
	case request.URL != "":
		base, err := admin.ParseConsoleURL(request.URL)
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
