package relay_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/miekg/dns"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/client/adminclient"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/rawclient"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay"
)

func ban(b *tb.Bed, target string) { tb.Call(b, admin.Ban, admin.ListRequest{Target: target}) }

func greet(b *tb.Bed, id *identity.Identity, from string) error {
	conn, err := b.Greet(id, from, rawclient.Hello(id))
	if err == nil {
		conn.NetConn().Close()
	}
	return err
}

func serialOf(b *tb.Bed) uint32 { return tb.Call(b, admin.Status, admin.None{})[0].Serial }

func TestABanCutsAtOnceAndEndsByItself(t *testing.T) {
	onVirtualClock(t, "", func(t *testing.T, b *tb.Bed) {
		id := b.Issue("reader", tb.Subscribe("*"), tb.Wide)
		sub, err := b.Dial(id).Subscribe(t.Context(), "quake", "")
		tb.Check(t, err)
		began := time.Now()
		tb.Call(b, admin.Ban, admin.ListRequest{Target: "reader", For: 60})
		if _, err := sub.Next(tb.Context(t)); !errors.Is(err, client.ErrListed) || time.Since(began) >= time.Second {
			t.Fatalf("got %v after %v", err, time.Since(began))
		}
		banned := serialOf(b)
		time.Sleep(59 * time.Second)
		wantRefusal(t, greet(b, id, ""), wire.Listed, "until")
		if serialOf(b) != banned {
			t.Error("the serial moved with no change")
		}
		time.Sleep(2 * time.Second)
		tb.Check(t, greet(b, id, ""))
		if serialOf(b) <= banned {
			t.Error("the serial did not move when the ban ended")
		}
	})
}

func TestAnExemptionBeatsEveryListing(t *testing.T) {
	const policy = "[blacklist]\ndeny = [\"192.0.2.0/24\"]\nallow = [\"198.51.100.7\"]"
	onVirtualClock(t, policy, func(t *testing.T, b *tb.Bed) {
		id := b.Issue("net")
		wantRefusal(t, greet(b, id, "192.0.2.7"), wire.Listed, "deny list")
		out := tb.Call(b, admin.Unban, admin.ListRequest{Target: "net"})[0]
		if out.Standing != "listed" || len(out.Findings) != 1 || out.Findings[0].Source != admin.FromPolicy {
			t.Errorf("unban did not name the policy's entry: %+v", out)
		}
		tb.Call(b, admin.Allow, admin.ListRequest{Target: "net", For: 60})
		c := tb.Dial(t, b.Config(id, "192.0.2.7"))
		time.Sleep(70 * time.Second)
		if _, err := c.Subscribe(tb.Context(t), "quake", ""); !errors.Is(err, client.ErrListed) {
			t.Errorf("after the exemption ended: %v", err)
		}

		ban(b, "net")
		tb.Check(t, greet(b, id, "198.51.100.7"))
		wantRefusal(t, greet(b, id, "198.51.100.8"), wire.Listed, "blocklist")
	})
}

func TestObservedListingsRefuseNobody(t *testing.T) {
	onVirtualClock(t, "[blacklist]\nmode = \"observe\"", func(t *testing.T, b *tb.Bed) {
		ban(b, "192.0.2.7")
		tb.Check(t, greet(b, b.Issue("net"), "192.0.2.7"))
		want := admin.RefusalCount{Reason: "listed", Observed: true, Count: 1}
		if got := tb.Call(b, admin.Status, admin.None{})[0].Refusals; !slices.Contains(got, want) {
			t.Errorf("status counts %+v", got)
		}
	})
}

