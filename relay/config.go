package relay

import (
	"context"
	"log/slog"
	"net"
	"net/netip"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/policies"
)

// Config says who a relay is and how it judges.
type Config struct {
	// Home is a folder made by `weir init`, or by `weir issue --role relay`. Empty
	// means $WEIR_HOME, or else ~/.weir. The relay keeps its store there, and enrols and
	// renews with the home's issuer, if it has one.
	Home string
	// Unlock opens the home's keys.
	Unlock Unlock
	// Opened takes the place of Home and Unlock. It is for the weir command, and may change in any release.
	Opened *home.Home
	// Identity, if set, is used in place of a home, and needs the relay role. The relay
	// then has no issuer, and forgets revocations and listings when it stops.
	Identity *identity.Identity

	// NATS, if it has a URL, keeps the store in place of the home.
	NATS NATS

	// Public is the host and port that others dial, for invitations and for the relays of a mesh that it has joined.
	Public string
	// Peers are the hosts and ports of the relays to keep links to. It is enough that
	// one end of a link names the other.
	Peers []string
	// Join has the hosts and ports of relays through which to find a mesh. One is enough. The relay
	// then chooses its own links, and remembers whom to dial after a restart.
	Join []string
	// Dial, if set, connects to relays in place of a [net.Dialer].
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// LookupIP, if set, is used in place of [net.Resolver.LookupNetIP] for the names that other
	// organisations' relays give, whose addresses are checked before they are dialled.
	LookupIP func(ctx context.Context, network, host string) ([]netip.Addr, error)

	// MQTT, MQTTPlain and Web, if set, are plain TCP listeners: for MQTT over TLS, for MQTT without it, and for
	// HTTPS with MQTT over WebSocket. Once [New] has succeeded, the relay closes them.
	MQTT, MQTTPlain, Web net.Listener
	// TLSCert and TLSKey are the files of the certificate for MQTT and Web; see [Relay.ReloadCertificate]. Without them
	// the relay makes one under its own CA, for Public, those listeners' addresses, and the names and addresses in TLSHosts.
	TLSCert, TLSKey string
	TLSHosts        []string
	// ProxyFrom has the addresses of load balancers, which must send the PROXY protocol on every port for clients.
	ProxyFrom []netip.Prefix

	// Policy is the default policy if nil.
	Policy *policies.Policy
	// Record, if set, is a folder in which to keep the latest traffic, for [Replay].
	// RecordSize is the most bytes to keep there; 0 means 1 GiB.
	Record     string
	RecordSize int64
	// Logger gets refusals and troubles, at a limited rate. Nil discards them. The relay never
	// waits for it: up to 1,024 lines queue, and more are dropped and counted.
	Logger *slog.Logger
}

func (c Config) withDefaults() Config {
	if c.Policy == nil {
		c.Policy = policies.Default()
	}
	if c.Logger == nil {
		c.Logger = slog.New(slog.DiscardHandler)
	}
	if c.Dial == nil {
		c.Dial = new(net.Dialer).DialContext
	}
	if c.LookupIP == nil {
		c.LookupIP = net.DefaultResolver.LookupNetIP
	}
	return c
}

func (c Config) dials() bool { return len(c.Peers)+len(c.Join) > 0 }

func (c Config) openHome() (*home.Home, error) {
	if c.Opened != nil {
		return c.Opened.Reopen()
	}
	return home.Open(c.Home, home.Lock{AgeIdentity: c.Unlock.AgeIdentity, Passphrase: c.Unlock.Passphrase})
}

// Unlock says how a home's keys open. The zero Unlock does as the weir command does.
type Unlock struct {
	// AgeIdentity names an age identity file.
	AgeIdentity string
	// Passphrase is called at most once, and only if a key needs one.
	Passphrase func() (string, error)
}

// NATS names a NATS cluster with JetStream, to keep the store in place of the home. The relays that
// run on it with copies of one home are the processes of one relay.
type NATS struct {
	// URL is one or more, with commas. It may hold a user and password, or a token.
	URL string
	// Credentials is a file with a user's JWT and seed, and NKey one with only a seed.
	Credentials, NKey string
	// CA is a PEM file of the roots to trust for TLS. Cert and Key are those of a client certificate.
	CA, Cert, Key string
	// Replicas is how many copies each stream is to have. Zero keeps the number that the store has,
	// and gives a new one 3, or 1 on a lone server.
	Replicas int
}
