package listfile

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/weir-relay/weir/blacklist/lists"
)

const someID = "aaaqeayeaudaocajbifqydiob4ibceqtcqkrmfyydenbwha5dypq"

func show(listings []lists.Listing) string {
	var all []string
	for _, l := range listings {
		s := l.String()
		if l.Except {
			s = "!" + s
		}
		if l.Code != 0 {
			s += fmt.Sprint(" :", l.Code)
		}
		if l.Reason != "" {
			s += " (" + l.Reason + ")"
		}
		all = append(all, s)
	}
	return strings.Join(all, ", ")
}

func read(t testing.TB, text, format string) List {
	t.Helper()
	list, err := Read(strings.NewReader(text), format)
	if err != nil {
		t.Fatal(err)
	}
	return list
}

var samples = []struct{ name, text, format, want, warning string }{
	{"addresses", "# a list\n\n192.0.2.7\n 198.51.100.0/24 # private note\n2001:DB8::/32\n::ffff:192.0.2.9\n192.0.2.7", "plain",
		"192.0.2.7, 198.51.100.0/24, 2001:db8::/32, 192.0.2.9", ""},
	{"counts and remarks", "# IP\tnumber of lists\n192.0.2.7\t9\n192.0.2.8 sent a flood # on Monday\n", "plain", "192.0.2.7, 192.0.2.8 (sent a flood)", ""},
	{"ranges", "192.0.2.1-192.0.2.4\n192.0.2.8 - 192.0.2.15\n2001:db8::-2001:db8::ff\n255.255.255.254-255", "plain",
		"192.0.2.1, 192.0.2.2/31, 192.0.2.4, 192.0.2.8/29, 2001:db8::/120, 255.255.255.254/31", ""},
	{"private", "#\n# netset\n#$Id$\n192.0.2.7\n172.16.0.0/12\n", "plain", "192.0.2.7, 172.16.0.0/12", "private addresses are listed, which your own network may use: 172.16.0.0/12 (line 5)"},
	{"loopback", "::1\n", "plain", "::1", "loopback"},
	{"wide", "224.0.0.0/3\n", "plain", "224.0.0.0/3", "very wide"},
	{"domains", "Spam.Example.\nbücher.example\n_x.0-mail.example ; throwaway\n163.com\n=one.example", "domains",
		"spam.example, xn--bcher-kva.example, _x.0-mail.example (throwaway), 163.com, =one.example", ""},
	{"wildcards", "a.example\n*.b.example\n", "domains", "a.example, *.b.example", "--format rbldnsd"},
	{"ids", strings.ToUpper(someID) + "\n", "ids", someID, ""},
	{"drop", "; Spamhaus DROP List\n; Expires: soon\n192.0.2.0/24 ; SBL1\n2001:db8::/32 ; SBL22\n", "drop", "192.0.2.0/24 (SBL1), 2001:db8::/32 (SBL22)", ""},
	{"drop-json", `{"cidr":"192.0.2.0/24","sblid":"SBL1","rir":"arin"}` + "\n" + `{"type":"metadata","timestamp":1,"size":9,"records":1}`, "drop-json", "192.0.2.0/24 (SBL1)", ""},
	{"drop-json, cut", `{"cidr":"192.0.2.0/24","sblid":"a\u001b[2J\nb"}`, "drop-json", "192.0.2.0/24 (a [2J b)", "may not be whole"},
	{"ip4set", "$TTL 60\n:3:Bad $\n127.0.0.2\n198.51.100\n!198.51.100.7\n192.0.2.1 :4:\n192.0.2.2 $$5 ; kept\n192.0.2.010 ; note\n", "rbldnsd",
		"198.51.100.0/24 :3 (Bad 198.51.100.0/24), !198.51.100.7, 192.0.2.1 :4, 192.0.2.2 :3 ($5 ; kept), 192.0.2.10 :3 (Bad 192.0.2.10)", ""},
	{"dnset", "a.example\n*.b.example\n.c.example\n!ok.c.example\n", "rbldnsd", "=a.example, *.b.example, c.example, !=ok.c.example", "bare name"},
	{"foreign answer", "192.0.2.1 :127.0.1.4:x\n", "rbldnsd", "192.0.2.1 :4 (x)", "127.0.1.4 (line 1)"},
	{"maxrange", "$MAXRANGE4 /24\n198.51\n192.0.2\n", "rbldnsd", "192.0.2.0/24", "198.51.0.0/16 (line 2)"},
	{"zone", `$TTL 1h
$ORIGIN bl.example.
@ SOA ns hostmaster ( 1 1h
	1h 1h 1h )
	NS ns
ns A 192.0.2.53
2.0.0.127 A 127.0.0.2
	TXT "a test"
TEST A 127.0.0.2
7.2.0.192 TXT "caf\195\169 \"x\"" " y"
	A 127.0.0.4
*.100.51.198.bl.example. IN A 127.0.0.2
*.8.b.d.0.1.0.0.2 A 127.0.0.2
spam.co.id A 127.0.0.2
*.spam.co.id A 127.0.0.2
*.below.example A 127.0.0.2
$GENERATE 1-2 $.113.0.203 A 127.0.0.2
` + someID + " A 127.0.0.2\n", "zone",
		`192.0.2.7 :4 (café "x" y), 198.51.100.0/24, 2001:db8::/32, spam.co.id, *.below.example, 203.0.113.1, 203.0.113.2, ` + someID, "A (line 6)"},
	{"transfer", "; <<>> DiG <<>> axfr\nip6.bl.example. 60 IN SOA a. b. 1 1 1 1 1\n*.1.0.2.ip6.bl.example. 60 IN A 127.0.0.2\n" +
		"key. 0 ANY TSIG hmac-sha256. 1700000000 300 32 AAAA 1 NOERROR 0\n*.2.0.2.ip6.bl.example. 60 IN A 127.0.0.2\n", "zone", "2010::/12, 2020::/12", "very wide"},
	{"records alone", "7.2.0.192 IN A 127.0.0.2\n", "zone", "192.0.2.7", ""},
}

