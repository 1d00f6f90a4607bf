package blacklist

import (
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"
)

// failures are ways to fail, by what Health then says.
var failures = map[string]behaviour{
	"127.255.255.254": records("@ 60 A 127.255.255.254"),
	"127.0.0.1":       records("@ 60 A 127.0.0.1"),
	"127.0.1.255":     records("@ 60 A 127.0.1.255"),
	"203.0.113.80":    records("@ 60 A 203.0.113.80"),
	"SERVFAIL":        rcode(dns.RcodeServerFailure),
	"REFUSED":         rcode(dns.RcodeRefused),
	"refers":          rcode(dns.RcodeSuccess, "test. 60 NS ns.test."),
	"CNAME":           records("@ 60 CNAME loop.test.", "loop.test. 60 CNAME loop.test."),
	"another question": func(reply *dns.Msg, tcp bool) bool {
		reply.Question[0].Name = "other.test."
		return listed(reply, tcp)
	},
}

func TestBrokenZoneListsNobody(t *testing.T) {
	for cause, failure := range failures {
		t.Run(cause, func(t *testing.T) {
			m := newMock(t).set(spammerName, listed).set("*", failure)
			cfg := m.config()
			cfg.Probe = 5 * time.Millisecond
			r := start(t, cfg)
			r.want(spammer, Unknown)
			r.awaitHealth(cause)
			if m.spammerQueries() > 0 {
				t.Error("a suspended zone was asked")
			}
			m.set("*", nil)
			r.awaitHealth("")
			r.want(spammer, Listed)
		})
	}
}

func TestSilentZoneListsNobody(t *testing.T) {
	cfg := newMock(t).set("*", silent).config()
	cfg.Timeout = 30 * time.Millisecond
	r := start(t, cfg)
	r.want(spammer, Unknown)
	r.awaitHealth("did not answer")
}

func TestFailedLookup(t *testing.T) {
	for cause, failure := range failures {
		t.Run(cause, func(t *testing.T) {
			m := newMock(t).set(spammerName, failure)
			r := start(t, m.config())
			r.want(spammer, Unknown)
			if h := r.Health()[0]; h.Healthy || !strings.Contains(h.Cause, cause) {
				t.Errorf("health: %+v", h)
			}
			m.set(spammerName, listed)
			r.want(spammer, Unknown) // the failure is cached
			r.advance(failureTTL)
			r.want(spammer, Listed)
			r.awaitHealth("")
		})
	}
}

func TestZoneTurnsBadBetweenProbes(t *testing.T) {
	m := newMock(t)
	r := start(t, m.config())
	r.want(from("192.0.2.8"), Clean)
	m.set("*", listed)
	r.want(spammer, Unknown)
	r.awaitHealth("listing everybody")
}

func TestProbesFollowChecks(t *testing.T) {
	for _, tc := range []struct {
		name   string
		point  question
		with   behaviour
		checks Kind
		want   Status
		note   string
	}{
		{"lists all names", namePoints.absent, listed, Identity, Unknown, ""},
		{"lists all names, asked for none", namePoints.absent, listed, Address, Listed, ""},
		{"lists all of IPv6", ip6Points.absent, listed, Address, Unknown, ""},
		{"refuses addresses, asked for none", ip4Points.present, rcode(dns.RcodeRefused), Identity, Listed, ""},
		{"lacks the IPv6 point", ip6Points.present, absent, Address, Listed, "::ffff:127.0.0.2"},
		{"refuses IPv6", ip6Points.present, rcode(dns.RcodeRefused), Address, Listed, "::ffff:127.0.0.2"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			cfg := newMock(t).set(spammerName, listed).set(someID+".bl.test.", listed).set(tc.point.in("bl.test"), tc.with).config()
			cfg.Zones[0].Checks = []Kind{tc.checks}
			r := start(t, cfg)
			r.want(Subject{Addr: spammer.Addr, ID: someID}, tc.want)
			if h := r.Health()[0]; h.Healthy != (tc.want == Listed) || !strings.Contains(h.Note, tc.note) {
				t.Errorf("health: %+v", h)
			}
		})
	}
}

func TestNoSystemResolver(t *testing.T) {
	r := start(t, Config{Zones: []Zone{{Name: "bl.test"}}})
	r.want(spammer, Unknown)
	r.awaitHealth("give the zone a server")
}
