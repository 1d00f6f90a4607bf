package relay_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/rawclient"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay"
)

// whileRecording runs a test on a virtual clock, against a relay that records in dir.
func whileRecording(t *testing.T, policy string, size int64, test func(t *testing.T, b *tb.Bed, dir string)) {
	synctest.Test(t, func(t *testing.T) {
		dir := filepath.Join(t.TempDir(), "recording")
		test(t, tb.StartAtHome(t, tb.Memory(), policy, func(cfg relay.Config) (*relay.Relay, error) {
			cfg.Record, cfg.RecordSize = dir, size
			return relay.NewWithoutStore(cfg)
		}), dir)
	})
}

func replayPath(t *testing.T, path, policy string) (*relay.Replayed, error) {
	t.Helper()
	in, err := relay.OpenTrace(path)
	tb.Check(t, err)
	defer in.Close()
	return relay.Replay(in, parsePolicy(t, policy))
}

// replayWhole waits until the relay has written all it has, and expects no warning.
func replayWhole(t *testing.T, path, policy string) map[string]relay.Outcome {
	t.Helper()
	synctest.Wait()
	result, err := replayPath(t, path, policy)
	if err != nil || len(result.Warnings) > 0 {
		t.Fatalf("got %+v, error %v", result, err)
	}
	return byName(t, result)
}

func segmentsOf(t *testing.T, dir string) []string {
	t.Helper()
	synctest.Wait()
	paths, err := filepath.Glob(filepath.Join(dir, "segment-*"))
	tb.Check(t, err)
	return paths
}

// sendDepths publishes n events, and counts the answers as the SDK gives them.
func sendDepths(t *testing.T, c *client.Client, eventType string, n int) (accepted int, refused counts) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	receipts, refused := make([]client.Receipt, n), counts{}
	for i := range receipts {
		var err error
		receipts[i], err = c.Send(ctx, eventType, tb.Event(`{"n":%d,"depth":%d}`, i, i%10*100))
		tb.Check(t, err)
	}
	for _, receipt := range receipts {
		err := receipt.Wait(ctx)
		if r, ok := errors.AsType[*client.Refusal](err); ok {
			refused[r.Reason]++
			continue
		}
		tb.Check(t, err)
		accepted++
	}
	return accepted, refused
}

const depthSchema = "[[type]]\nname = 'quake'\nattributes.n = { type = 'int' }\nattributes.depth = { type = 'int', min = 0, max = %d }\n"

func TestReplayGivesTheLiveRelaysDecisions(t *testing.T) {
	// The type's own budget stops packets, which the SDK sends again, in the end on a new stream.
	policy := unwatched + fmt.Sprintf(depthSchema, 800) + "[[type]]\nname = 'scarce'\nratelimit = { events = 0.1, burst = 5 }"
	whileRecording(t, policy, 0, func(t *testing.T, b *tb.Bed, dir string) {
		type answers struct {
			accepted int
			refused  counts
		}
		live := map[string]answers{}
		publish := func(name, eventType string, n int, options ...tb.Option) {
			accepted, refused := sendDepths(t, b.Dial(b.Issue(name, options...)), eventType, n)
			live[name] = answers{accepted, refused}
		}
		publish("paced", "quake", 3000, tb.Publish("quake"), tb.Rate(500, 100))
		publish("fenced", "quake", 100, tb.Publish("quake: depth < 300"))
		publish("resending", "scarce", 40, tb.Publish("scarce"))
		publish("renewed", "other", 300, tb.Publish("other"), tb.Rate(1, 1), tb.Renewing(time.Minute, time.Hour))
		if live["paced"].refused["schema"] != 300 || live["fenced"].refused["not-granted"] != 70 || b.Refusals(policies.Enforce, "rate") < 30 {
			t.Fatalf("the live relay should have refused more: %v", live)
		}

		forger := b.Issue("forger", tb.Publish("quake"))
		raw := b.Raw(forger, "quake")
		packet := rawclient.Sign(forger.Key, raw.Header("quake"), tb.Count(0, 2)...)
		packet[len(packet)-1] ^= 1
		raw.Post(0, packet)
		live["forger"] = answers{0, counts{string(raw.Closed().Reason): 2}}

		greedy := b.Raw(b.Issue("greedy", tb.Subscribe("quake")))
		wantRefusal(t, greedy.Claim(pla.KindSubscription, "quake", "depth >= 0 OR depth < 0"), wire.BlackHole, "every event")
		banned, revoked := b.Issue("banned"), b.Issue("revoked")
		tb.Call(b, admin.Ban, admin.ListRequest{Target: banned.Credential.ID().String()})
		tb.Call(b, admin.Revoke, admin.Target{Target: revoked.Credential.ID().String()})
		for _, id := range []*identity.Identity{banned, revoked} {
			if _, err := b.Greet(id, "", rawclient.Hello(id)); err == nil {
				t.Fatalf("%s was let in", id.Credential.Name())
			}
		}

		got := replayWhole(t, dir, policy)
		for name, want := range live {
			if expectOutcome(t, got[name], want.accepted, want.refused); got[name].Slowed > 0 {
				t.Errorf("the replay slowed what had already kept its pace: %+v", got[name])
			}
		}
		for name, reason := range map[string]string{"greedy": "black-hole", "banned": "listed", "revoked": "revoked"} {
			if !maps.Equal(got[name].RefusedRequests, counts{reason: 1}) {
				t.Errorf("got %+v, want one request refused for %s", got[name], reason)
			}
		}

		got = replayWhole(t, dir, unwatched+"blackhole.mode = 'observe'")
		expectOutcome(t, got["paced"], 3000, nil)
		expectOutcome(t, got["resending"], 40, nil)
		if o := got["greedy"]; o.RefusedRequests != nil || o.ObservedRequests["black-hole"] != 1 {
			t.Errorf("under observation, got %+v", o)
		}
	})
}

