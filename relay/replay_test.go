package relay_test

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay"
)

// unwatched leaves floodwatch out, so that a test's counters are only counters.
const unwatched = "floodwatch.mode = 'off'\n"

type plainTrace struct{ bytes.Buffer }

// add takes further members, such as `"invite":"a",`.
func (p *plainTrace) add(at time.Duration, publisher, event, members string) {
	when := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC).Add(at).Format(time.RFC3339Nano)
	fmt.Fprintf(p, `{"time":%q,"publisher":%q,"type":"quake",%s"event":%s}`+"\n", when, publisher, members, event)
}

func (p *plainTrace) replay(t *testing.T, policy string) map[string]relay.Outcome {
	t.Helper()
	result, err := relay.Replay(bytes.NewReader(p.Bytes()), parsePolicy(t, policy))
	tb.Check(t, err)
	return byName(t, result)
}

func parsePolicy(t *testing.T, text string) *policies.Policy {
	t.Helper()
	policy, err := policies.Parse("test", []byte(text))
	tb.Check(t, err)
	return policy
}

func byName(t *testing.T, result *relay.Replayed) map[string]relay.Outcome {
	t.Helper()
	outcomes := map[string]relay.Outcome{}
	for _, o := range result.Outcomes {
		decided := o.Accepted
		for _, n := range o.Refused {
			decided += n
		}
		if outcomes[o.Publisher] = o; decided != o.Events {
			t.Errorf("the counts do not add up: %+v", o)
		}
	}
	return outcomes
}

type counts = map[string]int

func expectOutcome(t *testing.T, o relay.Outcome, accepted int, refused counts) {
	t.Helper()
	if o.Accepted != accepted || !maps.Equal(o.Refused, refused) {
		t.Errorf("got %+v, want %d accepted and refused %v", o, accepted, refused)
	}
}

func TestReplaySlowsABurstAndRefusesAFlood(t *testing.T) {
	tb.Long(t)
	var trace plainTrace
	for n := range 12_000 {
		trace.add(0, "backfill", fmt.Sprintf(`{"n":%d}`, n), "")
	}
	trace.add(time.Hour, "backfill", `{}`, "")

	for _, mode := range []string{"enforce", "observe"} {
		o := trace.replay(t, unwatched+"ratelimit.mode = '"+mode+"'")["backfill"]
		if expectOutcome(t, o, 12_001, nil); o.Slowed != 7000 || o.Observed != nil || o.Step != "" {
			t.Errorf("%s: got %+v, want only the 7,000 past the default burst slowed", mode, o)
		}
	}
	// One second's burst, what 30 s of waiting earn, and the event that comes later.
	o := trace.replay(t, unwatched+"ratelimit.identity.events = 10")["backfill"]
	if o.Accepted < 305 || o.Accepted > 311 || o.Refused["rate"] != 12_001-o.Accepted {
		t.Errorf("got %+v, want about 311 accepted and the rest over the rate", o)
	}
}

func TestReplayMakesOneAttemptForEachLine(t *testing.T) {
	var trace plainTrace
	for minute := range 8 {
		for range 3 {
			trace.add(time.Duration(minute)*time.Minute, "station", `{}`, "")
		}
	}
	const twoAtOnce = "[[type]]\nname = 'quake'\nratelimit = { events = 1, burst = 2 }"
	expectOutcome(t, trace.replay(t, twoAtOnce)["station"], 16, counts{"rate": 8})
	expectOutcome(t, trace.replay(t, "greylist.mode = 'enforce'")["station"], 9, counts{"greylisted": 15})
}

