package zone

import (
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/weir-relay/weir/blacklist/lists"
)

// updateOf reads steps such as "add NAME A 127.0.0.2", separated by semicolons.
func updateOf(t *testing.T, zone, steps string) *dns.Msg {
	t.Helper()
	origin := zone + "." + parent
	m := new(dns.Msg).SetUpdate(origin)
	verbs := map[string]func([]dns.RR){
		"add": m.Insert, "delete": m.Remove, "clear": m.RemoveRRset, "drop": m.RemoveName,
		"used": m.NameUsed, "unused": m.NameNotUsed, "has": m.RRsetUsed, "lacks": m.RRsetNotUsed, "equals": m.Used,
	}
	for step := range strings.SplitSeq(steps, "; ") {
		verb, record, _ := strings.Cut(step, " ")
		if !strings.Contains(record, " ") {
			record += " A 0.0.0.0" // these verbs use only the name
		}
		rr, err := dns.NewRR("$ORIGIN " + origin + "\n" + record)
		if err != nil {
			t.Fatal(err)
		}
		verbs[verb]([]dns.RR{rr})
	}
	return m
}

func TestUpdates(t *testing.T) {
	s := start(t, testKeys)
	s.list("feed", "", "198.51.100.0/24")
	const other, seven = "add 8.2.0.192 A 127.0.0.2; ", `192.0.2.7 3 é "x"`
	for _, step := range []struct{ zone, steps, rcode, manual string }{
		{"ip4", `unused 7.2.0.192; add 7.2.0.192 TXT "\195\169 " "\"x\""; add 7.2.0.192 A 127.0.0.3`, "NOERROR", seven},
		{"ip4", "add 7.2.0.192 A 127.0.0.3; delete 7.2.0.192 A 127.0.0.4; drop 9.2.0.192; clear 7.2.0.192 MX 1 a", "NOERROR", seven},
		{"ip4", `used 1.100.51.198; unused 2.0.192; has 7.2.0.192 A 0.0.0.0; equals 7.2.0.192 TXT "\195\169 \"x\""`, "NOERROR", seven},

		{"ip4", other + "unused 7.2.0.192", "YXDOMAIN", seven},
		{"ip4", other + "used 8.2.0.192", "NXDOMAIN", seven},
		{"ip4", other + "lacks 7.2.0.192 A 0.0.0.0", "YXRRSET", seven},
		{"ip4", other + "has 7.2.0.192 MX 1 a", "NXRRSET", seven},
		{"ip4", other + "equals 7.2.0.192 A 127.0.0.3; equals 7.2.0.192 A 127.0.0.2", "NXRRSET", seven},
		{"ip4", other + "add test.id." + parent + " A 127.0.0.2", "NOTZONE", seven},
		{"ip4", other + "add 9.2.0.192 A 192.0.2.1", "REFUSED", seven},
		{"ip4", other + "add 9.2.0.192 A 127.0.0.1", "REFUSED", seven},
		{"ip4", other + "add 9.2.0.192 TXT alone", "REFUSED", seven},
		{"ip4", other + "add 9.2.0.192 MX 1 a", "REFUSED", seven},
		{"ip4", other + "add 2.0.192 A 127.0.0.2", "REFUSED", seven},
		{"ip4", other + "add 1.0.0.127 A 127.0.0.2", "REFUSED", seven},
		{"ip4", other + "drop @", "REFUSED", seven},
		{"192.ip4", "add 8.2.0 A 127.0.0.2", "NOTAUTH", seven},

		{"ip4", "clear 7.2.0.192 TXT x; add *.0.10 A 127.0.0.2", "NOERROR", "10.0.0.0/16 2; 192.0.2.7 3"},
		{"ip4", "delete 7.2.0.192 A 127.0.0.3; drop *.0.10", "NOERROR", ""},
		{"ip6", "add *.8.B.d.0.1.0.0.2 A 127.0.0.2", "NOERROR", "2001:db8::/32 2"},
		{"ip6", "clear *.8.b.d.0.1.0.0.2 A 0.0.0.0", "NOERROR", ""},
		{"domain", "add spam.example A 127.0.0.2", "NOERROR", "=spam.example 2"},
		{"domain", "add *.spam.example A 127.0.0.2", "NOERROR", "spam.example 2"},
		{"domain", "drop spam.example", "NOERROR", "*.spam.example 2"},
		{"domain", "drop *.spam.example", "NOERROR", ""},
		{"id", "drop " + someID + "; add " + someID + " A 127.0.0.2", "NOERROR", someID + " 2"},
	} {
		before, serial := s.manual(), s.serial.Load()
		reply := s.ask("tcp", signed(updateOf(t, step.zone, step.steps).SetEdns0(1232, false), "writer"))
		if summary(reply) != step.rcode || s.manual() != step.manual || (s.serial.Load() != serial) != (before != step.manual) {
			t.Fatalf("%s: the list is %q, and the reply\n%v", step.steps, s.manual(), reply)
		}
	}

	s.full.Store(true)
	if got := summary(s.ask("udp", signed(updateOf(t, "id", "drop "+someID), "narrow"))); got != "SERVFAIL" || s.table.Len(lists.Manual) != 1 {
		t.Errorf("an update that was not stored gives %s", got)
	}
}
