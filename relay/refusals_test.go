package relay_test

import (
	"bytes"
	"encoding/base64"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/rawclient"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
)

// These tests use real sockets and a client that makes none of the SDK's checks.

func wantRefusal(t *testing.T, err error, reason wire.Reason, says string) {
	t.Helper()
	r, _ := errors.AsType[*wire.Refusal](err)
	if r == nil || r.Reason != reason || !strings.Contains(r.Message, says) {
		t.Fatalf("got %#v, want a refusal for %s that says %q", err, reason, says)
	}
}

// wantAnswers compares an ack with one reason for each event from first on. An
// empty reason means admitted.
func wantAnswers(t *testing.T, ack wire.Ack, first uint64, want ...wire.Reason) {
	t.Helper()
	got := make([]wire.Reason, ack.Next-first)
	for _, x := range ack.Refused {
		for i := range x.Count {
			got[x.Seq+i-first] = x.Refusal.Reason
		}
	}
	if !slices.Equal(got, want) || ack.Stop != nil {
		t.Fatalf("got the answers %q and the stop %v, want %q", got, ack.Stop, want)
	}
}

// wantNothingForwarded shows, by the relay's own count, that no event got through.
func wantNothingForwarded(t *testing.T, b *tb.Bed, reason wire.Reason) {
	t.Helper()
	if admitted, refusals := b.Metric("weir_admitted_events_total"), b.Refusals(policies.Enforce, string(reason)); admitted != 0 || refusals == 0 {
		t.Fatalf("the relay counts %d events admitted and %d refusals for %s", admitted, refusals, reason)
	}
}

func TestForgedPacketsEndTheConnection(t *testing.T) {
	type attempt func(r *tb.Raw, own, other *identity.Identity) []byte
	flip := func(fromEnd int) attempt {
		return func(r *tb.Raw, own, _ *identity.Identity) []byte {
			packet := rawclient.Sign(own.Key, r.Header("quake"), tb.Count(0, 1)...)
			packet[len(packet)-fromEnd] ^= 1
			return packet
		}
	}
	for name, c := range map[string]struct {
		attempt attempt
		reason  wire.Reason
	}{
		"a flipped bit in the event":     {flip(1), wire.BadSignature},
		"a flipped bit in the salt":      {flip(10), wire.BadSignature},
		"a flipped bit in the signature": {flip(50), wire.BadSignature},
		"a wrong key": {func(r *tb.Raw, own, other *identity.Identity) []byte {
			packet := rawclient.Sign(other.Key, r.Header("quake"), tb.Count(0, 1)...)
			return bytes.Replace(packet, other.Credential.Key(), own.Credential.Key(), 1)
		}, wire.BadSignature},
		"another's packet": {func(r *tb.Raw, _, other *identity.Identity) []byte {
			return rawclient.Sign(other.Key, rawclient.Header(other, r.Header("").Ingress, "quake"), tb.Count(0, 1)...)
		}, wire.Replay},
		"a packet for another relay": {func(_ *tb.Raw, own, _ *identity.Identity) []byte {
			return rawclient.Sign(own.Key, rawclient.Header(own, identity.ID{1}, "quake"), tb.Count(0, 1)...)
		}, wire.Replay},
		"another's credential": {func(r *tb.Raw, own, other *identity.Identity) []byte {
			return rawclient.Sign(own.Key, rawclient.Header(other, r.Header("").Ingress, "quake"), tb.Count(0, 1)...)
		}, wire.Untrusted},
		"a subscription as events": {func(r *tb.Raw, own, _ *identity.Identity) []byte {
			h := r.Header("quake")
			h.Kind = pla.KindSubscription
			return rawclient.Sign(own.Key, h, tb.Count(0, 1)...)
		}, wire.Malformed},
	} {
		t.Run(name, func(t *testing.T) {
			b := tb.Start(t, tb.Loopback(), "")
			own, other := b.Issue("own", tb.Publish("quake")), b.Issue("other", tb.Publish("quake"))
			r := b.Raw(own, "quake")
			r.Post(0, c.attempt(r, own, other))
			wantRefusal(t, r.Closed(), c.reason, "")
			wantNothingForwarded(t, b, c.reason)
		})
	}
}

