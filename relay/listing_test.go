package relay_test

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/miekg/dns"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/rawclient"
	"github.com/weir-relay/weir/internal/testing/dnsbltest"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
)

func zonePolicy(settings, server string) string {
	return fmt.Sprintf(`
[blacklist]
recheck = "1s"
%s
[[blacklist.zone]]
name = "secret-key.bl.test"
server = %q
checks = ["address", "identity", "domain"]
private = true
`, settings, server)
}

func TestListedByRbldnsd(t *testing.T) {
	b := tb.Start(t, tb.Loopback(), "")
	clean, listed, later := b.Issue("clean"), b.Issue("listed"), b.Issue("later", tb.Subscribe("*"), tb.Wide)
	spammer := b.Issue("spammer", func(c *identity.Claims) { c.Domain = "spam.example" })
	admin := b.Issue("admin", tb.Role(identity.RoleAdmin))
	zone := dnsbltest.Zone{
		Name: "secret-key.bl.test", IPv4: []string{"127.0.0.66", "127.0.0.67"},
		Names: []string{listed.Credential.ID().String(), "spam.example"},
	}
	server := dnsbltest.Start(t, zone)
	b.Reload(zonePolicy(`allow = ["127.0.0.67"]`, server.Addr))

	for _, c := range []struct {
		id     *identity.Identity
		from   string
		listed bool
	}{
		{clean, "127.0.0.66", true}, {listed, "", true}, {spammer, "", true},
		{clean, "", false}, {clean, "127.0.0.67", false}, {admin, "127.0.0.66", false},
	} {
		_, err := b.Greet(c.id, c.from, rawclient.Hello(c.id))
		if !c.listed {
			tb.Check(t, err)
			continue
		}
		if wantRefusal(t, err, wire.Listed, ""); strings.Contains(err.Error(), "secret-key") {
			t.Errorf("the client was told the zone's name: %v", err)
		}
	}

	sub, err := b.Dial(later).Subscribe(tb.Context(t), "quake", "")
	tb.Check(t, err)
	zone.Names = append(zone.Names, later.Credential.ID().String())
	server.Set(zone)
	if _, err := sub.Next(tb.Context(t)); !errors.Is(err, client.ErrListed) {
		t.Fatalf("a live connection that became listed got %v", err)
	}
}

func TestABrokenListListsNobody(t *testing.T) {
	answer := func(address string) func(*dns.Msg) *dns.Msg {
		return func(m *dns.Msg) *dns.Msg {
			header := dns.RR_Header{Name: m.Question[0].Name, Rrtype: dns.TypeA, Class: dns.ClassINET, Ttl: 60}
			m.Answer = []dns.RR{&dns.A{Hdr: header, A: net.ParseIP(address)}}
			return m
		}
	}
	for name, reply := range map[string]func(*dns.Msg) *dns.Msg{
		"an error code":   answer("127.255.255.254"),
		"everyone listed": answer("127.0.0.2"),
		"SERVFAIL":        func(m *dns.Msg) *dns.Msg { m.Rcode = dns.RcodeServerFailure; return m },
		"silence":         func(*dns.Msg) *dns.Msg { return nil },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			address := serveDNS(t, reply)
			b := tb.Start(t, tb.Loopback(), zonePolicy(`timeout = "500ms"`, address))
			id := b.Issue("net", tb.Publish("quake"))
			live := b.Raw(id, "quake")
			// Each handshake waits on the zone, so this takes no longer than its probe.
			for ctx := tb.Context(t); b.Metric(`weir_blacklist_zones{state="unhealthy"}`) != 1; b.Raw(id).Close() {
				tb.Check(t, ctx.Err())
			}
			b.Reload(zonePolicy("timeout = \"500ms\"\non_failure = \"refuse\"", address))
			_, err := b.Greet(id, "", rawclient.Hello(id))
			wantRefusal(t, err, wire.Unavailable, "blacklists")
			wantAnswers(t, live.Publish(live.Header("quake"), tb.Count(0, 1)...), 0, "")
		})
	}
}

func serveDNS(t *testing.T, reply func(*dns.Msg) *dns.Msg) string {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	tb.Check(t, err)
	started, stopped := make(chan struct{}), make(chan error)
	server := &dns.Server{PacketConn: conn, NotifyStartedFunc: func() { close(started) }}
	server.Handler = dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		if m := reply(new(dns.Msg).SetReply(query)); m != nil {
			_ = w.WriteMsg(m)
		}
	})
	go func() { stopped <- server.ActivateAndServe() }()
	<-started
	t.Cleanup(func() { tb.Check(t, errors.Join(server.Shutdown(), <-stopped)) })
	return conn.LocalAddr().String()
}

func TestAListedAddressGetsFewHandshakes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := tb.Start(t, tb.Memory(), "[blacklist]\ndeny = [\"192.0.2.7\"]")
		id, told := b.Issue("net"), 0
		for range 50 {
			if _, err := b.Greet(id, "192.0.2.7", rawclient.Hello(id)); errors.As(err, new(*wire.Refusal)) {
				told++
			} else if err == nil {
				t.Fatal("a denied address was welcomed")
			}
		}
		if told != 11 {
			t.Fatalf("%d of 50 attempts got a handshake, want the first and a burst of 10", told)
		}
		_, err := b.Greet(id, "192.0.2.8", rawclient.Hello(id))
		tb.Check(t, err)
	})
}
