package blacklist

import (
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/internal/testing/dnsbltest"
)

var allKinds = []Kind{Domain, Identity, Address}

func TestRbldnsd(t *testing.T) {
	data := dnsbltest.Zone{
		Name:  "bl.test",
		IPv4:  []string{"192.0.2.7 :2:Sent spam from $", "198.51.100.0/24", "10.0.0.0/8"},
		IPv6:  []string{"2001:db8:bad::/48"},
		Names: []string{someID, ".spam.example"},
		TTL:   60,
	}
	server := dnsbltest.Start(t, data)
	r := start(t, Config{Zones: []Zone{{Name: "BL.test.", Server: server.Addr, Checks: allKinds, Label: "Our list"}}})

	for _, s := range []Subject{spammer, from("::ffff:192.0.2.7"), from("198.51.100.200"), from("2001:db8:bad::1%eth0")} {
		if !r.want(s, Listed).ByAddress {
			t.Errorf("%v is not listed by address", s)
		}
	}
	for _, s := range []Subject{{ID: someID}, {Domain: "Mail.Spam.Example."}, {Addr: from("192.0.2.8").Addr, ID: someID}} {
		if r.want(s, Listed).ByAddress {
			t.Errorf("%v is listed by address", s)
		}
	}
	for _, s := range []Subject{{}, from("192.0.2.8"), from("2001:db8::1"), from("10.1.2.3"), {ID: otherID, Domain: "ham.example"}} {
		r.want(s, Clean)
	}
	if v := r.want(spammer, Listed); !strings.Contains(v.Reason, "192.0.2.7 is listed by Our list (Sent spam from 192.0.2.7)") || v.Zones[0] != "bl.test" {
		t.Errorf("verdict: %+v", v)
	}
	if h := r.Health()[0]; h != (ZoneHealth{Name: "bl.test", Label: "Our list", Healthy: true}) {
		t.Errorf("health: %+v", h)
	}

	data.IPv4 = []string{"192.0.2.8"}
	server.Set(data)
	r.advance(59 * time.Second)
	r.want(spammer, Listed)
	r.want(from("192.0.2.8"), Clean)
	r.advance(time.Second)
	r.want(spammer, Clean)
	r.want(from("192.0.2.8"), Listed)

	server.Stop()
	r.want(from("192.0.2.9"), Unknown)
	r.awaitHealth("suspended")
}

func TestRbldnsdListsEveryone(t *testing.T) {
	server := dnsbltest.Start(t, dnsbltest.Zone{Name: "bl.test", IPv4: []string{"0.0.0.0/1", "128.0.0.0/1"}})
	r := start(t, Config{Zones: []Zone{{Name: "bl.test", Server: server.Addr}}})
	r.want(spammer, Unknown)
	r.awaitHealth("lists 127.0.0.1")

	server.Set(dnsbltest.Zone{Name: "bl.test", IPv4: []string{"192.0.2.7"}})
	r.awaitHealth("")
	r.want(spammer, Listed)
	r.want(from("192.0.2.8"), Clean)
}

func TestRbldnsdWithoutTestPoints(t *testing.T) {
	server := dnsbltest.Start(t, dnsbltest.Zone{Name: "bl.test", IPv4: []string{"127.0.0.9"}, Names: []string{someID}, NoTestPoints: true})
	r := start(t, Config{Zones: []Zone{{Name: "bl.test", Server: server.Addr, Checks: allKinds, Private: true}}})
	r.want(from("127.0.0.9"), Listed)
	r.want(from("127.0.0.1"), Clean)
	r.want(Subject{ID: someID}, Listed)
	if h := r.Health()[0]; !h.Healthy || !strings.Contains(h.Note, "127.0.0.2") {
		t.Errorf("health: %+v", h)
	}
}