func TestABanCoversEveryKeyOfAParty(t *testing.T) {
	onVirtualClock(t, "", func(t *testing.T, b *tb.Bed) {
		old := b.Issue("net", tb.Renewing(day, 10*day))
		next, err := rotate(t, b, old, tb.NewKey(t))
		tb.Check(t, err)
		for _, target := range []string{old.Credential.ID().String(), next.Credential.ID().String(), "net"} {
			ban(b, target)
			if listed := tb.Call(b, admin.ListExport, admin.Target{}); admin.Len(listed...) != 2 {
				t.Errorf("a ban of %s lists %v", target, listed)
			}
			wantRefusal(t, greet(b, old, ""), wire.Listed, "")
			wantRefusal(t, greet(b, next, ""), wire.Listed, "")
			tb.Call(b, admin.Unban, admin.ListRequest{Target: target})
			tb.Check(t, errors.Join(greet(b, old, ""), greet(b, next, "")))
		}

		// Another's list may know only the key that has been given up.
		tb.Call(b, admin.ListStage, admin.Part{Batch: admin.Batch{{Keys: []string{old.Credential.ID().String()}}}})
		tb.Call(b, admin.ListImport, admin.Import{List: "feed", Parts: 1})
		wantRefusal(t, greet(b, next, ""), wire.Listed, "")
	})
}

func TestNoListingLocksTheAdminOut(t *testing.T) {
	onVirtualClock(t, "", func(t *testing.T, b *tb.Bed) {
		const shared = "192.0.2.7"
		_, operator := tb.OpenHome(t, b.Home)
		spammer := b.Issue("spammer")
		ban(b, "0.0.0.0/0")
		// The clock stands still, so the address has no handshake left for anyone.
		for range 300 {
			if greet(b, spammer, shared) == nil {
				t.Fatal("the spammer was welcomed")
			}
		}
		// Silent connections take every place in which the relay waits for an admin bypass.
		for range 300 {
			conn, err := b.Network.Dial(t.Context(), shared)
			tb.Check(t, err)
			defer conn.Close()
		}
		synctest.Wait()
		began, ctx := time.Now(), b.Reach(shared)
		_, err := adminclient.Dial(ctx, "relay.test:7460", nil, b.Issue("unknown", tb.Role(identity.RoleAdmin)))
		wantRefusal(t, err, wire.Unavailable, "closed the connection")

		conn, err := adminclient.Dial(ctx, "relay.test:7460", nil, operator)
		tb.Check(t, err)
		defer conn.Close()
		_, err = adminclient.Do(ctx, conn, admin.Unban, admin.ListRequest{Target: "0.0.0.0/0"})
		if tb.Check(t, err); time.Since(began) > 0 {
			t.Errorf("the admin waited %v", time.Since(began))
		}
		time.Sleep(time.Second)
		tb.Check(t, greet(b, spammer, shared))
	})
}

func TestTheAdminBypassWorksOverRealSockets(t *testing.T) {
	const shared = "127.0.0.66"
	b := tb.StartAtHome(t, tb.Loopback(), "[ratelimit]\nexempt = []", relay.NewWithoutStore)
	_, operator := tb.OpenHome(t, b.Home)
	spammer := b.Issue("spammer")
	ban(b, shared)
	for range 5 {
		// Once the spammer is hung up on, the address has no handshake left for a while.
		for ctx := tb.Context(t); errors.As(greet(b, spammer, shared), new(*wire.Refusal)); {
			tb.Check(t, ctx.Err())
		}
		conn, err := adminclient.Dial(b.Reach(shared), "relay.test:7460", nil, operator)
		tb.Check(t, err)
		conn.Close()
	}
}

// withDNS is relay.New, on a DNS port that stays the same from one run to the next.
func withDNS(address *string) func(relay.Config) (*relay.Relay, error) {
	*address = "127.0.0.1:0"
	return func(cfg relay.Config) (*relay.Relay, error) {
		r, err := relay.New(cfg)
		if err != nil {
			return nil, err
		}
		var addr net.Addr
		if addr, err = r.ListenDNS(*address); err != nil {
			return nil, errors.Join(err, r.Close())
		}
		*address = addr.String()
		return r, nil
	}
}

func lookUp(t *testing.T, server, name string, qtype uint16) []dns.RR {
	t.Helper()
	reply, _, err := (&dns.Client{Net: "tcp"}).ExchangeContext(tb.Context(t), new(dns.Msg).SetQuestion(name+".bl.weir.internal.", qtype), server)
	tb.Check(t, err)
	return reply.Answer
}

