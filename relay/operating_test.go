package relay_test

import (
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay"
)

func TestFailedHandshakesShow(t *testing.T) {
	for says, peer := range map[string]func(*tb.Bed, net.Conn){
		"":                   func(_ *tb.Bed, c net.Conn) { c.Close() }, // a health check
		"timed out":          func(*tb.Bed, net.Conn) { time.Sleep(time.Minute) },
		"does not speak TLS": func(_ *tb.Bed, c net.Conn) { _, _ = io.WriteString(c, "GET / HTTP/1.1\r\n\r\n") },
		"TLS handshake failed": func(_ *tb.Bed, c net.Conn) {
			_ = tls.Client(c, &tls.Config{ServerName: "relay.test", NextProtos: []string{"h2"}}).Handshake()
		},
		"lost its place": func(b *tb.Bed, _ net.Conn) {
			time.Sleep(2 * time.Second)
			b.Dial(b.Issue("honest"))
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			b := tb.Start(t, tb.Memory(), "[connections]\nhandshakes = 1")
			c, err := b.Network.Dial(t.Context(), "192.0.2.7")
			tb.Check(t, err)
			defer c.Close()
			peer(b, c)
			synctest.Wait()
			want := min(len(says), 1)
			if n := b.Refusals(policies.Enforce, string(wire.Handshake)); n != want || strings.Count(b.Log(), "192.0.2.7") != want || !strings.Contains(b.Log(), says) {
				t.Errorf("%q was counted %d times, and the log is:\n%s", says, n, b.Log())
			}
		})
	}
}

func TestALoggerThatBlocksHoldsUpNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		unread, log := io.Pipe()
		defer unread.Close()
		org := tb.NewOrganisation(t)
		b := org.Start(org.Issue("relay", tb.Role("relay")), tb.Memory(), "", func(cfg relay.Config) (*relay.Relay, error) {
			cfg.Logger = slog.New(slog.NewTextHandler(log, nil))
			return relay.New(cfg)
		})
		_, err := b.Greet(b.Issue("late"), "", wire.Hello{Time: time.Now()})
		wantRefusal(t, err, wire.Untrusted, "")
		unread.Close()
		if synctest.Wait(); b.Metric("weir_log_dropped_lines_total") != 1 {
			t.Errorf("%d lines were dropped, want the one", b.Metric("weir_log_dropped_lines_total"))
		}
	})
}
