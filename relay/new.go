package relay

import (
	"errors"
	"log/slog"
	"time"

	"github.com/weir-relay/weir/blacklist"
	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/blacklist/zone"
	"github.com/weir-relay/weir/floodwatch/ladder"
	"github.com/weir-relay/weir/floodwatch/models"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/chore"
	"github.com/weir-relay/weir/internal/records"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/adminapi"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/broker"
	"github.com/weir-relay/weir/relay/internal/cluster"
	"github.com/weir-relay/weir/relay/internal/gossip"
	"github.com/weir-relay/weir/relay/internal/monitor"
	"github.com/weir-relay/weir/relay/internal/recording"
	"github.com/weir-relay/weir/relay/internal/store"
	"github.com/weir-relay/weir/relay/internal/typeregistry"
)

// New returns a relay that is ready to [Relay.Serve]. Without [Config.NATS], it fails if
// another relay has the same home.
func New(cfg Config) (*Relay, error) { return newRelay(cfg, store.OpenHome) }

func newRelay(cfg Config, openStore func(*home.Home, store.Servers, *slog.Logger) (*store.Store, error)) (_ *Relay, err error) {
	if cfg.Policy == nil {
		cfg.Policy = policies.Default()
	}
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	r := &Relay{policy: chore.Hold(cfg.Policy), recheck: make(chan struct{}, 1)}
	r.monitor = monitor.New(cfg.Logger)
	r.ladder = ladder.New(r.policy)
	r.lists = blacklist.New(blacklist.Config{}, r.monitor.Log)
	if r.recorder, err = recording.NewRecorder(cfg.Record, cfg.RecordSize, r.monitor.Log); err != nil {
		return nil, err
	}
	keys, err := checkPolicy(cfg.Policy)
	if err != nil {
		return nil, err
	}
	setup := authority.Setup{
		Identity: cfg.Identity, Public: cfg.Public, Log: r.monitor.Log,
		Policy: r.policy, Changed: r.clients.CheckTrust,
	}
	var disk records.Store = records.NoStore{}
	if cfg.Identity == nil {
		if setup.Home, err = home.Open(cfg.Home, home.Lock{AgeIdentity: cfg.Unlock.AgeIdentity, Passphrase: cfg.Unlock.Passphrase}); err != nil {
			return nil, err
		}
		if r.disk, err = openStore(setup.Home, store.Servers(cfg.NATS), cfg.Logger); err != nil {
			return nil, err
		} else if r.disk != nil {
			disk = r.disk
		}
	} else if cfg.NATS.URL != "" {
		return nil, errors.New("a relay on NATS needs a home; set Config.Home in place of Config.Identity")
	}
	if err = r.load(cfg, setup, disk); err == nil {
		err = store.RetryStart(cfg.Logger, func() error { return r.journal.Configure(time.Now(), cfg.Policy) })
	}
	if err != nil {
		return nil, errors.Join(err, disk.Close())
	}
	r.listener = cluster.NewListener(cluster.ListenerSetup{
		Mesh: r.meshView, Authority: r.authority, Gate: r.gate, Journal: r.journal,
		Links: r.links, Clients: &r.clients, Broker: r.broker, Lists: r.desk,
	})
	r.adopt(cfg.Policy, keys)
	r.addGauges()
	r.calls = adminapi.New(adminapi.Parts{
		Monitor: r.monitor, Store: r.disk, Records: r.db, Clients: &r.clients, Authority: r.authority, Ladder: r.ladder, Zones: r.lists, Lists: r.desk,
		Gossip: r.defence, Types: r.catalog, Gate: r.gate, Subscriptions: r.subscriptions, Cluster: r.cluster, Mesh: r.mesh, MeshView: r.meshView,
		Listener: r.listener, Logins: &r.logins,
	})
	return r, nil
}

// load makes the parts that keep something in the store, while no other process changes that.
func (r *Relay) load(cfg Config, setup authority.Setup, disk records.Store) error {
	err := store.RetryStart(cfg.Logger, func() (err error) {
		r.db, err = records.Open(disk, setup.Log)
		return err
	})
	if err != nil {
		return err
	}
	defer r.db.Started()
	setup.Records = r.db
	if r.authority, err = authority.New(time.Now(), setup); err != nil {
		return err
	}
	r.desk, err = lists.New(lists.Setup{
		Authority: r.authority, Records: r.db, Policy: r.policy, Ladder: r.ladder, Zones: r.lists,
		Monitor: r.monitor, Log: r.monitor.Log, Changed: r.listsChanged,
	})
	if err != nil {
		return err
	}
	r.defence = gossip.New(gossip.Setup{Authority: r.authority, Lists: r.desk, Records: r.db, Log: r.monitor.Log})
	r.catalog = typeregistry.New(typeregistry.Setup{Authority: r.authority, Records: r.db, Policy: r.policy, Log: r.monitor.Log})
	r.gate = admission.NewGate(admission.Setup{
		Policy: r.policy, Ladder: r.ladder, Reporter: reporter{r.monitor, r}, Lists: r.desk, Owned: r.catalog,
	})
	r.models = models.Load(time.Now(), r.db, r.gate.Detector(), r.monitor.Log)
	r.zones = zone.New(zone.Setup{Lists: r.desk, Policy: r.policy, Log: r.monitor.Log})
	r.subscriptions = broker.NewTable(r.policy, &r.quota, r.monitor.Admitted)
	r.cluster = cluster.NewProcess(r.disk, r.db, r.subscriptions, r.monitor.Log)
	r.joinMesh(cfg)
	// Verifying many types takes seconds, for which the other processes need not wait.
	r.db.UnlockEarly()
	r.catalog.Load(time.Now())
	return nil
}
