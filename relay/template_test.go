package relay_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/weir-relay/weir/internal/rawclient"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
)

func TestTheProtocolsCertificateTemplateIsWelcomed(t *testing.T) {
	page, err := os.ReadFile("../docs/reference/protocol.md")
	tb.Check(t, err)
	m := regexp.MustCompile(`certificate = (\w+) ‖ public key ‖ (\w+) ‖ 64 zero bytes\nPKCS #8 key = (\w+) ‖ 32-byte seed`).FindSubmatch(page)
	if m == nil {
		t.Fatal("the page has no templates")
	}
	part := func(i int) []byte {
		raw, err := hex.AppendDecode(nil, m[i])
		tb.Check(t, err)
		return raw
	}
	b := tb.Start(t, tb.Loopback(), "")
	id := b.Issue("sensor", tb.Publish("quake"))
	key, err := x509.ParsePKCS8PrivateKey(append(part(3), id.Key.Seed()...))
	tb.Check(t, err)
	certificate := slices.Concat(part(1), id.Credential.Key(), part(2), make([]byte, 64))

	socket, err := b.Network.Dial(tb.Context(t), "")
	tb.Check(t, err)
	defer socket.Close()
	conn := rawclient.Conn{Identity: id, Conn: tls.Client(socket, &tls.Config{
		MinVersion: tls.VersionTLS13, NextProtos: []string{"weir/1"}, InsecureSkipVerify: true,
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}},
	})}
	tb.Check(t, conn.Greet(rawclient.Hello(id)))
}
