package blacklist

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/miekg/dns"
)

func TestAnswerFilters(t *testing.T) {
	answers := parseAll[Pattern]("127.0.0.[2..7;9]")
	for _, tc := range []struct {
		zone  Zone
		codes string
		want  Status
	}{
		{Zone{}, "127.3.2.1", Listed},
		{Zone{Answers: answers}, "127.0.0.9", Listed},
		{Zone{Answers: answers}, "127.0.0.10", Clean},
		{Zone{Answers: answers}, "127.0.0.10 127.0.0.4", Listed},
		{Zone{Answers: answers}, "127.255.255.254", Unknown},
		{Zone{Mask: 8}, "127.0.0.12", Listed},
		{Zone{Mask: 8}, "127.0.0.6", Clean},
		{Zone{Mask: 8, Answers: answers}, "127.0.0.8 127.0.0.2", Clean},
		{Zone{Errors: parseAll[Pattern]("127.0.10.[0..255]")}, "127.0.10.3", Unknown},
		{Zone{}, "127.0.0.2 127.255.255.255", Unknown},
	} {
		t.Run(tc.codes, func(t *testing.T) {
			var texts []string
			for code := range strings.FieldsSeq(tc.codes) {
				texts = append(texts, "@ 60 A "+code)
			}
			tc.zone.Name, tc.zone.Server = "bl.test", newMock(t).set(spammerName, records(texts...)).addr
			start(t, Config{Zones: []Zone{tc.zone}}).want(spammer, tc.want)
		})
	}
}

func TestWeights(t *testing.T) {
	// Each zone is a weight, then its answers on the address and the identity.
	for _, tc := range []struct {
		zones     string
		threshold int
		want      Status
		byAddress bool
	}{
		{"1LL", 2, Clean, false},
		{"1LL", 1, Listed, true},
		{"1LC 1LC", 2, Listed, true},
		{"1LC 1CL", 2, Listed, false},
		{"1UL", 1, Listed, false},
		{"1CU", 1, Unknown, false},
		{"1LC 1UU", 1, Listed, true},
		{"1LC 1UU", 2, Unknown, false},
		{"1CC 1UU", 2, Clean, false},
		{"1LC -1CL", 1, Clean, false},
		{"1LC -1UC", 1, Unknown, false},
		{"2LC -1UC", 1, Listed, true},
		{"1CC -1UC", 1, Clean, false},
		{"1UU -1LC", 1, Clean, false},
	} {
		t.Run(tc.zones, func(t *testing.T) {
			behaviours := map[byte]behaviour{'L': listed, 'C': absent, 'U': rcode(dns.RcodeServerFailure)}
			cfg := Config{Threshold: tc.threshold}
			for spec := range strings.FieldsSeq(tc.zones) {
				z, answers := Zone{Name: "bl.test", Checks: allKinds}, ""
				if _, err := fmt.Sscanf(spec, "%d%s", &z.Weight, &answers); err != nil {
					t.Fatal(err)
				}
				z.Server = newMock(t).set(spammerName, behaviours[answers[0]]).set(someID+".bl.test.", behaviours[answers[1]]).addr
				cfg.Zones = append(cfg.Zones, z)
			}
			if v := start(t, cfg).want(Subject{Addr: spammer.Addr, ID: someID}, tc.want); v.ByAddress != tc.byAddress {
				t.Errorf("verdict: %+v", v)
			}
		})
	}
}

func TestWhatIsNeverAsked(t *testing.T) {
	// Nothing runs this Checker, so any lookup would come back unknown.
	c := New(Config{Zones: []Zone{{Name: "bl.test", Server: newMock(t).addr, Checks: allKinds}}, Timeout: time.Millisecond}, nil)
	subjects := []Subject{{Domain: "a..b"}, {Domain: `a\.b c`}, {Domain: strings.Repeat("a.", 124) + "b c"}, {ID: strings.Repeat("a", 64)}}
	for _, addr := range []string{"127.0.0.2", "::1", "10.0.0.1", "::ffff:192.168.0.1", "100.64.0.1", "169.254.0.1", "fd00::1", "fe80::1%eth0"} {
		subjects = append(subjects, from(addr))
	}
	for _, s := range subjects {
		if v := c.Check(t.Context(), s); v.Status != Clean {
			t.Errorf("%v was looked up", s)
		}
	}
}

func TestNoListsCostNothing(t *testing.T) {
	c, s := New(Config{}, nil), Subject{Addr: spammer.Addr, ID: someID, Domain: "a.example"}
	if n := testing.AllocsPerRun(100, func() { c.Check(t.Context(), s) }); n != 0 {
		t.Errorf("Check allocates %v times", n)
	}
}

