package relay

import (
	"crypto/tls"
	"log/slog"
	"net"
	"net/netip"
	"time"

	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/tlscert"
	"github.com/weir-relay/weir/relay/internal/balancer"
)

// ports are where devices and browsers connect. A listener that is off is nil. The others give
// connections with the client's own address, before any TLS.
type ports struct {
	mqtt, mqttPlain, web net.Listener
	tls                  *tls.Config // for mqtt and web; clone it to change it

	certificates tlscert.Source // nil, like tls, if neither of those is on
	proxyFrom    []netip.Prefix
	log          *slog.Logger
}

// newPorts starts nothing, and leaves the listeners open if it fails. h is nil without a home.
func newPorts(cfg Config, h *home.Home, log *slog.Logger) (p ports, err error) {
	balancers := balancer.Setup{From: cfg.ProxyFrom, Log: log}
	p = ports{
		mqtt: balancer.Listen(cfg.MQTT, balancers), mqttPlain: balancer.Listen(cfg.MQTTPlain, balancers), web: balancer.Listen(cfg.Web, balancers),
		proxyFrom: cfg.ProxyFrom, log: log,
	}
	if cfg.MQTT == nil && cfg.Web == nil {
		return p, nil
	}
	if p.certificates, err = openCertificates(cfg, h); err != nil {
		return p, err
	}
	p.tls = tlscert.Config(p.certificates)
	p.logWarnings()
	_, err = p.certificates.Certificate(time.Now())
	return p, err
}

func openCertificates(cfg Config, h *home.Home) (tlscert.Source, error) {
	if cfg.TLSCert != "" || cfg.TLSKey != "" {
		return tlscert.Open(cfg.TLSCert, cfg.TLSKey)
	}
	secret, err := caSecret(cfg, h)
	if err != nil {
		return nil, err
	}
	ca, err := tlscert.NewCA(secret)
	if err != nil {
		return nil, err
	}
	hosts := append([]string{hostOf(cfg.Public)}, cfg.TLSHosts...)
	for _, ln := range []net.Listener{cfg.MQTT, cfg.Web} {
		if ln != nil {
			hosts = append(hosts, hostOf(ln.Addr().String()))
		}
	}
	return ca.Source(hosts), nil
}

func caSecret(cfg Config, h *home.Home) ([]byte, error) {
	if h == nil {
		return cfg.Identity.Key.Seed(), nil
	}
	return h.CASecret()
}

func hostOf(address string) string {
	host, _, _ := net.SplitHostPort(address) // "" goes in no certificate
	return host
}

// native puts the port of weir's own protocol behind the same balancers. Admins and other relays
// may come to it straight from a balancer's address, and the session turns away anyone else who does.
func (p *ports) native(ln net.Listener) net.Listener {
	return balancer.Listen(ln, balancer.Setup{From: p.proxyFrom, PassDirect: true, Log: p.log})
}

func (p *ports) close() {
	for _, ln := range []net.Listener{p.mqtt, p.mqttPlain, p.web} {
		if ln != nil {
			ln.Close() // its server may have closed it already
		}
	}
}

// Warnings are for `weir status`.
func (p *ports) Warnings(now time.Time) []string {
	if p.certificates == nil {
		return nil
	}
	return p.certificates.Warnings(now)
}

func (p *ports) logWarnings() {
	for _, warning := range p.Warnings(time.Now()) {
		p.log.Warn("the TLS certificate needs attention", "why", warning)
	}
}

// ReloadCertificate reads [Config.TLSCert] and [Config.TLSKey] again, or returns why it cannot and
// keeps the old certificate. Open connections stay as they are.
func (r *Relay) ReloadCertificate() error {
	if r.ports.certificates == nil {
		return nil
	}
	r.reload.Lock()
	defer r.reload.Unlock()
	if err := r.ports.certificates.Reload(time.Now()); err != nil {
		return err
	}
	r.ports.logWarnings()
	return nil
}
