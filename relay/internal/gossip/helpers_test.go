package gossip_test

import (
	"context"
	"crypto/ed25519"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"filippo.io/age"
	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/blacklist"
	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/floodwatch/ladder"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/records"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/adminapi"
	"github.com/weir-relay/weir/relay/internal/console"
	"github.com/weir-relay/weir/relay/internal/gossip"
	"github.com/weir-relay/weir/relay/internal/monitor"
	"github.com/weir-relay/weir/relay/internal/reports"
	"github.com/weir-relay/weir/relay/internal/retention"
	"github.com/weir-relay/weir/relay/internal/review"
)

const day = 24 * time.Hour

func onVirtualClock(t *testing.T, test func(*testing.T)) {
	key, err := age.GenerateX25519Identity()
	tb.Check(t, err)
	path := filepath.Join(t.TempDir(), "age-identity")
	tb.Check(t, os.WriteFile(path, []byte(key.String()), 0o600))
	t.Setenv("WEIR_AGE_IDENTITY", path)
	synctest.Test(t, test)
}

// A node is a relay without its sockets.
type node struct {
	*gossip.Gossip
	*tb.Organisation
	t         *testing.T
	dir       string
	operator  *identity.Identity
	disk      *records.Memory
	db        *records.DB
	policy    string
	inForce   *atomic.Pointer[policies.Policy]
	ladder    *ladder.Ladder
	authority *authority.Authority
	lists     *lists.Manager
	reports   *reports.Table
	review    *review.Queue
	stop      func()
}

// found starts the first relay of a new organisation.
func found(t *testing.T) *node {
	n := &node{t: t, dir: filepath.Join(t.TempDir(), "site")}
	h, err := home.Init(n.dir, home.InitOptions{Now: time.Now().Add(-2 * day)})
	tb.Check(t, err)
	issuer, err := h.Issuer()
	tb.Check(t, err)
	n.Organisation = tb.NewOrganisation(t).Below(issuer)
	_, n.operator = tb.OpenHome(t, n.dir)
	return n.begin()
}

// branch starts another relay of n's organisation, with no issuer.
func (n *node) branch(name string, options ...tb.Option) *node {
	id := n.Issue(name, append(options, tb.Role(identity.RoleRelay))...)
	return (&node{t: n.t, Organisation: n.Organisation, operator: n.operator, dir: tb.MakeHome(n.t, id)}).begin()
}

func (n *node) begin() *node {
	n.disk, n.stop = new(records.Memory), func() {}
	n.restart()
	n.t.Cleanup(func() { n.stop() })
	return n
}

// restart forgets all but the disk and the home.
func (n *node) restart() {
	n.stop()
	log := slog.New(slog.DiscardHandler)
	h, err := home.Open(n.dir, home.Lock{})
	tb.Check(n.t, err)
	policy := async.NewPointer(n.rules())
	hourly := policies.Default()
	hourly.Ladder.Throttle = policies.Duration(time.Hour)
	n.inForce, n.ladder = policy, ladder.New(async.NewPointer(hourly))
	db, err := records.Open(n.disk, log)
	tb.Check(n.t, err)
	n.db = db
	n.authority, err = authority.New(time.Now(), authority.Setup{Home: h, Records: db, Log: log, Policy: policy, Changed: func() {}})
	tb.Check(n.t, err)
	n.lists, err = lists.New(lists.Setup{
		Authority: n.authority, Records: db, Log: log, Policy: policy, Ladder: n.ladder, Zones: blacklist.New(blacklist.Config{}, log), Monitor: monitor.New(log), Changed: func() {},
	})
	tb.Check(n.t, err)
	n.reports = reports.New(reports.Setup{Records: db, Policy: policy})
	n.review = review.New(review.Setup{
		Records: db, Policy: policy, Authority: n.authority, Ladder: n.ladder, Lists: n.lists, Reports: n.reports,
	})
	retained := retention.New(time.Now(), retention.Setup{Authority: n.authority, Records: db, Log: log})
	n.Gossip = gossip.New(gossip.Setup{Authority: n.authority, Lists: n.lists, Retention: retained, Records: db, Log: log})
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { n.Run(ctx) })
	running.Go(func() { n.authority.Run(ctx) })
	n.stop = func() { cancel(); running.Wait() }
	synctest.Wait()
}

func (n *node) rules() *policies.Policy {
	p, err := policies.Parse("test", []byte(n.policy))
	tb.Check(n.t, err)
	return p
}

func (n *node) reload(policy string) {
	n.policy = policy
	n.inForce.Store(n.rules())
	n.lists.Reload(time.Now())
}