func TestAForgeryCostsItsVictimNothing(t *testing.T) {
	b := tb.Start(t, tb.Loopback(), "")
	id := b.Issue("victim", tb.Publish("quake"), tb.Rate(0.001, 5))
	r := b.Raw(id, "quake")
	h := r.Header("quake")
	packet := rawclient.Sign(id.Key, h, tb.Count(0, 5)...)
	packet[len(packet)-1] ^= 1
	r.Post(0, packet)
	wantRefusal(t, r.Closed(), wire.BadSignature, "")
	wantAnswers(t, b.Raw(id, "quake").Publish(h, tb.Count(0, 5)...), 0, "", "", "", "", "")
}

func TestBadCredentials(t *testing.T) {
	b := tb.Start(t, tb.Loopback(), "")
	good := b.Issue("good", tb.Publish("quake"))
	unsigned := func() string {
		holder, issuers, _ := strings.Cut(good.Credential.String(), "~")
		parts := strings.Split(holder, ".")
		header, err := base64.RawURLEncoding.DecodeString(parts[0])
		tb.Check(t, err)
		header = bytes.Replace(header, []byte("EdDSA"), []byte("none"), 1)
		return base64.RawURLEncoding.EncodeToString(header) + "." + parts[1] + ".~" + issuers
	}
	expired, foreign := b.Issue("expired", tb.Lasting(-time.Hour)), tb.NewOrganisation(t).Issue("foreign", tb.Publish("quake"))
	for name, c := range map[string]struct {
		id     *identity.Identity
		chain  string
		reason wire.Reason
	}{
		"expired":   {expired, expired.Credential.String(), wire.Expired},
		"foreign":   {foreign, foreign.Credential.String(), wire.Untrusted},
		"alg: none": {good, unsigned(), wire.Untrusted},
		"stolen":    {&identity.Identity{Key: tb.NewKey(t)}, good.Credential.String(), wire.Untrusted},
		"missing":   {good, "", wire.Untrusted},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := b.Greet(c.id, "", wire.Hello{Time: time.Now(), Credential: c.chain})
			wantRefusal(t, err, c.reason, "")
		})
	}
	b.Raw(good, "quake")
}

func TestAReplayGetsItsFirstAnswerAndCostsNothing(t *testing.T) {
	b := tb.Start(t, tb.Loopback(), "")
	id := b.Issue("net", tb.Publish("quake: n <> 1"), tb.Rate(0.001, 5))
	seen, r := b.Raw(b.Issue("reader", tb.Subscribe("*"), tb.Wide)), b.Raw(id, "quake")
	if refusal := seen.Claim(pla.KindSubscription, "quake", ""); refusal != nil {
		t.Fatal(refusal)
	}
	h := r.Header("quake")
	packet := rawclient.Sign(id.Key, h, tb.Count(0, 3)...)
	for _, conn := range []*tb.Raw{r, r, b.Raw(id, "quake")} {
		conn.Post(0, packet)
		wantAnswers(t, conn.Ack(), 0, "", wire.NotGranted, "")
	}
	// A resend may be cut differently, and only its new events are charged.
	h.First = 1
	wantAnswers(t, b.Raw(id, "quake").Publish(h, tb.Count(1, 3)...), 1, wire.NotGranted, "")
	h.First = 3
	wantAnswers(t, r.Publish(h, tb.Count(3, 5)...), 3, "", "")

	seen.Next(wire.KindCredential)
	var got []uint64
	for range 2 {
		var p pla.Packet
		tb.Check(t, p.Parse(seen.Next(wire.KindDeliver)[16:]))
		for _, leaf := range p.Leaves {
			got = append(got, p.First+uint64(leaf.Index))
		}
	}
	if !slices.Equal(got, []uint64{0, 2, 3, 4}) || b.Refusals(policies.Enforce, "replay") != 3 {
		t.Fatalf("forwarded %v and counted %d replays", got, b.Refusals(policies.Enforce, "replay"))
	}
}

