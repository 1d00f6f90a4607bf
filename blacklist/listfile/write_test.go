package listfile

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/blacklist/lists"
)

func write(t *testing.T, format string, listings []lists.Listing) (text, lost string) {
	t.Helper()
	var b strings.Builder
	notes, err := Write(&b, format, listings)
	if err != nil {
		t.Fatal(err)
	}
	return b.String(), strings.Join(notes, "\n")
}

func keys(t *testing.T, text string) (all []lists.Key) {
	t.Helper()
	for word := range strings.FieldsSeq(text) {
		k, err := lists.ParseKey(word)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, k)
	}
	return all
}

var reasons = []string{"", "SBL1", "=$1 $$ $", `"q" \065 \`, ":3:x", "# x", "; x", "42", "naïve (a", "192.0.2.9"}

// nested returns a list whose entries overlap, and the subjects that tell them apart.
func nested(t *testing.T, rng *rand.Rand) (list []lists.Listing, probes []lists.Key) {
	for _, k := range keys(t, `45.0.0.0/8 45.1.0.0/16 45.1.2.0/23 45.1.2.0/24 45.1.2.0/30 45.1.2.1 45.1.2.128/26 45.7.7.7 ::2
		2001:db8::/32 2001:db8:4000::/34 2001:db8:4000::1 `+someID+` a.example *.b.example =b.example x.y.a.example =z.y.a.example =w.x.y.a.example`) {
		switch rng.IntN(4) {
		case 0:
		case 1:
			list = append(list, lists.Listing{Key: k, Except: true})
		default:
			list = append(list, lists.Listing{Key: k, Code: []uint8{0, 3, 255}[rng.IntN(3)], Reason: reasons[rng.IntN(len(reasons))]})
		}
	}
	return list, keys(t, `44.0.0.1 45.0.0.1 45.1.0.1 45.1.2.0 45.1.2.1 45.1.2.4 45.1.2.130 45.1.3.1 45.7.7.7 45.7.7.8 45.7.8.8 ::2
		2001:db8::1 2001:db8:4000::1 2001:db8:4000::2 2001:db8:7fff::2 2001:db9::1 `+someID+`
		a.example b.example q.b.example y.a.example q.y.a.example x.y.a.example z.y.a.example q.z.y.a.example w.x.y.a.example q.x.y.a.example`)
}

// answers returns what a list says of each subject.
func answers(list []lists.Listing, probes []lists.Key) (all []string) {
	var table lists.Table
	table.Replace("list", list)
	for _, k := range probes {
		if found, ok := table.Find(time.Time{}, k); ok {
			all = append(all, fmt.Sprintf("%v 127.0.0.%d %s", k, max(found.Code, 2), found.Reason))
		}
	}
	return all
}

func TestExportReadsBack(t *testing.T) {
	for seed := range uint64(100) {
		all, probes := nested(t, rand.New(rand.NewPCG(seed, 0)))
		for _, format := range Formats {
			rich := format == "rbldnsd" || format == "zone"
			var held []lists.Listing
			for _, l := range all {
				if !rich {
					l.Code = 0
				}
				if !rich && !strings.HasPrefix(format, "drop") {
					l.Reason = ""
				}
				if kindsOf(format)&kindOf(l.Key) != 0 && (rich || !l.Except || l.Prefix.IsValid()) {
					held = append(held, l)
				}
			}
			want := answers(held, probes)
			if want == nil {
				continue
			}
			text, lost := write(t, format, held)
			back := read(t, text, "").Listings
			if got := answers(back, probes); !slices.Equal(got, want) {
				t.Fatalf("seed %d, %s:\n got %q\nwant %q", seed, format, got, want)
			}
			if lost == "" && show(back) != show(held) {
				t.Fatalf("seed %d, %s, with nothing said:\n got %s\nwant %s", seed, format, show(back), show(held))
			}
		}
	}
}

func TestExportSaysWhatIsLost(t *testing.T) {
	list := []lists.Listing{
		{Key: lists.AddrKey(netip.MustParseAddr("192.0.2.7")), Code: 4, Reason: "x", Until: time.Now()},
		{Key: lists.Key{Domain: "spam.example"}},
	}
	text, lost := write(t, "netset", list)
	for _, want := range []string{"left out: spam.example", "expiry", "codes", "reasons"} {
		if text != "192.0.2.7\n" || !strings.Contains(lost, want) {
			t.Errorf("no %q for %q in:\n%s", want, text, lost)
		}
	}
	list = append(list, lists.Listing{Key: lists.Key{Domain: "ok.spam.example"}, Except: true})
	var b strings.Builder
	if _, err := Write(&b, "domains", list); err == nil || b.Len() > 0 {
		t.Errorf("an exception was dropped: %q", &b)
	}
}

func TestReasonsStayText(t *testing.T) {
	l := lists.Listing{Key: keys(t, "192.0.2.0/24")[0], Reason: "a\"\n0.0.0.0/0\r$INCLUDE x\x00\xff\u2028" + strings.Repeat("é", 300)}
	for _, format := range []string{"drop", "drop-json", "rbldnsd", "zone"} {
		text, lost := write(t, format, []lists.Listing{l})
		back := read(t, text, "").Listings
		if len(back) != 1 || back[0].Key != l.Key || !strings.HasPrefix(back[0].Reason, `a" 0.0.0.0/0 $INCLUDE x `) || !strings.Contains(lost, "cut") {
			t.Errorf("%s: %s; %s", format, show(back), lost)
		}
	}
}
