// Package relay is a weir relay, for running on its own or inside a program. It
// verifies every packet, applies a policy, and forwards events by their content.
package relay

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/blacklist"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/chore"
	"github.com/weir-relay/weir/internal/home"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/authority"
	"github.com/weir-relay/weir/relay/internal/catalog"
	"github.com/weir-relay/weir/relay/internal/console"
	"github.com/weir-relay/weir/relay/internal/defence"
	"github.com/weir-relay/weir/relay/internal/desk"
	"github.com/weir-relay/weir/relay/internal/monitor"
	"github.com/weir-relay/weir/relay/internal/outbox"
	"github.com/weir-relay/weir/relay/internal/route"
	"github.com/weir-relay/weir/relay/internal/session"
	"github.com/weir-relay/weir/relay/internal/store"
	"github.com/weir-relay/weir/relay/internal/trace"
	"github.com/weir-relay/weir/relay/internal/zone"
)

// Config says who a relay is and how it judges.
type Config struct {
	// Home is a folder made by `weir init`, or by `weir issue --role relay`. Empty
	// means $WEIR_HOME, or else ~/.weir. The relay keeps its store there, and enrols and
	// renews with the home's issuer, if it has one.
	Home string
	// Unlock opens the home's keys.
	Unlock Unlock
	// Identity, if set, is used in place of a home, and needs the relay role. The relay
	// then has no issuer, and forgets revocations and listings when it stops.
	Identity *identity.Identity

	// NATS, if it has a URL, keeps the store in place of the home.
	NATS NATS

	// Public is the host and port that others dial, for invitations.
	Public string
	// Peers are the hosts and ports of the relays to keep links to. It is enough that
	// one end of a link names the other.
	Peers []string
	// Dial, if set, connects to them in place of a [net.Dialer].
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Policy is the default policy if nil.
	Policy *policies.Policy
	// Record, if set, is a folder in which to keep the latest traffic, for [Replay].
	// RecordSize is the most bytes to keep there; 0 means 1 GiB.
	Record     string
	RecordSize int64
	// Logger gets refusals and troubles, at a limited rate. Nil discards them.
	Logger *slog.Logger
}

// Unlock says how a home's keys open. The zero Unlock does as the weir command does.
type Unlock struct {
	// AgeIdentity names an age identity file.
	AgeIdentity string
	// Passphrase is called at most once, and only if a key needs one.
	Passphrase func() (string, error)
}

// A Relay serves one listener. Its methods are safe for concurrent use.
type Relay struct {
	server   *session.Server
	disk     *store.Store // nil without a home
	lists    *blacklist.Checker
	desk     *desk.Desk
	defence  *defence.Defence
	catalog  *catalog.Catalog
	console  *console.Console
	verifier *verifier
	zones    *zone.Server
	models   models
	began    time.Time
	reload   sync.Mutex // also guards dns
	dns      *dnsSockets
	recheck  chan struct{}
	started  atomic.Bool
	ready    atomic.Bool
}

// New returns a relay that is ready to [Relay.Serve]. Without [Config.NATS], it fails if
// another relay has the same home.
func New(cfg Config) (*Relay, error) { return newRelay(cfg, openStore) }