func TestReplayTriesAnotherPolicyOnARecording(t *testing.T) {
	whileRecording(t, unwatched+"blacklist.deny = ['203.0.113.9']", 0, func(t *testing.T, b *tb.Bed, dir string) {
		for _, name := range []string{"a", "b", "c"} {
			sendDepths(t, tb.Dial(t, b.Config(b.Issue(name, tb.Publish("quake")), "192.0.2.1")), "quake", 400)
		}
		wantHeld(t, b.Raw(b.Issue("reader", tb.Subscribe("quake"))), pla.KindSubscription, "quake", "depth < 700")
		denied := b.Issue("denied")
		_, err := b.Greet(denied, "203.0.113.9", rawclient.Hello(denied))
		wantRefusal(t, err, wire.Listed, "deny list")
		patient := b.Dial(b.Issue("patient", tb.Publish("other")))
		sendDepths(t, patient, "other", 3)
		time.Sleep(2 * time.Minute)
		sendDepths(t, patient, "other", 4)

		try := func(policy string) map[string]relay.Outcome { return replayWhole(t, dir, unwatched+policy) }
		for name, o := range try("") {
			if o.Accepted != o.Events || o.RefusedRequests != nil {
				t.Errorf("with no deny entry, %s got %+v", name, o)
			}
		}
		expectOutcome(t, try(fmt.Sprintf(depthSchema, 400))["a"], 200, counts{"schema": 200})
		expectOutcome(t, try("blacklist.deny = ['192.0.2.0/24']")["b"], 0, counts{"listed": 400})
		expectOutcome(t, try("blackhole.max_advertised_share = 0.5")["c"], 0, counts{"black-hole": 400})
		expectOutcome(t, try("greylist = { mode = 'enforce', delay = '1m' }")["patient"], 4, counts{"greylisted": 3})
		o := try("ratelimit.identity.events = 100")["a"]
		if expectOutcome(t, o, 400, nil); o.Slowed != 300 {
			t.Errorf("got %+v, want all past the burst slowed", o)
		}
		if o := try("blackhole.max_share = 0.5")["reader"]; o.RefusedRequests["black-hole"] != 1 || !strings.Contains(o.Why["black-hole"], "of the recent traffic") {
			t.Errorf("got %+v, want the subscription refused by its share", o)
		}
	})
}

func TestReplayNeverLocksAnAdminOut(t *testing.T) {
	whileRecording(t, "", 0, func(t *testing.T, b *tb.Bed, dir string) {
		for _, id := range []*identity.Identity{b.Issue("first"), b.Issue("second"), b.Issue("admin", tb.Role(identity.RoleAdmin))} {
			tb.Dial(t, b.Config(id, "192.0.2.1"))
		}
		got := replayWhole(t, dir, "connections = { rate = 1, burst = 1 }")
		if got["first"].RefusedRequests != nil || got["second"].RefusedRequests["rate"] != 1 || got["admin"].RefusedRequests != nil {
			t.Errorf("got %+v, want only the second refused", got)
		}
	})
}

