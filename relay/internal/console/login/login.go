// Package login keeps the console's one-time links, and the sessions that they start.
package login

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

// Logins are safe for concurrent use. The zero value makes no links.
type Logins struct {
	address  atomic.Pointer[net.TCPAddr]
	tickets  passes
	sessions passes
}

// Enable lets admins ask for links. address is where the HTTP port listens.
func (l *Logins) Enable(address *net.TCPAddr) { l.address.Store(address) }

// Link makes a link that signs one browser in as the caller.
func (l *Logins) Link(caller admin.Caller, visit admin.Visit) ([]admin.Ticket, *wire.Refusal) {
	base, r := l.baseURL(visit)
	if r != nil {
		return nil, r
	}
	ticket := Pass{Admin: caller.Credential, Ends: caller.Now.Add(ticketLife), host: base.Hostname()}
	link := base.JoinPath(Path)
	// A browser sends no fragment, so the secret reaches no proxy's log.
	link.Fragment = "key=" + l.tickets.add(caller.Now, ticket)
	return []admin.Ticket{{Link: link.String(), Expires: ticket.Ends.UTC().Truncate(time.Second)}}, nil
}

func (l *Logins) baseURL(visit admin.Visit) (*url.URL, *wire.Refusal) {
	switch address := l.address.Load(); {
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

// Redeem uses up the ticket in a link.
func (l *Logins) Redeem(now time.Time, secret string) (Pass, bool) {
	return l.tickets.take(now, secret)
}

// Start begins a session for a redeemed ticket.
func (l *Logins) Start(now time.Time, ticket Pass) (secret string, ends time.Time) {
	ticket.Ends = now.Add(min(sessionLife, ticket.Admin.Expires().Sub(now)))
	return l.sessions.add(now, ticket), ticket.Ends
}

// Session returns a session, and keeps it from ending as idle.
func (l *Logins) Session(now time.Time, secret string) (Pass, bool) {
	return l.sessions.use(now, secret)
}

// End ends a session.
func (l *Logins) End(now time.Time, secret string) { l.sessions.take(now, secret) }

// HasHost reports whether an admin's link or session has this host name.
func (l *Logins) HasHost(now time.Time, host string) bool {
	return l.tickets.hasHost(now, host) || l.sessions.hasHost(now, host)
}