func newRelay(cfg Config, openStore func(*home.Home, NATS, *slog.Logger) (*store.Store, error)) (_ *Relay, err error) {
	if cfg.Policy == nil {
		cfg.Policy = policies.Default()
	}
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	r := &Relay{began: time.Now(), recheck: make(chan struct{}, 1)}
	parts := session.Parts{Monitor: monitor.New(cfg.Logger), Routes: route.NewTable(), Quota: new(outbox.Quota)}
	parts.Gate = admission.NewGate(admission.Setup{
		Policy: cfg.Policy, Report: r.report, Advise: parts.Monitor.Advise, Standing: r.standing,
		Room: r.room, RetainedElsewhere: r.retainedElsewhere,
		Spent:   func(by admission.Spending, events, bytes int) { r.server.Site.Spend(by, events, bytes) },
		Climbed: func(v admin.Verdict, _ uint64) { r.desk.Climbed(v) },
	})
	r.lists = blacklist.New(blacklist.Config{}, parts.Monitor.Log)
	if parts.Recorder, err = trace.NewRecorder(cfg.Record, cfg.RecordSize, parts.Monitor.Log); err != nil {
		return nil, err
	}
	r.server = session.NewServer(parts)
	keys, err := checkPolicy(cfg.Policy)
	if err != nil {
		return nil, err
	}
	setup := authority.Setup{
		Identity: cfg.Identity, Store: authority.NoStore{}, Public: cfg.Public, Log: parts.Monitor.Log,
		Policy: parts.Gate.Policy, Changed: r.trustChanged, Describe: r.describe,
		Rotated: func(now time.Time, old, next identity.ID) *wire.Refusal { return r.desk.Rotated(now, old, next) },
	}
	if cfg.Identity == nil {
		if setup.Home, err = home.Open(cfg.Home, home.Lock{AgeIdentity: cfg.Unlock.AgeIdentity, Passphrase: cfg.Unlock.Passphrase}); err != nil {
			return nil, err
		}
		if r.disk, err = openStore(setup.Home, cfg.NATS, cfg.Logger); err != nil {
			return nil, err
		} else if r.disk != nil {
			setup.Store = r.disk
		}
	} else if cfg.NATS.URL != "" {
		return nil, errors.New("a relay on NATS needs a home; set Config.Home in place of Config.Identity")
	}
	if err = r.load(cfg, setup); err == nil {
		err = store.Patiently(cfg.Logger, func() error { return r.server.Journal.Configure(time.Now(), cfg.Policy) })
	}
	if err != nil {
		return nil, errors.Join(err, setup.Store.Close())
	}
	r.joinSite()
	r.adopt(cfg.Policy, keys)
	r.addGauges()
	r.openConsole()
	return r, nil
}

// load makes the parts that keep something in the store, while no other process changes that.
func (r *Relay) load(cfg Config, setup authority.Setup) error {
	var records []store.Record
	done := func() {}
	defer func() { done() }()
	err := store.Patiently(cfg.Logger, func() (err error) {
		done()
		if done, err = setup.Store.Turn(); err == nil {
			records, err = setup.Store.All()
		}
		return err
	})
	if err != nil {
		return err
	}
	v := r.server
	if v.Authority, err = authority.New(time.Now(), setup, records); err != nil {
		return err
	}
	r.desk, err = desk.New(time.Now(), desk.Setup{
		Authority: v.Authority, Store: setup.Store, Gate: v.Gate, Outside: r.lists, Monitor: v.Monitor, Changed: r.listsChanged,
	}, records)
	if err != nil {
		return err
	}
	r.verifier = newVerifier(v.Authority)
	r.openCatalog(setup.Store)
	r.openJournal()
	r.models = models{detector: v.Gate.Detector(), store: setup.Store, log: v.Monitor.Log}
	r.models.load(time.Now(), records)
	v.CheckLists = r.desk.Check
	r.zones = zone.New(zone.Setup{Table: r.desk.Table(), Policy: v.Gate.Policy, Serial: r.desk.Serial, Update: r.desk.Update, Log: v.Monitor.Log})
	if r.joinMesh(cfg); r.disk != nil {
		r.routeLogs()
		r.disk.Follow(r.apply)
	}
	// Verifying many types takes seconds, for which the other processes need not wait.
	done()
	done = func() {}
	r.catalog.Load(time.Now(), records)
	return nil
}

func (r *Relay) room(retained bool) *wire.Refusal {
	if absent := r.server.Site.Absent(); absent != nil || !retained {
		return absent
	}
	return r.server.Journal.Room()
}

// listsChanged tells the secondaries, and cuts the connections that the relay's own lists
// now refuse, however slow the outside zones are.
func (r *Relay) listsChanged() {
	r.zones.Changed()
	r.server.Recheck(desk.WithoutWaiting(context.Background()))
	r.askForRecheck()
}

func (r *Relay) askForRecheck() {
	chore.Nudge(r.recheck)
}

func (r *Relay) report(refused admission.Report) {
	r.server.Monitor.Report(refused)
	r.server.Recorder.Refused(refused)
	if refused.Credential != nil && !refused.Observed {
		r.server.Authority.NoteRefusal(time.Now(), refused.Credential, refused.Refusal.Reason)
	}
}

