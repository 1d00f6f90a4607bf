package zone

import (
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/weir-relay/weir/blacklist"
	"github.com/weir-relay/weir/blacklist/internal/dnstext"
	"github.com/weir-relay/weir/blacklist/lists"
)

func TestAnswers(t *testing.T) {
	s := start(t, "")
	s.list("feed", "spam", "192.0.2.0/25", "!192.0.2.9", "127.0.0.0/8", "2001:db8::/33", someID, "spam.example", "!good.spam.example", "=one.deep.example", "*.below.example")
	s.list(lists.Allowed, "", "192.0.2.10", "friend.other.example")
	const listed, empty, absent = "NOERROR 127.0.0.2", "NOERROR", "NXDOMAIN"
	for name, want := range map[string]string{
		"7.2.0.192.ip4": listed, "9.2.0.192.ip4": absent, "10.2.0.192.ip4": absent, "128.2.0.192.ip4": absent,
		"2.0.192.ip4": empty, "192.IP4": empty, "ip4": empty, "3.0.192.ip4": absent, "5.127.ip4": empty,
		"07.2.0.192.ip4": absent, "1.7.2.0.192.ip4": absent, "x.ip4": absent,
		"2.0.0.127.ip4": listed, "1.0.0.127.ip4": absent,
		strings.Repeat("F.", 23) + "7.8.b.d.0.1.0.0.2.ip6": listed,
		strings.Repeat("f.", 23) + "8.8.b.d.0.1.0.0.2.ip6": absent,
		"8.b.d.0.1.0.0.2.ip6":                              empty, "0.0.0.ip6": empty, "3.ip6": absent,
		strings.ToUpper(someID) + ".id": listed, "x." + someID + ".id": absent, "test.id": listed, "invalid.id": absent,
		"SpAm.Example.Domain": listed, "a.b.spam.example.domain": listed, `a\.b\007.spam.example.domain`: listed,
		`a\.spam.example.domain`: absent, "good.spam.example.domain": empty, "a.good.spam.example.domain": absent,
		"deep.example.domain": empty, "one.deep.example.domain": listed, "a.one.deep.example.domain": absent,
		"below.example.domain": empty, "a.below.example.domain": listed, "other.example.domain": absent,
		"test.domain": listed, "a.test.domain": absent, "invalid.domain": absent,
	} {
		for _, network := range []string{"udp", "tcp"} {
			m := question(name, dns.TypeA)
			reply := s.ask(network, m)
			switch {
			case summary(reply) != want || !reply.Authoritative || reply.RecursionAvailable:
				t.Errorf("%s: want %s, got\n%v", name, want, reply)
			case want == listed && reply.Answer[0].Header().Name != m.Question[0].Name:
				t.Errorf("%s is answered as %v", name, reply.Answer[0])
			case want != listed && (len(reply.Ns) != 1 || reply.Ns[0].(*dns.SOA).Minttl != 5 || reply.Ns[0].Header().Ttl != 5):
				t.Errorf("%s has the authority %v", name, reply.Ns)
			}
		}
	}
}

func TestOtherQuestions(t *testing.T) {
	s := start(t, "[dns]\nnameservers = ['a.example', 'b.example.']")
	with := func(m *dns.Msg, change func(*dns.Msg)) *dns.Msg {
		change(m)
		return m
	}
	for m, want := range map[*dns.Msg]string{
		question("id", dns.TypeSOA):                        "NOERROR a.example. hostmaster.bl.weir.internal. 1 60 15 86400 5",
		question("id", dns.TypeNS):                         "NOERROR a.example. b.example.",
		question("test.id", dns.TypeANY):                   `NOERROR 127.0.0.2 "test entry"`,
		question("test.id", dns.TypeAAAA):                  "NOERROR",
		question("test.other", dns.TypeA):                  "REFUSED",
		new(dns.Msg).SetQuestion(parent, dns.TypeSOA):      "REFUSED",
		new(dns.Msg).SetQuestion(".", dns.TypeNS):          "REFUSED",
		new(dns.Msg).SetQuestion("id.example.", dns.TypeA): "REFUSED",
		new(dns.Msg).SetNotify("id." + parent):             "REFUSED",
		{}:                                                 "FORMERR",
		{MsgHdr: dns.MsgHdr{Opcode: dns.OpcodeUpdate}}:     "FORMERR",
		{MsgHdr: dns.MsgHdr{Opcode: dns.OpcodeStatus}}:     "NOTIMP",

		question("id", dns.TypeA).SetEdns0(512, false).SetEdns0(512, false):                                  "FORMERR",
		with(question("id", dns.TypeA), func(m *dns.Msg) { m.Question[0].Qclass = dns.ClassCHAOS }):          "REFUSED",
		with(question("id", dns.TypeA).SetEdns0(512, false), func(m *dns.Msg) { m.IsEdns0().SetVersion(1) }): dns.RcodeToString[dns.RcodeBadVers],
	} {
		if got := summary(s.ask("udp", m)); got != want {
			t.Errorf("got %s, want %s, for\n%v", got, want, m)
		}
	}
}

