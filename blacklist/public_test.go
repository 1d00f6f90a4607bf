package blacklist

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"
)

func (m *mock) queries(name string) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.asked[name]
}

func TestTheRegisteredDomainIsAskedAbout(t *testing.T) {
	m := newMock(t)
	for _, name := range []string{"spam.example", "spam.co.uk", "co.uk", "example", "github.io", "bad.github.io", "www.ham.example", "bad.flaky.example"} {
		m.set(name+".bl.test.", listed)
	}
	for _, name := range []string{"down.spam.example", "down.ham.example", "flaky.example"} {
		m.set(name+".bl.test.", rcode(dns.RcodeServerFailure))
	}
	cfg := m.config()
	cfg.Zones[0].Checks = []Kind{Domain}
	r := start(t, cfg)
	for domain, want := range map[string]Status{
		"spam.example": Listed, "Mail.Spam.Example.": Listed, "a.b.spam.co.uk": Listed, "x.bad.github.io": Listed,
		strings.Repeat("long.", 48) + "spam.example": Listed, "www.ham.example": Listed,
		"ham.example": Clean, "a.www.ham.example": Clean, "ham.co.uk": Clean, "a.ham.co.uk": Clean, "good.github.io": Clean, "a.good.github.io": Clean,
		"down.spam.example": Listed, "bad.flaky.example": Listed, "down.ham.example": Unknown, "a.flaky.example": Unknown,
	} {
		r.want(Subject{Domain: domain}, want)
	}
	for name, want := range map[string]int{"spam.example": 1, "co.uk": 0, "github.io": 0, "example": 0, "b.spam.co.uk": 0} {
		if got := m.queries(name + ".bl.test."); got != want {
			t.Errorf("%s was asked about %d times", name, got)
		}
	}
	if v := r.want(Subject{Domain: "mail.spam.example"}, Listed); !strings.HasPrefix(v.Reason, "the domain mail.spam.example is under spam.example, which is on a blocklist") || len(v.Zones) != 1 {
		t.Errorf("%+v", v)
	}
}

func TestCleanAnswersOfPublicZonesHaveAFloor(t *testing.T) {
	const (
		common   = "10 SOA a. b. 1 3600 600 432000 10"
		ofRelay  = "10 SOA a. hostmaster.bl.example.org. 1 60 15 86400 10"
		floor    = 5 * time.Minute
		duration = 10 * time.Minute
	)
	for _, c := range []struct {
		zone Zone
		soa  string
		kept time.Duration
	}{
		{Zone{Name: "zen.example.org"}, common, floor},
		{Zone{Name: "ip4.bl.example.org", Private: true}, common, floor},
		{Zone{Name: "bl.example.co.za"}, "", floor},
		{Zone{Name: "bl.test"}, common, floor},
		{Zone{Name: "dnsbl.example"}, common, floor},
		{Zone{Name: "ip4.bl.example.org"}, ofRelay, 10 * time.Second},
		{Zone{Name: "bl.example.org", Own: true}, common, 10 * time.Second},
		{Zone{Name: "bl.example.org", Checks: []Kind{Address, Identity}}, common, 10 * time.Second},
	} {
		t.Run(c.zone.Name, func(t *testing.T) {
			denial := rcode(dns.RcodeNameError)
			if c.soa != "" {
				denial = rcode(dns.RcodeNameError, c.zone.Name+". "+c.soa)
			}
			m, idle := newMock(t), question{addr: netip.MustParseAddr("192.0.2.8")}
			m.set(ip4Points.absent.in(c.zone.Name), denial).set(idle.in(c.zone.Name), denial).set("7.2.0.192."+c.zone.Name+".", listed)
			c.zone.Server = m.addr
			r := start(t, Config{Zones: []Zone{c.zone}, MinTTL: floor})
			for range duration / (5 * time.Second) {
				r.want(Subject{Addr: idle.addr}, Clean)
				r.advance(5 * time.Second)
			}
			if got, want := m.queries(idle.in(c.zone.Name)), int(duration/c.kept); got != want {
				t.Errorf("%d queries, want %d", got, want)
			}
			r.want(spammer, Listed)
			m.set("7.2.0.192."+c.zone.Name+".", denial)
			r.advance(time.Minute)
			r.want(spammer, Clean)
		})
	}
}
