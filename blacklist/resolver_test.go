package blacklist

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"
)

func TestCaching(t *testing.T) {
	for name, tc := range map[string]struct {
		behaviour behaviour
		status    Status
		kept      time.Duration
	}{
		"listing":       {records("@ 90 A 127.0.0.2", "@ 30 A 127.0.0.3"), Listed, 30 * time.Second},
		"huge TTL":      {records("@ 4000000000 A 127.0.0.2"), Listed, maxTTL},
		"zero TTL":      {records("@ 0 A 127.0.0.2"), Listed, 0},
		"alias":         {records("@ 20 CNAME x.test.", "X.test. 90 A 127.0.0.2"), Listed, 20 * time.Second},
		"bare alias":    {records("@ 90 CNAME test.bl.test."), Listed, time.Minute},
		"alias to none": {records("@ 20 CNAME none.bl.test."), Clean, 20 * time.Second},
		"stray record":  {records("other.test. 90 A 127.0.0.2"), Clean, 0},
		"SOA TTL":       {rcode(dns.RcodeNameError, "bl.test. 10 SOA a. b. 1 1 1 1 40"), Clean, 10 * time.Second},
		"SOA minimum":   {rcode(dns.RcodeSuccess, "bl.test. 90 SOA a. b. 1 1 1 1 40"), Clean, 40 * time.Second},
		"no SOA":        {rcode(dns.RcodeNameError), Clean, 0},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMock(t).set(spammerName, tc.behaviour)
			r := start(t, m.config())
			r.want(spammer, tc.status)
			r.advance(tc.kept - 1)
			if r.want(spammer, tc.status); m.spammerQueries() != 1 {
				t.Error("the answer was dropped early")
			}
			r.advance(1)
			if r.want(spammer, tc.status); m.spammerQueries() != 2 {
				t.Error("the answer was kept too long")
			}
		})
	}
}

func TestTruncationIsRetriedOverTCP(t *testing.T) {
	m := newMock(t).set(spammerName, func(reply *dns.Msg, tcp bool) bool {
		reply.Truncated = !tcp
		return !tcp || listed(reply, tcp)
	})
	start(t, m.config()).want(spammer, Listed)
}

func TestLostQueryIsRepeated(t *testing.T) {
	var queries atomic.Int32
	m := newMock(t).set(spammerName, func(reply *dns.Msg, tcp bool) bool {
		return queries.Add(1) > 1 && listed(reply, tcp)
	})
	client := &dns.Client{Timeout: 10 * time.Millisecond}
	ctx, cancel := context.WithTimeout(t.Context(), patient)
	defer cancel()
	if reply, err := exchange(ctx, client, m.addr, new(dns.Msg).SetQuestion(spammerName, dns.TypeA)); err != nil || len(reply.Answer) != 1 {
		t.Errorf("got %v, %v", reply, err)
	}
}

func TestNextServerIsTried(t *testing.T) {
	bad, good := newMock(t).set("*", rcode(dns.RcodeServerFailure)), newMock(t).set(spammerName, listed)
	r := &resolver{servers: []string{bad.addr, good.addr}}
	for range 2 {
		if got, err := r.resolve(t.Context(), spammerName, dns.TypeA, patient); err != nil || len(got.records) != 1 {
			t.Fatalf("got %v, %v", got, err)
		}
	}
	if n := bad.spammerQueries(); n != 1 {
		t.Errorf("the failing server was asked %d times", n)
	}
}

func TestFindServers(t *testing.T) {
	conf := filepath.Join(t.TempDir(), "resolv.conf")
	if err := os.WriteFile(conf, []byte("nameserver 192.0.2.1\nnameserver 2001:db8::1\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for server, want := range map[string][]string{
		"":               {"192.0.2.1:53", "[2001:db8::1]:53"},
		"192.0.2.2":      {"192.0.2.2:53"},
		"192.0.2.2:5353": {"192.0.2.2:5353"},
		"::1":            {"[::1]:53"},
		"[::1]":          {"[::1]:53"},
		"ns.example":     {"ns.example:53"},
	} {
		if got, err := findServers(server, conf); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q gives %v, %v; want %v", server, got, err, want)
		}
	}
}
