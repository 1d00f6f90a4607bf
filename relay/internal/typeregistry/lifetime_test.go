package typeregistry_test

import (
	"crypto/ed25519"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/identity"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/typerecord"
)

const day = 24 * time.Hour

func TestNoEndAndItsRetirementOutlastDecades(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		root := tb.NewKey(t)
		issue := func(name string, option tb.Option) *identity.Identity {
			key, claims := tb.NewKey(t), identity.Claims{Name: name, IssuedAt: time.Now(), Expires: time.Now().Add(day)}
			option(&claims)
			cred, err := identity.IssueFromRoot(root, key.Public().(ed25519.PublicKey), claims)
			tb.Check(t, err)
			return &identity.Identity{Key: key, Credential: cred, Roots: identity.NewRoots(root.Public().(ed25519.PublicKey))}
		}
		relay, owner := issue("relay", tb.Role(identity.RoleRelay)), issue("owner", tb.Publish("*"))
		p, since := start(t, relay), time.Now()
		p.hearOf(owner, typerecord.Definition{Name: "quake", Version: 1, Since: since, End: typerecord.Never})
		p.Flush()
		first := p.wantWrites(1)[0]
		p.hearOf(owner, typerecord.Definition{Name: "quake", Version: 2, Since: since, End: typerecord.Never, Retired: true})
		p.Flush()
		retired := p.wantWrites(1)[0]
		p.hearOf(owner, typerecord.Definition{Name: "quake", Version: 3, Since: since, End: since.Add(day), Kept: true})
		p.Flush()
		ended := p.wantWrites(1)[0]

		time.Sleep(30 * 365 * day)
		relay = issue("relay", tb.Role(identity.RoleRelay)) // all that signed the records have long expired
		stays := start(t, relay, first)
		if gone := stays.run()(); !stays.enforces("quake") || len(gone) > 0 || strings.Contains(stays.log.String(), "quake") {
			t.Errorf("it has not stayed: %s", &stays.log)
		}
		for _, p := range []*process{start(t, relay, retired), start(t, relay, ended), p} {
			p.run()()
			ignore, reject := p.Receive(time.Now(), first.Value, identity.ID{}, func(string) bool { return true })
			if p.enforces("quake") || ignore != nil || reject != nil {
				t.Error("the first version came back, or was not judged:", ignore, reject)
			}
		}
	})
}

func TestTheLogWarnsOfEndsInFewLines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		relay, owner := parties(t)
		p, now := start(t, relay), time.Now()
		for i := range 150 {
			p.hearOf(owner, typerecord.Definition{Name: fmt.Sprint("t", i), Version: 1, Since: now, End: now.Add(32*day + time.Duration(i)*time.Millisecond)})
		}
		p.Flush()
		stored := p.wantWrites(150)[0]
		stop := p.run()
		synctest.Wait()
		read := len(p.log.String())
		want := func(after time.Duration, lines int, parts ...string) {
			t.Helper()
			time.Sleep(after)
			synctest.Wait()
			log := p.log.String()[read:]
			read += len(log)
			if strings.Count(log, "\n") > lines {
				t.Errorf("want at most %d lines, got:\n%s", lines, log)
			}
			for _, part := range parts {
				if !strings.Contains(log, part) {
					t.Errorf("the log lacks %s:\n%s", part, log)
				}
			}
		}
		want(day+30*time.Minute, 0)
		want(day+2*time.Hour, 22, "weir type extend t0 --end never", "weir type find --ending 30d")
		want(28*day, 28*22, "weir type extend")
		want(2*day, 2*22+103, "has ended", "more owned types have ended")
		stop()
		if log := start(t, relay, stored).log.String(); !strings.Contains(log, "has ended") {
			t.Errorf("an end while the relay was stopped is not logged: %s", log)
		}
	})
}