func TestReasonIsSafe(t *testing.T) {
	const zone = "s3cr3tacc0untk3y.bl.test"
	long := `"` + strings.Repeat("x", 150) + `"`
	for txt, want := range map[string]string{
		`"see \"here\"" " too"`:       `(see "here" too)`,
		`"a\027[31m\010\013\255b"`:    "(a[31mb)",
		long + " " + long:             "(" + strings.Repeat("x", maxText) + ")",
		`"listed in ` + zone + `"`:    "is on a blocklist;",
		`"?key=S3CR3Tacc\0000untk3y"`: "is on a blocklist;",
	} {
		m := newMock(t).set("7.2.0.192."+zone+".", records("@ 60 A 127.0.0.2", "@ 60 TXT "+txt))
		v := start(t, Config{Zones: []Zone{{Name: zone, Server: m.addr}}}).want(spammer, Listed)
		if !strings.Contains(v.Reason, want) || strings.Contains(v.Reason, "bl.test") {
			t.Errorf("TXT %s gives the reason %q, want %q in it", txt, v.Reason, want)
		}
	}
}

func TestConcurrentLookupsAreShared(t *testing.T) {
	release := make(chan struct{})
	m := newMock(t).set(spammerName, func(reply *dns.Msg, tcp bool) bool {
		<-release
		return listed(reply, tcp)
	})
	r := start(t, m.config())
	// A caller that gives up must not spoil the lookup for the others.
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	for range 50 {
		if v := r.Check(gone, spammer); v.Status != Unknown {
			t.Errorf("verdict before the answer: %+v", v)
		}
	}
	var wg sync.WaitGroup
	for range 50 {
		wg.Go(func() {
			if v := r.Check(t.Context(), spammer); v.Status != Listed {
				t.Errorf("verdict: %+v", v)
			}
		})
	}
	close(release)
	wg.Wait()
	if n := m.spammerQueries(); n != 1 {
		t.Errorf("the server was asked %d times", n)
	}
}

func TestSilentZoneHidesNoOther(t *testing.T) {
	dead, live := newMock(t).set("*", silent), newMock(t).set(spammerName, listed)
	r := start(t, Config{Zones: []Zone{dead.zone(), live.zone()}})
	eventually(t, func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		return r.Check(ctx, spammer).Status == Listed
	})
}

func TestWaitsAndQueueAreBounded(t *testing.T) {
	cfg := newMock(t).config()
	synctest.Test(t, func(t *testing.T) {
		c := New(cfg, nil) // not run, so no lookup ever ends
		began, addr := time.Now(), netip.MustParseAddr("2001:db8::")
		for range maxQueued + 10 {
			addr = addr.Next()
			if v := c.Check(t.Context(), Subject{Addr: addr}); v.Status != Unknown {
				t.Fatalf("verdict: %+v", v)
			}
		}
		if waits := time.Since(began) / cfg.Timeout; waits != maxQueued {
			t.Errorf("%d checks waited, want %d", waits, maxQueued)
		}
		if h := c.Health()[0]; !strings.Contains(h.Cause, "too many") {
			t.Errorf("health: %+v", h)
		}
	})
}

func TestStoppingReleasesWaiters(t *testing.T) {
	m := newMock(t).set(spammerName, silent)
	r := start(t, Config{Zones: []Zone{m.zone()}, Timeout: time.Hour})
	verdict := make(chan Verdict)
	go func() { verdict <- r.Check(t.Context(), spammer) }()
	eventually(t, func() bool { return m.spammerQueries() > 0 })
	r.stop()
	if v := <-verdict; v.Status != Unknown {
		t.Errorf("verdict: %+v", v)
	}
	r.want(from("192.0.2.8"), Unknown)
}

func TestConfigure(t *testing.T) {
	m := newMock(t).set(spammerName, listed)
	cfg := m.config()
	r := start(t, cfg)
	r.want(spammer, Listed)

	cfg.Zones[0].Weight, cfg.Zones[0].Label, cfg.Threshold = 2, "Renamed", 2
	r.Configure(cfg)
	if h := r.Health()[0]; !h.Healthy || h.Label != "Renamed" {
		t.Errorf("health: %+v", h)
	}
	if r.want(spammer, Listed); m.spammerQueries() != 1 {
		t.Error("the cache was lost")
	}

	cfg.Zones[0].Mask = 4
	r.Configure(cfg)
	r.want(spammer, Clean)

	r.Configure(newMock(t).set("*", listed).config())
	r.want(spammer, Unknown)

	r.Configure(Config{})
	r.want(spammer, Clean)
}