func TestRead(t *testing.T) {
	for _, s := range samples {
		t.Run(s.name, func(t *testing.T) {
			utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s.text)
			for how, text := range map[string]string{
				"clean": s.text, "BOM": "\ufeff" + s.text, "UTF-16": utf16, "gzip": zipped(s.text), "gzipped UTF-16": zipped(utf16),
				"CRLF": strings.ReplaceAll(s.text, "\n", "\r\n"), "CR": strings.ReplaceAll(s.text, "\n", "\r"),
				"no last newline": strings.TrimSuffix(s.text, "\n"),
			} {
				list := read(t, text, "")
				if got := show(list.Listings); got != s.want || list.Format != s.format {
					t.Fatalf("%s: read as %s:\n got %s\nwant %s", how, list.Format, got, s.want)
				}
				if got := strings.Join(list.Warnings, "\n"); !strings.Contains(got, s.warning) || s.warning == "" && got != "" {
					t.Fatalf("%s: warnings: %s", how, got)
				}
			}
			if got := show(read(t, s.text, s.format).Listings); got != s.want {
				t.Errorf("with the format given: %s", got)
			}
		})
	}
}

func zipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	fmt.Fprint(w, text)
	w.Close()
	return b.String()
}

func TestRefusals(t *testing.T) {
	whole := zipped(strings.Repeat("192.0.2.7\n", 100))
	for _, c := range []struct{ text, format, want string }{
		{"", "", "empty"},
		{"# nothing\n", "", "lists nothing"},
		{"\n<!DOCTYPE html><title>404</title>", "", "error page"},
		{"ip,reason\n192.0.2.7,scans\n", "", `line 2: "192.0.2.7,scans": this looks like CSV`},
		{`"spam.example"`, "", "no quotes"},
		{"[\n  {\"cidr\": \"192.0.2.0/24\"}\n]", "", "JSON array"},
		{`["192.0.2.7"]`, "", "JSON array"},
		{"404: Not Found", "", "line 1"},
		{"1\x009\x002\x00", "", "UTF-16"},
		{whole[:len(whole)-4], "", "whole"},
		{"192.0.2.7", "csv", "not a list format"},
		{"192.0.2.7/24", "", "write 192.0.2.0/24 for the network or 192.0.2.7"},
		{"192.0.2.7/24", "rbldnsd", "host bits"},
		{"192.0.2.0/33", "", "0 to 32"},
		{"192.0.2.010", "", "octal"},
		{"10.1", "", "--format rbldnsd"},
		{"2001:db8/32", "", "--format rbldnsd"},
		{"192.0.2.256", "", "not an address"},
		{"192.0.2.7:8080", "", "not an address"},
		{"fe80::1%eth0", "", "not an address"},
		{"192.0.2.9-192.0.2.1", "", "lower address"},
		{"192.0.2.9-2001:db8::", "", "same family"},
		{"192.0.2.0 255.255.255.0", "", "more of an address"},
		{"192.0.2.1 to 192.0.2.9", "", "more of an address"},
		{"0.0.0.0 ads.example", "", "hosts file"},
		{"a.example b.example", "", "one entry a line"},
		{"https://spam.example/x", "", "only its domain"},
		{"b\xfccher.example", "", "UTF-8"},
		{"localhost", "", "not an address, a domain or an id"},
		{someID[1:], "", "52 characters"},
		{"spam.example", "netset", "holds no domains"},
		{strings.Repeat("a", 5000), "", "longer than"},
		{`{"asn":64500}`, "", "cidr"},
		{"192.0.2.7 :x:y", "", "after the colon"},
		{"$FOO 1\n192.0.2.7", "rbldnsd", "no such directive"},
		{"$DATASET dnset @\n192.0.2.7", "", "holds names"},
		{"$INCLUDE other.zone\n", "", "not allowed"},
		{"7.2.0.192.bl.example. A 127.0.0.2\n", "", "outside the zone"},
		{"2.0.192 A 127.0.0.2\n", "", "names no address"},
	} {
		if list, err := Read(strings.NewReader(c.text), c.format); err == nil || !strings.Contains(err.Error(), c.want) || list.Listings != nil {
			t.Errorf("%.40q: got %s and %v, want %q", c.text, show(list.Listings), err, c.want)
		}
	}
}