func TestReplayRelatesPublishersOnlyAsTheTraceSays(t *testing.T) {
	var trace plainTrace
	members := map[string]string{
		"alone 1": "", "alone 2": "", "other invite": `"invite":"b",`, "other network": `"address":"198.51.100.1",`,
		"invited 1": `"invite":"a",`, "invited 2": `"invite":"a",`, "near 1": `"address":"192.0.2.1",`, "near 2": `"address":"192.0.2.2",`,
	}
	for range 8 {
		for name, member := range members {
			trace.add(0, name, `{}`, member)
		}
	}
	got := trace.replay(t, "[ratelimit]\nipv6_prefix = 32\nsponsor = { events = 0.001, burst = 10 }\nprefix = { events = 0.001, burst = 10 }")
	for _, name := range []string{"alone 1", "alone 2", "other invite", "other network"} {
		expectOutcome(t, got[name], 8, nil)
	}
	for _, pair := range []string{"invited", "near"} {
		if n := got[pair+" 1"].Accepted + got[pair+" 2"].Accepted; n != 10 {
			t.Errorf("the %s publishers got %d events in, want the 10 that they share", pair, n)
		}
	}

	got = trace.replay(t, fmt.Sprintf("[blacklist]\ndeny = ['192.0.2.0/24', '::/0', '%s']\nallow = ['192.0.2.2']", got["alone 2"].ID))
	for name, o := range got {
		if name == "near 1" || name == "alone 2" {
			expectOutcome(t, o, 0, counts{"listed": 8})
		} else {
			expectOutcome(t, o, 8, nil)
		}
	}
}

func TestReplayDoesNotCapConnections(t *testing.T) {
	var trace plainTrace
	for n := range 300 {
		// Names that no credential could have.
		trace.add(0, fmt.Sprintf("10.0.%d.%d", n/256, n%256), `{}`, `"address":"192.0.2.1",`)
	}
	got := trace.replay(t, "[connections]\nmax = 10\nper_prefix = 10\nrate = 1\nburst = 1")
	if len(got) != 300 {
		t.Fatalf("got %d publishers", len(got))
	}
	for _, o := range got {
		expectOutcome(t, o, 1, nil)
	}
}

func TestReplayIsDeterministic(t *testing.T) {
	tb.Long(t)
	var trace plainTrace
	chance := rand.New(rand.NewPCG(1, 2))
	for n := range 2000 {
		name, event := fmt.Sprint("station ", chance.IntN(200)), fmt.Sprintf(`{"depth":%d,"mag":%.1f}`, chance.IntN(900), chance.NormFloat64())
		trace.add(time.Duration(n+chance.IntN(30))*time.Second, name, event, fmt.Sprintf(`"invite":"%d",`, len(name)))
	}
	const policy = "ratelimit.sponsor = { events = 0.2, burst = 3 }\n[[type]]\nname = 'quake'\nattributes.depth = { type = 'int', min = 0, max = 800 }"
	first := trace.replay(t, policy)
	if o := first["station 150"]; o.Refused["rate"] == 0 || o.Accepted == 0 {
		t.Errorf("the policy should bite: %+v", o)
	}
	if !reflect.DeepEqual(first, trace.replay(t, policy)) {
		t.Error("two replays differ")
	}
}

func TestReplayCountsAnEventThatIsTooLarge(t *testing.T) {
	var trace plainTrace
	trace.add(0, "station", fmt.Sprintf(`{"text":%q}`, strings.Repeat("x", 300_000)), "")
	trace.add(0, "station", `{}`, "")
	expectOutcome(t, trace.replay(t, "")["station"], 1, counts{"too-large": 1})
}

func TestReplayHoldsAStrangersAdvertAndMarksANamedOne(t *testing.T) {
	const advert = `"payload":"cheap watches tonight at bargain.example",`
	for members, want := range map[string]string{advert: "marked", advert + `"invite":"open",`: "held"} {
		var trace plainTrace
		for n := range 40 {
			trace.add(time.Duration(n)*time.Second, "seller", fmt.Sprintf(`{"depth":%d,"mag":%d}`, n*n*37%700, n*n%9), members)
		}
		result, err := relay.ReplayEvents(bytes.NewReader(trace.Bytes()), nil)
		tb.Check(t, err)
		fates := counts{}
		for f := range result.Fates {
			fates[f.Outcome]++
		}
		o := byName(t, result)["seller"]
		if fates[want] < 30 || fates[want]+fates["delivered"] != 40 || o.Marked != fates["marked"] || o.Held != fates["held"] {
			t.Errorf("got %v and %+v, want most of the 40 %s, and the counts to agree", fates, o, want)
		}
		if expectOutcome(t, o, 40, nil); o.Advice == "" || o.FlaggedAt != nil {
			t.Errorf("got %+v, want advice and no sweep", o)
		}
		if o = trace.replay(t, "floodwatch.mode = 'observe'")["seller"]; o.Observed["sweep"] < 30 || o.Marked+o.Held > 0 || o.Advice == "" {
			t.Errorf("got %+v, want the advert only observed", o)
		}
	}
}
