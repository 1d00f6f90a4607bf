package zone

import (
	"log/slog"
	"net/netip"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/weir-relay/weir/policies"
)

func TestLimiter(t *testing.T) {
	l, policy, now := newLimiter(slog.New(slog.DiscardHandler)), policies.Default(), time.Now()
	want := func(from string, queries, answers, slips int) {
		t.Helper()
		got := map[[2]bool]int{}
		for range queries {
			answer, slip := l.admit(now, policy, netip.MustParseAddr(from))
			got[[2]bool{answer, slip}]++
		}
		if got[[2]bool{true, false}] != answers || got[[2]bool{false, true}] != slips {
			t.Errorf("%s: got %v, want %d answers and %d slips", from, got, answers, slips)
		}
	}
	want("192.0.2.1", 1100, 1000, 50)
	want("192.0.2.2", 100, 0, 50)
	want("192.0.3.1", 100, 100, 0)
	want("127.0.0.1", 2000, 2000, 0)
	now = now.Add(time.Second)
	want("192.0.2.1", 300, 200, 50)

	// Ever new networks neither grow the table nor free one that is still asked for.
	for i := range 2 * maxNetworks {
		l.admit(now, policy, netip.AddrFrom4([4]byte{byte(1 + i>>16), byte(i >> 8), byte(i), 1}))
		if i%1000 == 0 {
			want("192.0.2.1", 2, 0, 1)
		}
	}
	if n := l.networks.Len(); n > maxNetworks {
		t.Errorf("%d networks are kept", n)
	}
}

func TestPastTheRateOnlyTCPAndKeysAreAnswered(t *testing.T) {
	s := start(t, "[ratelimit]\nexempt = []\n[dns]\nrate = 0.001\nburst = 2\nslip = 1\n"+testKeys)
	for i := range 4 {
		if reply := s.ask("udp", question("test.id", dns.TypeA)); reply.Truncated != (i >= 2) || reply.Truncated == (len(reply.Answer) > 0) {
			t.Errorf("query %d:\n%v", i, reply)
		}
	}
	for network, m := range map[string]*dns.Msg{"tcp": question("test.id", dns.TypeA), "udp": signed(question("test.id", dns.TypeA), "reader")} {
		if reply := s.ask(network, m); len(reply.Answer) != 1 {
			t.Errorf("by %s:\n%v", network, reply)
		}
	}
}

func TestConnectionsAreBounded(t *testing.T) {
	for _, policy := range []string{"[dns]\nconnections = 2\nper_prefix = 1", "[ratelimit]\nexempt = []\n[dns]\nper_prefix = 2"} {
		s := start(t, policy)
		open := func() (*dns.Conn, bool) {
			c, err := dns.Dial("tcp", s.addr)
			s.must(err)
			t.Cleanup(func() { c.Close() })
			_, _, err = (&dns.Client{Timeout: 10 * time.Second}).ExchangeWithConn(question("id", dns.TypeSOA), c)
			return c, err == nil
		}
		first, ok1 := open()
		_, ok2 := open()
		if _, ok3 := open(); !ok1 || !ok2 || ok3 {
			t.Fatalf("%q: three connections were served: %v, %v, %v", policy, ok1, ok2, ok3)
		}
		s.ask("udp", question("id", dns.TypeSOA))
		first.Close()
		await(t, "a free place", func() bool {
			_, ok := open()
			return ok
		})
		s.stop() // with connections open
	}
}
