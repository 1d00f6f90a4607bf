package blacklist

import (
	"net/netip"
	"strings"
	"testing"
)

var badPatterns = []string{
	"", "127.0.0", "127.0.0.2.1", "127.0.0.256", "127.0.0.2..7", "127.0.0.2;3", "127.0.0.[2-7]", "127.0.0.[7..2]",
	"127.0.0.[]", "127.0.0.[2;]", "127.0.0.[2", "127.0.0.[2,3]", "127.0.0.[1..2..3]", "127.0.0.+2", "127.0.0.0/24", "10.0.0.2",
}

func TestPattern(t *testing.T) {
	patterns := parseAll[Pattern]("127.[0;3].0.[2..7;9;250..255]")
	for n := range 256 {
		want := n >= 2 && n <= 7 || n == 9 || n >= 250
		if matchesAny(patterns, [4]byte{127, 3, 0, byte(n)}) != want || matchesAny(patterns, [4]byte{127, 1, 0, byte(n)}) {
			t.Errorf("wrong about the last octet %d", n)
		}
	}
	for _, text := range badPatterns {
		if new(Pattern).UnmarshalText([]byte(text)) == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func FuzzPattern(f *testing.F) {
	for _, text := range append(badPatterns, "127.0.0.2", "[0..255].0.[1].[2..7;9]") {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var p Pattern
		err := p.UnmarshalText([]byte(text))
		if addr, _ := netip.ParseAddr(text); addr.Is4() && addr.As4()[0] == 127 && !matchesAny([]Pattern{p}, addr.As4()) {
			t.Fatalf("%q does not match itself: %v", text, err)
		}
		if err != nil {
			return
		}
		for _, set := range p.octets {
			if set == (octetSet{}) {
				t.Fatalf("%q matches nothing", text)
			}
		}
		if again, _ := p.MarshalText(); parseAll[Pattern](string(again))[0] != p {
			t.Fatalf("%q changes when written", text)
		}
	})
}

func TestEntry(t *testing.T) {
	for text, want := range map[string]string{
		"192.0.2.7/32":          "192.0.2.7",
		"::ffff:192.0.2.0/120":  "192.0.2.0/24",
		"FE80::1%eth0":          "fe80::1",
		"Spam.Example.":         "spam.example",
		strings.ToUpper(someID): someID,
	} {
		if got, _ := parseAll[Entry](text)[0].MarshalText(); string(got) != want {
			t.Errorf("%q reads as %q, want %q", text, got, want)
		}
	}
	for _, text := range []string{"", "alice", someID[1:], "192.0.2", "192.0.2.256", "192.0.2.7/24", "192.0.2.0/33", "192.0.2.7:80", "*.spam.example", "a b.example"} {
		if new(Entry).UnmarshalText([]byte(text)) == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestQueryNames(t *testing.T) {
	for q, want := range map[question]string{
		addressQuestion("192.0.2.99"):                "99.2.0.192.bl.test.",
		addressQuestion("2001:db8:1:2:3:4:567:89ab"): "b.a.9.8.7.6.5.0.4.0.0.0.3.0.0.0.2.0.0.0.1.0.0.0.8.b.d.0.1.0.0.2.bl.test.",
		ip6Points.present:                            "2.0.0.0.0.0.f.7.f.f.f.f." + strings.Repeat("0.", 20) + "bl.test.",
		{name: "spam.example"}:                       "spam.example.bl.test.",
	} {
		if got := q.in("bl.test"); got != want {
			t.Errorf("%v is asked as %s, want %s", q, got, want)
		}
	}
}
