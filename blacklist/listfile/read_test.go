package listfile

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/internal/textfile"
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
	{"names and addresses", "spam.example\n192.0.2.7\n", "plain", "spam.example, 192.0.2.7", ""},
	{"an address that no dnset has", "spam.example\n4.3.2.81\n81.2.3.240\n", "plain", "spam.example, 4.3.2.81, 81.2.3.240", ""},
	{"names and private addresses", "spam.example\n10.0.0.5\n", "plain", "spam.example, 10.0.0.5", "private"},
	{"names and ranges", "spam.example\n4.3.2.81\n81.2.3.0/24\n", "plain", "spam.example, 4.3.2.81, 81.2.3.0/24", ""},
	{"marked as plain", "# format: plain\nspam.example\n4.3.2.81\n", "plain", "spam.example, 4.3.2.81", ""},
	{"rbldnsd's syntax, forwards", ":2:Listed\nspam.example\n192.0.2.7\n", "rbldnsd", "=spam.example (Listed), 192.0.2.7 (Listed)", "bare name"},
	{"mixed dnset", ":2:Listed\nspam.example\n7.2.0.192\n2.0.0.127\n", "rbldnsd", "=spam.example (Listed), 192.0.2.7 (Listed)", "7.2.0.192 means 192.0.2.7"},
	{"mixed dnset with a TTL", "$TTL 60\n4.3.2.45\nspam.example\n", "rbldnsd", "45.2.3.4, =spam.example", "backwards"},
	{"declared dnset", "$DATASET dnset @\n7.2.0.192\n2.0.192\n", "rbldnsd", "192.0.2.7", "lists nobody by them: 2.0.192 (line 3)"},
	{"hosts", `# Title: a list
127.0.0.1 localhost localhost.localdomain local
127.0.1.1 me.corp.example
255.255.255.255	broadcasthost
::1 ip6-localhost localhost6.localdomain6
fe80::1%lo0 localhost
ff00::0 ip6-localnet
0.0.0.0 0.0.0.0
0.0.0.0 A.example b.example#c.example
127.0.0.1	d_1.example  # e.example
:: a.example
0 f.example 192.0.2.7
192.0.2.9 good.example
`, "hosts", "=a.example, =b.example, =d_1.example, =f.example", "skipped: me.corp.example (line 3), good.example (line 13)"},
	{"rpz", `$TTL 30
@ SOA localhost. root.localhost. (
	1 ; serial
	300 1800 604800 30 )
  NS localhost.
;
a.example CNAME . ; Malware (2020), "quoted
*.a.example CNAME .
ok.a.example CNAME rpz-passthru.
old.a.example CNAME old.a.example.
B.example 60 IN CNAME *.
*.zip CNAME rpz-drop.
sunk.example A 0.0.0.0
	AAAA ::
32.7.2.0.192.rpz-ip CNAME .
24.0.100.51.198.rpz-client-ip CNAME rpz-drop.
32.9.100.51.198.rpz-client-ip CNAME rpz-passthru.
48.zz.1.db8.2001.rpz-ip CNAME .
128.57.zz.db8.2001.rpz-ip CNAME .
128.8.7.6.5.4.3.db8.2001.rpz-ip CNAME .
search.example CNAME safe.search.example.
slow.example CNAME rpz-tcp-only.
ns.example.rpz-nsdname CNAME .
32.1.2.0.192.rpz-nsip CNAME .
* CNAME .
`, "rpz", "a.example, !=ok.a.example, !=old.a.example, =b.example, *.zip, =sunk.example, 192.0.2.7, 198.51.100.0/24, !198.51.100.9, 2001:db8:1::/48, 2001:db8::57, 2001:db8:3:4:5:6:7:8",
		"search.example (line 21), slow.example (line 22)\nrules about name servers are skipped: ns.example.rpz-nsdname (line 23), 32.1.2.0.192.rpz-nsip (line 24)\nrules about names"},
	{"rpz as BIND saves it", "$ORIGIN .\nrpz.example IN SOA a. b. 1 1 1 1 1\n$ORIGIN example.rpz.example.\na CNAME .\n$ORIGIN rpz-ip.rpz.example.\n32.7.2.0.192 CNAME .\nb.example.rpz.example. CNAME .\n", "rpz", "=a.example, 192.0.2.7, =b.example", ""},
	{"rules alone", "a.example CNAME .\n", "rpz", "=a.example", ""},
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
		{"0.0.0.0 ads.example", "plain", "--format hosts"},
		{"0.0.0.0 ads.example\n192.0.2.7", "", "an address and then names"},
		{"0.0.0.0 ads.example/x", "", "not a domain"},
		{"127.0.0.1 localhost\n10.0.0.5 printer.corp.example", "", "real address"},
		{"24.7.2.0.192.rpz-ip CNAME .", "", "network's address backwards"},
		{"64.zz.1.zz.2001.rpz-ip CNAME .", "", "network's address backwards"},
		{"a.example CNAME .\n$INCLUDE other.rpz", "", "not allowed"},
		{"@ SOA a b 1 1 1 1 1\na.example CNAME garden.example.", "", "--format rpz"},
		{"spam.example\n7.2.0.192", "", "--format dnset"},
		{"spam.example\n4.3.2.81", "", "--format dnset"},
		{"spam.example\n4.3.2.81\n10.3.2.81", "", "--format dnset"},
		{"spam.example\n7.2.0.192\n192.0.2.8", "", "--format dnset"},
		{"spam.example\n7.2.0.192\n46.0.0.0/8", "", "--format dnset"},
		{":2:x\nspam.example\n7.2.0.192\n192.0.2.8", "", "--format dnset"},
		{"spam.example\n2.0.0.127\n4.3.2.1", "", "--format dnset"},
		{"spam.example\n240.3.2.45\n4.3.2.1", "", "--format dnset"},
		{".spam.example\n45.3.2.1", "", "--format dnset"},
		{":2:x\n2.0.0.127\n4.3.2.1", "", "--format dnset"},
		{"spam.example\n45.3.2.1\n46.0.0.0/8", "rbldnsd", "--format dnset"},
		{"spam.example\n127.0.0.2\n45.3.2.1", "rbldnsd", "--format dnset"},
		{"stray.example\n" + strings.Repeat("45.3.2.1\n", 11), "rbldnsd", "--format dnset"},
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
		{"$DATASET dnset @\n192.0.2.0/24", "", "holds names"},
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