func TestEachBadLineIsNamed(t *testing.T) {
	for text, want := range map[string][]int{
		"192.0.2.7\nbad\x1b[2J\n\n192.0.2.8\n10.1\n": {2, 5},
		"@ SOA a b 1 1 1 1 1\n1.2.0.192 A 127.0.0.x\n2.2.0.192 A 127.0.0.2\n\n3.2.0.999 A 127.0.0.2\n4.2.0.192 FOO 1\n5.2.0.192 A 127.0.0.2\n": {2, 5, 6},
	} {
		_, err := Read(strings.NewReader(text), "")
		bad, ok := errors.AsType[*BadLines](err)
		if !ok || !slices.EqualFunc(bad.Lines, want, func(l BadLine, n int) bool { return l.Number == n }) || strings.Contains(err.Error(), "\x1b") {
			t.Errorf("want lines %v: %v", want, err)
		}
	}
	_, err := Read(strings.NewReader(strings.Repeat("bad\n", 1000)), "")
	if text := err.Error(); strings.Count(text, "\n") != maxNamed+1 || !strings.HasSuffix(text, "and 900 more") {
		t.Error(text)
	}
}

func FuzzRead(f *testing.F) {
	for _, s := range samples {
		f.Add(s.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(strings.ToUpper(text), "$GENERATE") {
			t.Skip("one line makes thousands of records")
		}
		list, _ := Read(strings.NewReader(text), "")
		for _, l := range list.Listings {
			if k, err := lists.ParseKey(l.String()); err != nil || k != l.Key || l.Reason != cleanLine(l.Reason) {
				t.Errorf("%#v is not canonical: %v", l, err)
			}
		}
	})
}

func BenchmarkReadMillion(b *testing.B) {
	for _, c := range []struct{ name, start, line string }{
		{"addresses", "", "45.%d.%d.%d\n"},
		{"domains", "", "mail-%d-%d-%d.example\n"},
		{"rbldnsd", ":2:Listed, see https://bl.example/$\n", "45.%d.%d.%d\n"},
		{"drop-json", "", `{"cidr":"45.%d.%d.%d/32","sblid":"SBL1"}` + "\n"},
		{"zone", "", "%d.%d.%d.45 A 127.0.0.2\n"},
	} {
		b.Run(c.name, func(b *testing.B) {
			text := []byte(c.start)
			for i := range 1_000_000 {
				text = fmt.Appendf(text, c.line, i>>16, i>>8&255, i&255)
			}
			for b.Loop() {
				if list, err := Read(bytes.NewReader(text), ""); len(list.Listings) != 1_000_000 {
					b.Fatal(err)
				}
			}
		})
	}
}