func (n *node) self() *identity.Identity {
	trust := n.authority.Trust()
	return &identity.Identity{Key: trust.Key(), Credential: trust.Self}
}

func (n *node) notices() (all []*wire.Notice) {
	synctest.Wait()
	for notice := range n.Notices.All {
		all = append(all, notice.Notice)
	}
	return all
}

// offer does with a notice what a link does.
func (n *node) offer(notice *wire.Notice) (kept bool, reject *wire.Refusal) {
	before := n.Notices.Get(notice.Key())
	ignore, reject := n.Notices.Receive(time.Now(), notice, identity.ID{1})
	if ignore != nil {
		n.t.Error(ignore)
	}
	after := n.Notices.Get(notice.Key())
	return after != before && after.Notice == notice, reject
}

// hear is offer for a notice that gives no cause for blame.
func (n *node) hear(notice *wire.Notice) {
	n.t.Helper()
	if _, r := n.offer(notice); r != nil {
		n.t.Fatal(r)
	}
}

// spread passes notices along a row of honest relays, until there is no news.
func spread(row ...*node) {
	for news := true; news; {
		news = false
		for i := range len(row) - 1 {
			for _, pair := range [][2]*node{{row[i], row[i+1]}, {row[i+1], row[i]}} {
				for _, notice := range pair[0].notices() {
					pass, reject := pair[1].offer(notice)
					if news = news || pass; reject != nil {
						row[0].t.Fatalf("an honest relay was blamed: %v", reject)
					}
				}
			}
		}
	}
}

func try[Request, Item any](n *node, as *identity.Identity, method admin.Method[Request, Item], request Request) ([]Item, *wire.Refusal) {
	texts, r := adminapi.New(adminapi.Parts{Records: n.db, Reports: n.reports, Review: n.review, Authority: n.authority, Lists: n.lists, Gossip: n.Gossip, Logins: new(console.Logins)}).Call(admin.Caller{Credential: as.Credential, Now: time.Now()}, admin.Call{Method: string(method), Request: marshal(n.t, request)})
	items := make([]Item, len(texts))
	for i, text := range texts {
		tb.Check(n.t, json.Unmarshal(text, &items[i]))
	}
	return items, r
}

func call[Request, Item any](n *node, method admin.Method[Request, Item], request Request) []Item {
	n.t.Helper()
	items, r := try(n, n.operator, method, request)
	if r != nil {
		n.t.Fatal(r)
	}
	return items
}

func marshal[Value any](t *testing.T, value Value) []byte {
	text, err := json.Marshal(value)
	tb.Check(t, err)
	return text
}

// federate has each of two organisations trust the other's root.
func federate(x, y *node) {
	for _, pair := range [][2]*node{{x, y}, {y, x}} {
		call(pair[0], admin.TrustAdd, admin.Trusted{Key: pair[1].rootKey(), Types: []string{"quake"}})
	}
}

func (n *node) rootKey() ed25519.PublicKey { return n.operator.Roots.Keys()[0] }

func sign(t *testing.T, by *identity.Identity, kind pla.Kind, subject pla.StreamID, body []byte) *wire.Notice {
	now := time.Now()
	n, err := wire.SignNotice(by.Key, by.Credential, pla.Header{Kind: kind, Type: "*", Stream: subject, First: uint64(now.UnixNano()), Time: now, Expiry: now.Add(90 * day)}, body)
	tb.Check(t, err)
	return n
}

func idOf(id *identity.Identity) string { return id.Credential.ID().String() }

// want fails unless each party is "clean", "untrusted", "revoked" or "listed" at n.
func (n *node) want(standing string, ids ...*identity.Identity) {
	n.t.Helper()
	for _, id := range ids {
		got, trust := "clean", n.authority.Trust()
		switch cred, err := trust.Roots.Verify(id.Credential.String()); {
		case err != nil:
			got = "untrusted"
		case trust.Refuse(time.Now(), cred) != nil:
			got = "revoked"
		case n.lists.Check(n.t.Context(), blacklist.Subject{ID: idOf(id)}).Status == blacklist.Listed:
			got = "listed"
		}
		if got != standing {
			n.t.Errorf("%s is %s, want %s", id.Credential.Name(), got, standing)
		}
	}
}

func (n *node) wantRejected(notice *wire.Notice, reason wire.Reason) {
	n.t.Helper()
	if pass, r := n.offer(notice); pass || r == nil || r.Reason != reason {
		n.t.Errorf("got pass %t and %v, want %s", pass, r, reason)
	}
}

func (n *node) wantIgnored(notice *wire.Notice) {
	n.t.Helper()
	if pass, r := n.offer(notice); pass || r != nil {
		n.t.Errorf("got pass %t and %v, want neither", pass, r)
	}
}