func TestASecondRelayFollowsTheFirstOnesZone(t *testing.T) {
	var server string
	first := tb.StartAtHome(t, tb.Loopback(), "[dns]\nttl = \"1s\"\nnegative_ttl = \"1s\"", withDNS(&server))
	second := tb.Start(t, tb.Loopback(), fmt.Sprintf("[[blacklist.zone]]\nname = \"id.bl.weir.internal\"\nserver = %q\nchecks = [\"identity\"]", server))
	id := second.Issue("net")
	eventually := func(want func(error) bool) {
		t.Helper()
		ctx := tb.Context(t)
		for err := greet(second, id, ""); !want(err); err = greet(second, id, "") {
			select {
			case <-ctx.Done():
				t.Fatalf("still %v", errors.Join(err, context.Cause(ctx)))
			case <-time.After(100 * time.Millisecond):
			}
		}
	}
	tb.Call(first, admin.Ban, admin.ListRequest{Target: id.Credential.ID().String(), Reason: "ticket 4711", PublicReason: "sends adverts"})
	eventually(func(err error) bool { return err != nil && strings.Contains(err.Error(), "sends adverts") })
	tb.Check(t, greet(second, second.Issue("other"), ""))
	tb.Call(first, admin.Unban, admin.ListRequest{Target: id.Credential.ID().String()})
	eventually(func(err error) bool { return err == nil })
}

func TestATXTRecordHasOnlyThePublicReason(t *testing.T) {
	var server string
	b := tb.StartAtHome(t, tb.Loopback(), "", withDNS(&server))
	tb.Call(b, admin.Ban, admin.ListRequest{Target: "192.0.2.1", Reason: "ticket 4711"})
	tb.Call(b, admin.Ban, admin.ListRequest{Target: "192.0.2.2", Reason: "ticket 4712", PublicReason: "port scans"})
	for range 2 {
		for name, want := range map[string]string{"1.2.0.192.ip4": "no reason given", "2.2.0.192.ip4": "port scans"} {
			if got := lookUp(t, server, name, dns.TypeTXT)[0].(*dns.TXT).Txt; !slices.Equal(got, []string{want}) {
				t.Errorf("%s has %q, want %q", name, got, want)
			}
		}
		b.Stop()
		b.Run("")
	}
}

func TestListsAndTheSerialOutlastARestart(t *testing.T) {
	const secret = "c2l4dGVlbiBvciBtb3JlIGJ5dGVzIG9mIHNlY3JldCE="
	file := filepath.Join(t.TempDir(), "secret")
	tb.Check(t, os.WriteFile(file, []byte(secret), 0o600))
	policy := fmt.Sprintf("[[dns.key]]\nname = \"feed\"\nsecret_file = %q\nzones = [\"ip4\"]\nupdate = true", file)
	var server string
	b := tb.StartAtHome(t, tb.Loopback(), policy, withDNS(&server))
	ban(b, "127.0.0.66")
	update := new(dns.Msg).SetUpdate("ip4.bl.weir.internal.")
	rr, err := dns.NewRR("67.0.0.127.ip4.bl.weir.internal. 60 A 127.0.0.2")
	tb.Check(t, err)
	update.Insert([]dns.RR{rr})
	feed := dns.Client{TsigSecret: map[string]string{"feed.": secret}}
	if reply, _, err := feed.Exchange(update.SetTsig("feed.", dns.HmacSHA256, 300, time.Now().Unix()), server); err != nil || reply.Rcode != dns.RcodeSuccess {
		t.Fatalf("the update got %v, %v", reply, err)
	}
	serial := lookUp(t, server, "ip4", dns.TypeSOA)[0].(*dns.SOA).Serial

	b.Stop()
	b.Run(policy)
	for _, last := range []string{"66", "67"} {
		wantRefusal(t, greet(b, b.Issue("net"), "127.0.0."+last), wire.Listed, "")
		if len(lookUp(t, server, last+".0.0.127.ip4", dns.TypeA)) != 1 {
			t.Errorf("the zone has lost 127.0.0.%s", last)
		}
	}
	if now := lookUp(t, server, "ip4", dns.TypeSOA)[0].(*dns.SOA).Serial; now <= serial {
		t.Errorf("the serial went from %d to %d", serial, now)
	}
	if e := tb.Call(b, admin.Audit, admin.AuditQuery{Last: 1})[0]; !strings.HasPrefix(e.Name, "TSIG feed") || !strings.HasPrefix(e.Detail, "127.0.0.67") {
		t.Errorf("the audit log ends with %+v", e)
	}
}