func TestAPlainExportIsNotTakenForADnset(t *testing.T) {
	for text, mark := range map[string]string{"spam.example\n4.3.2.81\n": plainMark + "\n", "spam.example\n192.0.2.7\n": ""} {
		var out strings.Builder
		listings := read(t, text, "plain").Listings
		if _, err := Write(&out, "plain", listings); err != nil || out.String() != mark+text || !slices.Equal(read(t, out.String(), "").Listings, listings) {
			t.Errorf("%q, %v", out.String(), err)
		}
	}
}

// repeated is a file of one line, again and again. It counts what is read.
type repeated struct {
	first, line string
	read        int
}

func (r *repeated) Seek(int64, int) (int64, error) { r.read = 0; return 0, nil }

func (r *repeated) Read(b []byte) (n int, _ error) {
	if r.read > 2*maxRecord {
		return 0, io.EOF
	}
	if n = copy(b, r.first[min(r.read, len(r.first)):]); n == 0 {
		n = copy(b, r.line[(r.read-len(r.first))%len(r.line):])
	}
	r.read += n
	return n, nil
}

func TestLongLinesAndRecordsAreRefusedEarly(t *testing.T) {
	for want, r := range map[string]*repeated{
		"line 2 is longer than 1 MiB": {first: "192.0.2.7\n# ", line: strings.Repeat("a", 1000)},
		"record is longer than 1 MiB": {first: "$ORIGIN bl.example.\na.example TXT (\n", line: strings.Repeat("a ", 500) + "\n"},
	} {
		if _, err := Read(r, ""); err == nil || !strings.Contains(err.Error(), want) || r.read > maxRecord*5/4 {
			t.Errorf("after %d bytes: %.200v", r.read, err)
		}
	}
}

func TestARefusedFileKeepsNoListings(t *testing.T) {
	lines := textfile.NewLines(strings.NewReader("a.example\nb.example\na.example\n"), 1)
	trial := collector{format: "plain"}
	if err := trial.read(lines); err != nil || trial.listings != nil || len(trial.hashes) != 2 {
		t.Errorf("%v: %+v", err, trial)
	}
	trial = collector{format: "plain", hashes: make([]uint64, maxListings)}
	for i := range trial.hashes {
		trial.hashes[i] = uint64(i)
	}
	if err := trial.read(textfile.NewLines(strings.NewReader("a.example"), 1)); err == nil || !strings.Contains(err.Error(), "more than 4194304 entries") {
		t.Error(err)
	}
}

func TestALongPipeIsReadWhole(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	text := "a.example\n" + strings.Repeat("#"+strings.Repeat("x", maxHeld/100)+"\n", 101) + "b.example"
	list, err := Read(struct{ io.Reader }{strings.NewReader(text)}, "")
	if left, _ := os.ReadDir(dir); err != nil || show(list.Listings) != "a.example, b.example" || len(left) > 0 {
		t.Error(list, err, left)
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