func TestRecordingIsBoundedAndEachSegmentStandsAlone(t *testing.T) {
	const size = 256 << 10
	whileRecording(t, unwatched, size, func(t *testing.T, b *tb.Bed, dir string) {
		tb.Check(t, os.WriteFile(filepath.Join(dir, "notes.txt"), nil, 0o600))
		station, reader := b.Issue("station", tb.Publish("quake")), b.Issue("reader", tb.Subscribe("quake"))
		for run := range 3 {
			c, silent := b.Dial(station), b.Raw(reader)
			wantHeld(t, silent, pla.KindSubscription, "quake", "depth = 5")
			for range 40 {
				sendDepths(t, c, "quake", 100)
			}
			tb.Check(t, errors.Join(c.Close(), silent.NetConn().Close()))
			if b.Stop(); run < 2 {
				b.Run(unwatched)
			}
		}

		var total int64
		var events int
		for _, path := range segmentsOf(t, dir) {
			info, err := os.Stat(path)
			tb.Check(t, err)
			if total += info.Size(); info.Mode().Perm() != 0o600 {
				t.Errorf("%s has the mode %v", path, info.Mode())
			}
			got := replayWhole(t, path, unwatched+"[[type]]\nname = 'quake'\nattributes.n = { type = 'int' }\nattributes.depth = { type = 'int', min = 5, max = 5 }\nschema.mode = 'off'")
			expectOutcome(t, got["station"], got["station"].Events, nil)
			if events += got["station"].Events; got["station"].Events > 0 && got["reader"].RefusedRequests["black-hole"] != 1 {
				t.Errorf("%s lacks the standing subscription: %+v", path, got)
			}
		}
		if total > size || total < size*3/4 || events == 0 || events >= 12_000 {
			t.Errorf("the recording has %d bytes of its %d, and %d events", total, size, events)
		}
		expectOutcome(t, replayWhole(t, dir, unwatched)["station"], events, nil)
		if _, err := os.Stat(filepath.Join(dir, "notes.txt")); err != nil {
			t.Error(err)
		}
	})
}

func TestReplayOfADamagedRecording(t *testing.T) {
	whileRecording(t, "", 0, func(t *testing.T, b *tb.Bed, dir string) {
		station := b.Issue("station", tb.Publish("quake"))
		for n := range 2 {
			tb.Check(t, tryPublish(t, b.Config(station, ""), n))
			b.Stop()
			b.Run("")
		}
		first := segmentsOf(t, dir)[0]
		whole, err := os.ReadFile(first)
		tb.Check(t, err)
		replayWith := func(text []byte) (*relay.Replayed, error) {
			tb.Check(t, os.WriteFile(first, text, 0o600))
			return replayPath(t, dir, "")
		}
		for cut := bytes.IndexByte(whole, ','); cut < len(whole); cut += 1 + cut/20 {
			if result, err := replayWith(whole[:cut]); err != nil || byName(t, result)["station"].Accepted == 0 {
				t.Fatalf("cut at byte %d: got %+v, error %v", cut, result, err)
			}
		}
		if result, _ := replayWith(whole[:len(whole)-5]); len(result.Warnings) != 1 || result.Outcomes[0].Accepted != 2 {
			t.Errorf("got %+v, want both events and a warning", result)
		}
		for _, c := range []struct{ old, new, says string }{
			{`"op":"listing"`, `"op":listing`, "segment 1, line 4: the record is damaged"},
			{`"weir_recording":1`, `"weir_recording":2`, "upgrade weir"},
			{`"segment":1`, `"segment":7`, "oldest first"},
		} {
			if _, err := replayWith(bytes.Replace(whole, []byte(c.old), []byte(c.new), 1)); err == nil || !strings.Contains(err.Error(), c.says) {
				t.Errorf("with %s: got %v, want %q", c.new, err, c.says)
			}
		}
	})
}

func TestRecordingLeavesOutCallsAndTokens(t *testing.T) {
	whileRecording(t, "", 0, func(t *testing.T, b *tb.Bed, dir string) {
		token, _ := invite(b, "station", 1)
		tb.Check(t, tryPublish(t, b.Config(mustEnrol(t, b, token), ""), 0))
		_, operator := tb.OpenHome(t, b.Home)
		if _, err := tb.CallAs(b, operator, admin.Revoke, admin.Target{Target: "confidential"}); err == nil {
			t.Fatal("an unknown name was revoked")
		}
		text, err := os.ReadFile(segmentsOf(t, dir)[0])
		tb.Check(t, err)
		// Only the advertisement and the event.
		if n := bytes.Count(text, []byte(`"packet"`)); n != 2 {
			t.Errorf("the recording has %d packets", n)
		}
		for _, secret := range []string{"confidential", base64.RawStdEncoding.EncodeToString(token.Secret[:])} {
			if bytes.Contains(text, []byte(secret)) {
				t.Errorf("the recording has %q", secret)
			}
		}
	})
}