func (r *Relay) describe(s *admin.Standing) {
	s.Started, s.Connections, s.Subscriptions = r.began, r.server.Len(), r.server.Routes.Len()
	s.Admitted, s.Refusals = r.server.Monitor.Totals()
	r.desk.Describe(s)
	if s.Processes = r.server.Site.Processes(); r.disk != nil && r.disk.Forged() > 0 {
		s.Warnings = append(s.Warnings, "records on the NATS cluster were not written by this relay, and were passed over; find who else can write there, and repeat any recent revocation")
	}
	for _, z := range r.lists.Health() {
		if !z.Healthy {
			s.Warnings = append(s.Warnings, fmt.Sprintf("the blacklist %s does not count: %s", z.Name, z.Cause))
		}
	}
}

// ID returns the relay's id.
func (r *Relay) ID() identity.ID { return r.server.Authority.Trust().Self.ID() }

// Close releases the store and sockets of a relay that has not served. [Relay.Serve] does that
// itself, so after it has been called Close does nothing.
func (r *Relay) Close() error {
	if r.started.Swap(true) {
		return nil
	}
	return errors.Join(r.closeDNS(), r.server.Authority.Close())
}

// SetPolicy puts a policy in force, or returns why it is invalid and keeps the old
// one. It reads the policy's TSIG secrets anew. No budget refills, and no connection
// ends unless it is now listed.
func (r *Relay) SetPolicy(p *policies.Policy) error {
	keys, err := checkPolicy(p)
	if err == nil {
		err = r.server.Journal.Configure(time.Now(), p)
	}
	if err != nil {
		return err
	}
	r.adopt(p, keys)
	r.desk.Republish(time.Now())
	return nil
}

func checkPolicy(p *policies.Policy) (zone.Keys, error) {
	if err := p.Validate(); err != nil {
		return zone.Keys{}, err
	}
	return zone.LoadKeys(p)
}

func (r *Relay) adopt(p *policies.Policy, keys zone.Keys) {
	r.reload.Lock()
	defer r.reload.Unlock()
	r.lists.Configure(p.Blacklist.Config())
	r.server.Quota.Set(int64(p.Subscribers.Queue), int64(p.Subscribers.TotalQueue))
	r.server.Gate.SetPolicy(time.Now(), p)
	r.zones.SetKeys(keys)
	r.server.Mesh.Keep(r.server.Journal.Logs())
	r.catalog.Recheck()
	r.server.Links.Recheck()
}

// Serve serves clients on ln until ctx ends. It then closes ln, gives subscribers
// up to five seconds to read what is queued for them, and returns nil once all its
// goroutines have stopped. A Relay serves only once.
func (r *Relay) Serve(ctx context.Context, ln net.Listener) (err error) {
	if r.started.Swap(true) {
		return errors.New("this relay has already served; make another with New")
	}
	defer func() { err = errors.Join(err, r.server.Authority.Close()) }()
	defer r.desk.Flush()
	defer r.catalog.Flush()
	defer r.models.save(true)
	ctx, cancel := context.WithCancel(ctx)
	var (
		chores sync.WaitGroup
		dnsErr error
	)
	defer func() { chores.Wait(); err = errors.Join(err, dnsErr) }()
	defer cancel()
	r.ready.Store(true)
	chores.Go(func() { <-ctx.Done(); r.ready.Store(false) })
	chores.Go(func() { r.lists.Run(ctx) })
	chores.Go(func() {
		if dnsErr = r.serveDNS(ctx); dnsErr != nil {
			cancel()
		}
	})
	chores.Go(func() { r.desk.Run(ctx) })
	chores.Go(func() { r.models.run(ctx) })
	chores.Go(func() { r.server.Monitor.KeepHistory(ctx) })
	chores.Go(func() { r.recheckListings(ctx) })
	chores.Go(func() { r.reviewClaims(ctx) })
	chores.Go(func() { r.sweep(ctx) })
	chores.Go(func() { r.server.Authority.SaveSightings(ctx) })
	chores.Go(func() { r.defence.Run(ctx) })
	chores.Go(func() { r.catalog.Run(ctx) })
	chores.Go(func() { r.server.Journal.Serve(ctx) })
	// These outlast the clients, so that every event that was admitted is stored and forwarded.
	linking, unlink := context.WithCancel(context.WithoutCancel(ctx))
	defer unlink()
	sharing, leave := context.WithCancel(context.WithoutCancel(ctx))
	chores.Go(func() { defer leave(); r.server.Links.Run(linking) })
	chores.Go(func() { r.server.Journal.Run(linking) })
	chores.Go(func() { r.server.Site.Run(sharing, ln.Addr().String()) })
	return r.server.Recorder.During(func() error { return r.server.Serve(ctx, ln) })
}
