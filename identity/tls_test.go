package identity

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"net"
	"testing"
	"time"
)

func configFor(name string) *tls.Config { return must((&Identity{Key: keyFor(name)}).TLSConfig()) }

type outcome struct {
	state tls.ConnectionState
	err   error
}

// exchange ends with a byte from the server, so the client sees any refusal or ticket.
func exchange(client, server *tls.Config) (atClient, atServer outcome) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	done := make(chan outcome)
	go func() {
		conn := tls.Server(must(listener.Accept()), server)
		defer conn.Close()
		_, err := conn.Write([]byte{0})
		done <- outcome{conn.ConnectionState(), err}
	}()
	conn := tls.Client(must(net.Dial("tcp", listener.Addr().String())), client)
	defer conn.Close()
	_, err := conn.Read(make([]byte, 1))
	return outcome{conn.ConnectionState(), err}, <-done
}

func TestHandshakeProvesBothKeys(t *testing.T) {
	client, server := configFor("client"), configFor("server")
	client.SessionTicketsDisabled, client.ClientSessionCache = false, tls.NewLRUClientSessionCache(1)
	client.Time = func() time.Time { return time.Unix(-1e6, 0) }
	server.Time = client.Time
	for range 2 {
		c, s := exchange(client, server)
		if c.err != nil || s.err != nil || s.state.DidResume {
			t.Fatalf("client: %v, server: %v, resumed: %v", c.err, s.err, s.state.DidResume)
		}
		if !must(PeerKey(c.state)).Equal(public(keyFor("server"))) || !must(PeerKey(s.state)).Equal(public(keyFor("client"))) {
			t.Error("wrong peer key")
		}
	}
}

func TestHandshakeRefuses(t *testing.T) {
	other := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	otherCert := must(x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, other.Public(), other))
	weakCert := must(x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, smallOrderKey, rootKey))
	for name, spoil := range map[string]func(*tls.Config){
		"TLS 1.2":        func(c *tls.Config) { c.MinVersion, c.MaxVersion = tls.VersionTLS12, tls.VersionTLS12 },
		"no protocol":    func(c *tls.Config) { c.NextProtos = nil },
		"other protocol": func(c *tls.Config) { c.NextProtos = []string{"h2"} },
		"no certificate": func(c *tls.Config) { c.Certificates = nil },
		"borrowed key":   func(c *tls.Config) { c.Certificates[0].PrivateKey = keyFor("thief") },
		"small order":    func(c *tls.Config) { c.Certificates[0].Certificate[0] = weakCert },
		"ECDSA": func(c *tls.Config) {
			c.Certificates[0] = tls.Certificate{Certificate: [][]byte{otherCert}, PrivateKey: other}
		},
	} {
		t.Run(name, func(t *testing.T) {
			bad := configFor("bad")
			bad.VerifyConnection = nil
			spoil(bad)
			c, _ := exchange(configFor("good"), bad)
			_, s := exchange(bad, configFor("good"))
			for _, end := range []outcome{c, s} {
				if key, err := PeerKey(end.state); end.err == nil || err == nil {
					t.Errorf("handshake: %v, key: %x", end.err, key)
				}
			}
		})
	}
}
