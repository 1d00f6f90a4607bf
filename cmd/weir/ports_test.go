package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

var mqttOn = regexp.MustCompile(`(?m)^ready.*, MQTT on ([0-9.]+):(\d+)`)

// balance forwards connections to a relay as those of the given client.
func (u user) balance(relay, client string) (address string) {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	must(u.t, err)
	u.cleanup(func() { ln.Close() })
	// However a copy ends, the other side learns of it by the close.
	pass := func(to net.Conn, from io.Reader) {
		_, _ = io.Copy(to, from)
		to.Close()
	}
	go func() {
		for near, err := ln.Accept(); err == nil; near, err = ln.Accept() {
			if far, err := net.Dial("tcp", relay); err == nil {
				go pass(far, io.MultiReader(strings.NewReader("PROXY TCP4 "+client+" 127.0.0.1 5000 7460\r\n"), near))
				go pass(near, far)
			}
		}
	}()
	return ln.Addr().String()
}

func TestBehindABalancerTheRelaySeesEachClient(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	_, direct := u.up("--proxy-from", "127.0.0.1")
	banned, other := u.balance(direct, "192.0.2.7"), u.balance(direct, "198.51.100.7")
	u.run("weir", "issue", "sensor", "--out", "sensor", "--publish", "quake")
	u.run("weir", "ban", "192.0.2.7")
	publish := func(relay string, status int, says string) {
		p := u.start("pub", "weir", "pub", "quake", "--home", "sensor", "--relay", relay, "--timeout", "1s")
		_, _ = io.WriteString(p.stdin, "{}\n") // it may have been refused already
		p.stdin.Close()
		p.finish(status)
		p.await(regexp.MustCompile(says))
	}
	publish(banned, 3, "listed")
	publish(direct, 3, "connect through the balancer")
	u.run("sh", "-c", "echo {} | weir pub quake --home sensor --relay "+other)
	if why := u.run("weir", "why", "192.0.2.7", "--relay", banned); !regexp.MustCompile(`(?m)^refused .*listed`).MatchString(why) {
		t.Errorf("an admin at the banned address was told:\n%s", why)
	}

	u.run("weir", "issue", "edge", "--out", "edge", "--role", "relay")
	u.start("edge", slices.Concat([]string{"weir", "relay", "--home", "edge", "--peer", direct}, onFreePort)...)
	await(t, regexp.MustCompile(`"state":"up"`), func() string { return u.run("weir", "peers", "--json") })
}

// saveCertificate writes one for 127.0.0.1 with its key, and returns the roots that trust only it.
func saveCertificate(t *testing.T, path string, left time.Duration) *x509.CertPool {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{NotBefore: time.Now().Add(-80 * day), NotAfter: time.Now().Add(left), IPAddresses: []net.IP{{127, 0, 0, 1}}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})...)
	must(t, os.WriteFile(path, text, 0o600))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(text)
	return roots
}

func TestSIGHUPReloadsTheCertificate(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	path := filepath.Join(u.dir, "both.pem")
	roots := saveCertificate(t, path, 3*day)
	relay, _ := u.up("--mqtt", "127.0.0.1:0", "--tls-cert", "both.pem")
	on := relay.await(mqttOn)
	check := func(warning string) {
		t.Helper()
		conn, err := tls.DialWithDialer(&net.Dialer{Timeout: patience}, "tcp", on[1]+":"+on[2], &tls.Config{RootCAs: roots, MaxVersion: tls.VersionTLS12})
		must(t, err)
		conn.Close()
		if status := u.run("weir", "status"); !strings.Contains(status, warning) || warning == "" && strings.Contains(status, "TLS") {
			t.Errorf("want the warning %q in:\n%s", warning, status)
		}
	}
	check("both.pem expires at")

	must(t, os.Remove(path))
	must(t, relay.cmd.Process.Signal(syscall.SIGHUP))
	relay.await(regexp.MustCompile(`last good TLS certificate stays.*no such file`))
	check("kept the old TLS certificate")

	roots = saveCertificate(t, path, 80*day)
	must(t, relay.cmd.Process.Signal(syscall.SIGHUP))
	relay.await(regexp.MustCompile(`reloaded the TLS certificate`))
	check("")
}