func TestAnOverlappingResendIsDecidedFromWhereItIsNew(t *testing.T) {
	b := tb.Start(t, tb.Loopback(), "")
	sub, r := b.Watch("quake"), b.Raw(b.Issue("net", tb.Publish("quake: n <> 1 AND n <> 3")), "quake")
	h := r.Header("quake")
	wantAnswers(t, r.Publish(h, tb.Count(0, 2)...), 0, "", wire.NotGranted)
	wantAnswers(t, r.Publish(h, tb.Count(0, 5)...), 0, "", wire.NotGranted, "", wire.NotGranted, "")
	tb.Expect(t, sub, `{"n":0}`, `{"n":2}`, `{"n":4}`)
}

func TestAPacketCannotOvertakeAnUndecidedOne(t *testing.T) {
	b := tb.Start(t, tb.Loopback(), "")
	id := b.Issue("net", tb.Publish("quake"))
	r := b.Raw(id, "quake")
	h := r.Header("quake")
	h.First = 5
	if ack := r.Publish(h, tb.Count(5, 6)...); ack.Next != 5 || ack.Stop == nil || !ack.Stop.Temporary {
		t.Fatalf("got %+v, want a temporary stop", ack)
	}
	// After a restart the relay takes up a stream where its sender resumes, and
	// does not pretend to know what came before.
	r.Post(wire.FlagResume, rawclient.Sign(id.Key, h, tb.Count(5, 6)...))
	wantAnswers(t, r.Ack(), 5, "")
	h.First = 4
	wantAnswers(t, r.Publish(h, tb.Count(4, 6)...), 4, wire.Replay, "")
}

func TestStalePackets(t *testing.T) {
	for says, change := range map[string]func(*pla.Header){
		"ago":                  func(h *pla.Header) { h.Time = h.Time.Add(-40 * time.Second) },
		"ahead":                func(h *pla.Header) { h.Time = h.Time.Add(time.Minute) },
		"after its own expiry": func(h *pla.Header) { h.Expiry = h.Time.Add(-time.Second) },
		"shorter streams":      func(h *pla.Header) { h.Expiry = h.Time.Add(time.Hour) },
	} {
		b := tb.Start(t, tb.Loopback(), "")
		r := b.Raw(b.Issue("net", tb.Publish("quake")), "quake")
		h := r.Header("quake")
		change(&h)
		wantRefusal(t, r.Publish(h, tb.Count(0, 1)...).Stop, wire.Stale, says)
		wantNothingForwarded(t, b, wire.Stale)
	}
}

const flightSchema = `
[[type]]
name = "flight"
[type.attributes]
dep_delay = { type = "int", min = -60, max = 1500 }
origin = { type = "string", values = ["EWR", "JFK", "LGA"] }
`

func TestEventsOutsideGrantOrSchema(t *testing.T) {
	b := tb.Start(t, tb.Loopback(), flightSchema)
	id := b.Issue("UA", tb.Publish("flight: carrier = 'UA'"), tb.Publish("weather"))
	sub, r := b.Watch("*"), b.Raw(id, "flight")
	first, last := `{"carrier":"UA","dep_delay":1500}`, `{"carrier":"UA","origin":"JFK"}`
	r.Post(0, rawclient.SignLeaves(id.Key, r.Header("flight"),
		tb.Event("%s", first).Bytes(),
		tb.Event(`{"carrier":"AA"}`).Bytes(),
		tb.Event(`{"carrier":"UA","dep_delay":1501}`).Bytes(),
		tb.Event(`{"carrier":"UA","origin":"SFO"}`).Bytes(),
		[]byte("not an event"),
		make([]byte, event.MaxSize+1),
		tb.Event("%s", last).Bytes(),
	))
	ack := r.Ack()
	wantAnswers(t, ack, 0, "", wire.NotGranted, wire.Schema, wire.Schema, wire.Schema, wire.TooLarge, "")
	wantRefusal(t, ack.Refused[1].Refusal, wire.Schema, `"dep_delay" is 1501, which is above the maximum of 1500`)
	tb.Expect(t, sub, first, last)

	wantRefusal(t, r.Publish(r.Header("quake"), tb.Count(0, 1)...).Stop, wire.NotGranted, "no publish grant")
	wantRefusal(t, r.Publish(r.Header("weather"), tb.Count(0, 1)...).Refused[0].Refusal, wire.NotGranted, "not advertised")
	if refusal := r.Claim(pla.KindAdvertisement, "weather", "n > 0"); refusal != nil {
		t.Fatal(refusal)
	}
	wantAnswers(t, r.Publish(r.Header("weather.wind"), tb.Count(0, 2)...), 0, wire.NotGranted, "")
}

