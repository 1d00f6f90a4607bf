package main

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/cmd/weir/serve"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/relay"
)

func (r *relayFlags) registerPorts(cmd *cobra.Command) {
	f := cmd.Flags()
	f.StringVar(&r.MQTT, "mqtt", "", "`HOST:PORT` for MQTT over TLS, such as :8883 (default off)")
	f.StringVar(&r.MQTTPlain, "mqtt-plain", "", "a loopback `HOST:PORT` for MQTT without TLS, such as 127.0.0.1:1883 (default off)")
	f.BoolVar(&r.AllowPlaintext, "allow-plaintext", false, "let --mqtt-plain listen beyond loopback, where the network can read passwords")
	f.StringVar(&r.Web, "web", "", "`HOST:PORT` for HTTPS and MQTT over WebSocket, such as :8443 (default off)")
	f.StringVar(&r.TLSCert, "tls-cert", "", "a PEM `FILE` with the certificate and chain for --mqtt and --web (default: made under the relay's own CA)")
	f.StringVar(&r.TLSKey, "tls-key", "", "the key `FILE` for --tls-cert, if that file lacks the key")
	f.StringSliceVar(&r.ProxyFrom, "proxy-from", nil, "the address or `PREFIX` of a load balancer, which must send the PROXY protocol; may be repeated")
}

// checkPorts finds what it can before a home is made.
func (r *relayFlags) checkPorts() error {
	_, err := parseBalancers(r.ProxyFrom)
	for name, address := range map[string]string{"--mqtt": r.MQTT, "--mqtt-plain": r.MQTTPlain, "--web": r.Web} {
		if isOn(address) {
			err = cmp.Or(err, checkAddress(name, address))
		}
	}
	return err
}

func isOn(address string) bool { return address != "" && address != serve.Off }

func parseBalancers(texts []string) (prefixes []netip.Prefix, _ error) {
	for _, text := range texts {
		text = strings.TrimSpace(text)
		prefix, err := netip.ParsePrefix(text)
		if addr, addrErr := netip.ParseAddr(text); addrErr == nil {
			prefix, err = addr.Prefix(addr.BitLen())
		}
		if err != nil {
			return nil, badInputf("--proxy-from %q is no address or prefix; write it like 10.0.0.5 or 10.0.0.0/24", text)
		}
		if prefix.Addr().Is4In6() && prefix.Bits() >= 96 {
			prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
		}
		prefixes = append(prefixes, prefix.Masked())
	}
	return prefixes, nil
}

// completePorts fills in from the home what the command line left out.
func (r *relayFlags) completePorts(h *home.Home) error {
	kept := h.Settings().Serve
	r.MQTT, r.MQTTPlain, r.Web = cmp.Or(r.MQTT, kept.MQTT), cmp.Or(r.MQTTPlain, kept.MQTTPlain), cmp.Or(r.Web, kept.Web)
	r.AllowPlaintext = r.AllowPlaintext || kept.AllowPlaintext
	if len(r.ProxyFrom) == 0 {
		r.ProxyFrom = kept.ProxyFrom
	}
	if r.TLSCert+r.TLSKey != "" && !isOn(r.MQTT) && !isOn(r.Web) {
		return badInputf("--tls-cert and --tls-key have no port to apply to; add --mqtt or --web")
	}
	if r.TLSCert == "" {
		r.TLSCert, r.TLSKey = inHome(h, kept.TLSCert), cmp.Or(r.TLSKey, inHome(h, kept.TLSKey))
	}
	if r.TLSCert == "" && r.TLSKey != "" {
		return badInputf("--tls-key has no certificate; add --tls-cert")
	}
	return nil
}

// openPorts puts the ports for devices and browsers in cfg. The caller closes them, also after a failure.
func (r *relayFlags) openPorts(cfg *relay.Config) (err error) {
	if err := r.completePorts(cfg.Opened); err != nil {
		return err
	}
	cfg.TLSCert, cfg.TLSKey = r.TLSCert, r.TLSKey
	if cfg.ProxyFrom, err = parseBalancers(r.ProxyFrom); err != nil {
		return err
	}
	for _, prefix := range cfg.ProxyFrom {
		if prefix.Bits() == 0 {
			r.log.Warn("whoever reaches this relay directly can claim any address; name only your balancers in --proxy-from", "prefix", prefix)
		}
	}
	for _, address := range []string{r.MQTT, r.Web, r.Listen} {
		if host, _, err := net.SplitHostPort(address); err == nil {
			cfg.TLSHosts = append(cfg.TLSHosts, cmp.Or(host, "::"))
		}
	}
	if isOn(r.MQTTPlain) && !r.AllowPlaintext {
		if addr, err := net.ResolveTCPAddr("tcp", r.MQTTPlain); err == nil && !addr.IP.IsLoopback() {
			return badInputf("--mqtt-plain %s would let the network read passwords; listen on 127.0.0.1, use --mqtt for TLS, or add --allow-plaintext", r.MQTTPlain)
		}
	}
	var failures [3]error
	cfg.MQTT, failures[0] = listenIfOn("--mqtt", r.MQTT)
	cfg.MQTTPlain, failures[1] = listenIfOn("--mqtt-plain", r.MQTTPlain)
	cfg.Web, failures[2] = listenIfOn("--web", r.Web)
	return cmp.Or(failures[:]...)
}

func listenIfOn(flag, address string) (ln net.Listener, err error) {
	if isOn(address) {
		ln, err = net.Listen("tcp", address)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; if another relay or broker runs there, stop it or choose another %s", err, flag)
	}
	return ln, nil
}

func closePorts(cfg *relay.Config) {
	for _, ln := range []net.Listener{cfg.MQTT, cfg.MQTTPlain, cfg.Web} {
		if ln != nil {
			ln.Close()
		}
	}
}

// describePorts continues the line that says that a relay is ready.
func describePorts(cfg relay.Config) (text string) {
	if cfg.MQTT != nil {
		text += ", MQTT on " + cfg.MQTT.Addr().String()
	}
	if cfg.MQTTPlain != nil {
		text += ", plain MQTT on " + cfg.MQTTPlain.Addr().String()
	}
	if cfg.Web != nil {
		text += ", web on https://" + cfg.Web.Addr().String()
	}
	return text
}

// mosquittoOptions returns what mosquitto_pub needs to reach the relay, or "" if MQTT is off.
func mosquittoOptions(cfg relay.Config, caPath string) string {
	ln := cmp.Or(cfg.MQTT, cfg.MQTTPlain)
	if ln == nil {
		return ""
	}
	host, port, _ := net.SplitHostPort(dialable(ln.Addr().(*net.TCPAddr)))
	trust := ""
	switch public, _, _ := net.SplitHostPort(cfg.Public); {
	case cfg.MQTT == nil:
	case cfg.TLSCert != "":
		host, trust = cmp.Or(public, "localhost"), " --tls-use-os-certs"
	default:
		trust = " --cafile " + shellQuote(cmp.Or(caPath, caFile))
	}
	return fmt.Sprintf("-h %s -p %s%s", shellQuote(host), port, trust)
}