func TestLongAndOddReasons(t *testing.T) {
	s := start(t, testKeys)
	s.list("feed", `"a" \065 \`+"\x00\x1b\r\n"+strings.Repeat("é", 5000), "192.0.2.7")
	want := `"a" \065 \    ` + strings.Repeat("é", 443)
	ask := func() *dns.Msg { return question("7.2.0.192.ip4", dns.TypeTXT) }
	for _, m := range []*dns.Msg{ask(), signed(ask(), "reader"), ask().SetEdns0(700, false)} {
		if reply := s.ask("udp", m); !reply.Truncated || len(reply.Answer) > 0 {
			t.Errorf("not truncated:\n%v", reply)
		}
	}
	for _, reply := range []*dns.Msg{s.ask("tcp", ask()), s.ask("udp", ask().SetEdns0(4096, false))} {
		if got := dnstext.Unescape(reply.Answer[0].(*dns.TXT).Txt); got != want {
			t.Errorf("got %q", got)
		}
	}
}

func TestTTLEndsWithTheListing(t *testing.T) {
	s := start(t, "[dns]\nttl = '1h'")
	for left, want := range map[time.Duration][2]uint32{10 * time.Minute: {540, 599}, 2 * time.Hour: {3600, 3600}} {
		s.table.Put(lists.Manual, lists.Listing{Key: lists.Key{ID: someID}, Code: 9, Until: time.Now().Add(left)})
		a := s.ask("udp", question(someID+".id", dns.TypeA)).Answer[0].(*dns.A)
		if a.Hdr.Ttl < want[0] || a.Hdr.Ttl > want[1] || a.A.String() != "127.0.0.9" {
			t.Errorf("with %v left: %v", left, a)
		}
	}
	s.table.Put(lists.Manual, lists.Listing{Key: lists.Key{ID: someID}, Until: time.Now()})
	if got := summary(s.ask("udp", question(someID+".id", dns.TypeA))); got != "NXDOMAIN" {
		t.Errorf("after its end: %s", got)
	}
}

// trapLists are listings whose wildcards match names of the other family, or a test point.
var trapLists = []string{"0.0.0.0/8", "2.0.0.0/24", "127.0.0.0/8", "9000::/4", "192.0.2.7", "2600::/32", someID, "spam.example"}

// checkAsARelay asks a server that has trapLists as another relay would.
func checkAsARelay(t *testing.T, server string) {
	t.Helper()
	var zones []blacklist.Zone
	for zone, kind := range map[string]blacklist.Kind{"ip4": blacklist.Address, "ip6": blacklist.Address, "id": blacklist.Identity, "domain": blacklist.Domain} {
		zones = append(zones, blacklist.Zone{Name: zone + "." + parent, Server: server, Checks: []blacklist.Kind{kind}})
	}
	checker := blacklist.New(blacklist.Config{Zones: zones, Timeout: 20 * time.Second}, nil)
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	wg.Go(func() { checker.Run(t.Context()) })
	await(t, "the first probes", func() bool {
		return !slices.ContainsFunc(checker.Health(), func(h blacklist.ZoneHealth) bool { return h.Cause == "not probed yet" })
	})
	for _, h := range checker.Health() {
		if !h.Healthy || h.Note != "" {
			t.Errorf("%+v", h)
		}
	}
	addr := netip.MustParseAddr
	for subject, want := range map[blacklist.Subject]blacklist.Status{
		{Addr: addr("192.0.2.7")}: blacklist.Listed, {Addr: addr("2600::1")}: blacklist.Listed,
		{ID: someID}: blacklist.Listed, {Domain: "a.spam.example"}: blacklist.Listed,
		{Addr: addr("2001:db8::1")}: blacklist.Clean, {Addr: addr("9.1.1.1"), Domain: "ham.example"}: blacklist.Clean,
	} {
		if v := checker.Check(t.Context(), subject); v.Status != want || want == blacklist.Listed && !strings.Contains(v.Reason, "(trap)") {
			t.Errorf("%v: %+v", subject, v)
		}
	}
}

func TestAnotherRelayKeepsOurExceptionsAndTTLs(t *testing.T) {
	s := start(t, "[blacklist]\nserve = 'bl.example.org'\n[dns]\nnegative_ttl = '1s'")
	s.list("feed", "", "spam.example", "=one.example")
	s.list(lists.Allowed, "", "ok.spam.example")
	zone := blacklist.Zone{Name: "domain.bl.example.org", Server: s.addr, Checks: []blacklist.Kind{blacklist.Domain}}
	checker := blacklist.New(blacklist.Config{Zones: []blacklist.Zone{zone}, Timeout: 20 * time.Second, MinTTL: time.Hour}, nil)
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	wg.Go(func() { checker.Run(t.Context()) })
	listed := func(domain string) bool {
		return checker.Check(t.Context(), blacklist.Subject{Domain: domain}).Status == blacklist.Listed
	}
	if listed("ok.spam.example") || listed("a.one.example") || !listed("mail.spam.example") {
		t.Error("the zone's own answer about a subdomain must stand")
	}
	s.list("more", "", "one.example")
	await(t, "the new ban", func() bool { return listed("a.one.example") })
}

func TestAnotherRelayCanUseTheZones(t *testing.T) {
	s := start(t, "")
	s.list("feed", "trap", trapLists...)
	checkAsARelay(t, s.addr)
}