func TestASenderThatIgnoresCredit(t *testing.T) {
	b := tb.Start(t, tb.Loopback(), "")
	// The limit is the relay's. To exceed a credential's is a flood, which has its own test.
	b.Reload("[ratelimit.identity]\nevents = 0.001\nburst = 10")
	r := b.Raw(b.Issue("flooder", tb.Publish("quake")), "quake")
	if r.Credit.Events != 10 {
		t.Fatalf("the first credit is %+v, want the burst of 10", r.Credit)
	}
	h := r.Header("quake")
	wantRefusal(t, r.Publish(h, tb.Count(0, 11)...).Stop, wire.Rate, "credit")
	wantNothingForwarded(t, b, wire.Rate)

	// One at a time gets it no further than its burst.
	for h.First = 0; h.First < 10; h.First++ {
		wantAnswers(t, r.Publish(h, tb.Count(0, 1)...), h.First, "")
	}
	ack := r.Publish(h, tb.Count(0, 1)...)
	if wantRefusal(t, ack.Stop, wire.Rate, "credit"); !ack.Stop.Temporary || ack.Stop.Retry() < time.Minute {
		t.Fatalf("got %+v, want to be told when to retry", ack.Stop)
	}
}

func TestObserveModeRefusesOnlyForgeries(t *testing.T) {
	b := tb.Start(t, tb.Loopback(), `extends = "observe"`+"\n[blacklist]\ndeny = [\"127.0.0.1\"]\n"+flightSchema)
	id := b.Issue("net", tb.Publish("flight"), tb.Subscribe("quake"), tb.Rate(0.001, 1))
	r := b.Raw(id, "flight")
	if refusal := r.Claim(pla.KindSubscription, "quake", ""); refusal != nil {
		t.Fatal(refusal)
	}
	bad := tb.Event(`{"origin":"SFO"}`)
	wantAnswers(t, r.Publish(r.Header("flight"), bad, bad), 0, "", "")
	for _, reason := range []string{"listed", "black-hole", "rate", "schema"} {
		if b.Refusals(policies.Observe, reason) == 0 || b.Refusals(policies.Enforce, reason) != 0 {
			t.Errorf("%s was not counted as observed only", reason)
		}
	}
	packet := rawclient.Sign(id.Key, r.Header("flight"), bad)
	packet[len(packet)-1] ^= 1
	r.Post(0, packet)
	wantRefusal(t, r.Closed(), wire.BadSignature, "")
}

func TestStreamsAreBoundedByRefusingNewOnes(t *testing.T) {
	tb.Long(t)
	b := tb.Start(t, tb.Loopback(), "")
	r := b.Raw(b.Issue("net", tb.Publish("quake")), "quake")
	first, e := r.Header("quake"), tb.Count(0, 1)
	ack, streams := r.Publish(first, e...), 0
	for ; ack.Stop == nil && streams < 10000; streams++ {
		ack = r.Publish(r.Header("quake"), e...)
	}
	if wantRefusal(t, ack.Stop, wire.Rate, "streams"); streams != 8192 {
		t.Fatalf("%d streams were taken, want 8192", streams)
	}
	first.Time = time.Now()
	wantAnswers(t, r.Publish(first, e...), 0, "")
	if b.Metric("weir_admitted_events_total") != 8192 {
		t.Fatal("the oldest stream was forgotten, and its replay admitted")
	}
}
