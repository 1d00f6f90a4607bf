package tlscert

import (
	"crypto/tls"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/idna"
)

const (
	renewAfter = 30 * day
	// lookEvery is how often a handshake looks whether the machine has other addresses.
	lookEvery = time.Minute
)

// A Source gives a server its certificate. It is safe for concurrent use.
type Source interface {
	// Certificate returns the one to serve.
	Certificate(now time.Time) (*tls.Certificate, error)
	// Reload leaves the certificate as it is if it fails.
	Reload(now time.Time) error
	// Warnings says what an operator has to see to.
	Warnings(now time.Time) []string
}

// Config returns a server's configuration. It takes TLS 1.2, the latest that many devices have.
func Config(s Source) *tls.Config {
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.Certificate(time.Now()) },
	}
}

// own renews its certificate in the first handshake that finds it due, so it needs no timer.
type own struct {
	ca    *CA
	given []string

	mu           sync.Mutex
	cert         *tls.Certificate
	hosts        []string
	made, looked time.Time
}

// Source returns certificates under ca for host names and addresses. An unspecified address stands
// for all the names and addresses of this machine.
func (ca *CA) Source(hosts []string) Source { return &own{ca: ca, given: hosts} }

func (o *own) Certificate(now time.Time) (*tls.Certificate, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	now = now.Round(0) // certificates go by the wall clock, which may be set after the start
	if now.Sub(o.looked).Abs() < lookEvery {
		return o.cert, nil
	}
	if hosts := expand(o.given); !slices.Equal(hosts, o.hosts) || now.Before(o.made) || now.Sub(o.made) > renewAfter {
		cert, err := o.ca.issue(now, hosts)
		if err != nil {
			return nil, err
		}
		o.cert, o.hosts, o.made = cert, hosts, now
	}
	o.looked = now
	return o.cert, nil
}

func (o *own) Reload(now time.Time) error {
	o.mu.Lock()
	o.looked = time.Time{}
	o.mu.Unlock()
	_, err := o.Certificate(now)
	return err
}

func (*own) Warnings(time.Time) []string { return nil }

// expand returns the hosts that go in a certificate, each once.
func expand(given []string) (hosts []string) {
	add := func(more ...string) {
		for _, host := range more {
			if host := canonical(host); host != "" && !slices.Contains(hosts, host) {
				hosts = append(hosts, host)
			}
		}
	}
	loopback := []string{"localhost", "127.0.0.1", "::1"}
	for _, host := range given {
		switch addr, _ := netip.ParseAddr(host); {
		case addr.IsUnspecified():
			add(machineHosts()...)
			add(loopback...)
		case addr.IsLoopback():
			add(host)
			add(loopback...)
		default:
			add(host)
		}
	}
	return hosts
}

// canonical returns "" for what is neither an address nor a host's name.
func canonical(host string) string {
	if addr, err := netip.ParseAddr(host); err == nil {
		return addr.Unmap().WithZone("").String()
	}
	// Containers' names may have underscores, which the strict profile refuses.
	name, err := idna.New(idna.MapForLookup(), idna.StrictDomainName(false), idna.VerifyDNSLength(true)).ToASCII(strings.TrimSuffix(host, "."))
	if err != nil {
		return ""
	}
	return name
}

func machineHosts() (hosts []string) {
	if name, err := os.Hostname(); err == nil {
		hosts = append(hosts, name)
		if !strings.Contains(name, ".") {
			hosts = append(hosts, name+".local")
		}
	}
	addrs, _ := net.InterfaceAddrs() // a sandbox may hide them; --public then names the host
	for _, addr := range addrs {
		// Each container adds a link-local IPv6 address, and small devices have no room for a long certificate.
		if ip, ok := addr.(*net.IPNet); ok && (ip.IP.To4() != nil || !ip.IP.IsLinkLocalUnicast()) {
			hosts = append(hosts, ip.IP.String())
		}
	}
	return hosts
}
