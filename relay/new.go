package relay

import (
	"crypto/rand"
	"errors"
	"log/slog"
	"time"

	"github.com/weir-relay/weir/blacklist"
	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/blacklist/zone"
	"github.com/weir-relay/weir/floodwatch/ladder"
	"github.com/weir-relay/weir/floodwatch/models"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/logqueue"
	"github.com/weir-relay/weir/internal/records"
	"github.com/weir-relay/weir/relay/internal/adminapi"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/broker"
	"github.com/weir-relay/weir/relay/internal/cluster"
	"github.com/weir-relay/weir/relay/internal/current"
	"github.com/weir-relay/weir/relay/internal/devices"
	"github.com/weir-relay/weir/relay/internal/durable"
	"github.com/weir-relay/weir/relay/internal/gossip"
	"github.com/weir-relay/weir/relay/internal/groups"
	"github.com/weir-relay/weir/relay/internal/issuance"
	"github.com/weir-relay/weir/relay/internal/journal"
	"github.com/weir-relay/weir/relay/internal/link"
	"github.com/weir-relay/weir/relay/internal/mesh"
	"github.com/weir-relay/weir/relay/internal/monitor"
	"github.com/weir-relay/weir/relay/internal/mqtt/sessions"
	"github.com/weir-relay/weir/relay/internal/reads"
	"github.com/weir-relay/weir/relay/internal/recording"
	"github.com/weir-relay/weir/relay/internal/replies"
	"github.com/weir-relay/weir/relay/internal/reports"
	"github.com/weir-relay/weir/relay/internal/retention"
	"github.com/weir-relay/weir/relay/internal/review"
	"github.com/weir-relay/weir/relay/internal/store"
	"github.com/weir-relay/weir/relay/internal/typeregistry"
)

// New returns a relay that is ready to [Relay.Serve]. Without [Config.NATS], it fails if
// another relay has the same home.
func New(cfg Config) (*Relay, error) { return newRelay(cfg, store.OpenHome) }

type storeOpener func(*home.Home, store.Servers, *slog.Logger) (*store.Store, error)

// newRelay builds the parts bottom-up: each is given only parts that were built before it.
func newRelay(cfg Config, openStore storeOpener) (_ *Relay, err error) {
	cfg = cfg.withDefaults()
	logLines := logqueue.For(cfg.Logger)
	cfg.Logger = logLines.Logger()
	defer func() {
		if err != nil {
			logLines.Flush()
		}
	}()
	keys, err := checkPolicy(cfg.Policy)
	if err != nil {
		return nil, err
	}
	r := &Relay{policy: async.NewPointer(cfg.Policy), logLines: logLines, monitor: monitor.New(cfg.Logger), recheck: make(chan struct{}, 1)}
	if r.recorder, err = recording.NewRecorder(cfg.Record, cfg.RecordSize, r.monitor.Log); err != nil {
		return nil, err
	}
	h, err := r.openRecords(cfg, openStore)
	if err != nil {
		return nil, err
	}
	if r.ports, err = newPorts(cfg, h, r.monitor.Log); err != nil {
		return nil, errors.Join(err, r.db.Close())
	}
	if err = r.build(cfg, h); err == nil {
		err = store.RetryStart(cfg.Logger, func() error { return r.retainer.SetPolicy(time.Now(), cfg.Policy) })
	}
	if err != nil {
		return nil, errors.Join(err, r.db.Close())
	}
	r.applyPolicy(cfg.Policy, keys)
	r.durable.Announce()
	r.addGauges()
	return r, nil
}

// openRecords returns the relay's home, or nil if it runs without one.
func (r *Relay) openRecords(cfg Config, openStore storeOpener) (h *home.Home, err error) {
	if cfg.Identity == nil {
		if h, err = cfg.openHome(); err != nil {
			return nil, err
		}
		if r.store, err = openAfterCommands(openStore, h, store.Servers(cfg.NATS), cfg.Logger); err != nil {
			return nil, err
		}
	} else if cfg.NATS.URL != "" {
		return nil, errors.New("a relay on NATS needs a home; set Config.Home in place of Config.Identity")
	}
	var backing records.Store = new(records.Memory)
	if r.store != nil {
		backing = r.store
	}
	err = store.RetryStart(cfg.Logger, func() (err error) {
		r.db, err = records.Open(backing, r.monitor.Log)
		return err
	})
	if err != nil {
		return nil, errors.Join(err, backing.Close())
	}
	return h, nil
}

// build makes the parts that load from the store, while no other process changes it, and those above them.
func (r *Relay) build(cfg Config, h *home.Home) error {
	defer r.db.Started()
	if err := r.buildAdmission(cfg, h); err != nil {
		return err
	}
	if err := r.buildRouting(cfg); err != nil {
		return err
	}
	if err := r.buildDevices(h); err != nil {
		return err
	}
	r.mqtt = r.newMQTT()
	r.calls = adminapi.New(adminapi.Parts{
		Monitor: r.monitor, Store: r.store, Records: r.db, Clients: &r.clients, Authority: r.authority, Ladder: r.ladder, Zones: r.dnsbl, Lists: r.lists,
		Gossip: r.gossip, Types: r.types, Gate: r.gate, Subscriptions: r.subscriptions, Cluster: r.cluster, Mesh: r.mesh, MeshView: r.meshView,
		Listener: r.clusterListener, Logins: &r.logins, Ports: &r.ports, Journal: r.journal, Review: r.review, Reports: r.reports, Intake: r.intake, Issuance: r.issuance, Retention: r.retention, Values: r.values, Durable: r.durable,
		Groups: r.groups, Devices: r.devices,
	})
	// Verifying many types takes seconds, for which the other processes need not wait.
	r.db.UnlockEarly()
	r.types.Load(time.Now())
	return nil
}

// buildAdmission makes the gate, and all that it asks.
func (r *Relay) buildAdmission(cfg Config, h *home.Home) (err error) {
	log := r.monitor.Log
	r.authority, err = authority.New(time.Now(), authority.Setup{
		Home: h, Identity: cfg.Identity, Public: cfg.Public, Records: r.db, Policy: r.policy, Log: log, Changed: r.clients.CheckTrust,
	})
	if err != nil {
		return err
	}
	r.ladder = ladder.New(r.policy)
	r.dnsbl = blacklist.New(blacklist.Config{}, log)
	r.lists, err = lists.New(lists.Setup{
		Authority: r.authority, Records: r.db, Policy: r.policy, Ladder: r.ladder, Zones: r.dnsbl, Monitor: r.monitor, Log: log, Changed: r.listsChanged,
	})
	if err != nil {
		return err
	}
	r.zones = zone.New(zone.Setup{Lists: r.lists, Policy: r.policy, Log: log})
	r.retention = retention.New(time.Now(), retention.Setup{Authority: r.authority, Records: r.db, Log: log, HasDisk: r.store != nil, HasPeers: cfg.dials()})
	r.gossip = gossip.New(gossip.Setup{Authority: r.authority, Lists: r.lists, Retention: r.retention, Records: r.db, Log: log})
	r.types = typeregistry.New(typeregistry.Setup{Authority: r.authority, Records: r.db, Policy: r.policy, Log: log})
	r.reports = reports.New(reports.Setup{Records: r.db, Policy: r.policy})
	r.review = review.New(review.Setup{
		Records: r.db, Policy: r.policy, Authority: r.authority, Ladder: r.ladder, Lists: r.lists, Reports: r.reports, Monitor: r.monitor,
	})
	r.reads = reads.New(r.db)
	r.subscriptions = broker.NewTable(r.policy, &r.quota, r.monitor.Admitted)
	r.cluster = cluster.NewProcess(r.store, r.db, r.subscriptions, log)
	r.journal = journal.New(journal.Setup{Store: r.store, Records: r.db, Cluster: r.cluster, Log: log})
	r.values = current.New(current.Setup{Journal: r.journal, Retention: r.retention, Authority: r.authority, Policy: r.policy, Store: r.store, Log: log})
	r.gate = admission.NewGate(admission.Setup{
		Values: r.values, Policy: r.policy, Ladder: r.ladder, Reporter: r.reporter(), Lists: r.lists, Owned: r.types, Reads: r.reads, Retention: r.retention, Log: log, Cases: r.review,
	})
	r.models = models.Load(time.Now(), r.db, r.gate.Detector(), log)
	return nil
}

// buildRouting makes the broker's sinks, the broker, and its ways in from other relays and processes.
func (r *Relay) buildRouting(cfg Config) (err error) {
	log, trust := r.monitor.Log, r.authority.Trust()
	meshSetup := mesh.Setup{Gate: r.gate, Lists: r.lists, Notices: r.gossip.Notices, Types: r.types, Subscribers: r.cluster, Log: log}
	meshSetup.Trusted = func() map[identity.ID][]string { return r.authority.Trust().Roots.Types() }
	rand.Read(meshSetup.Seed[:])
	r.mesh = mesh.New(meshSetup, trust.Key(), trust.Self)
	r.meshView = cluster.NewMeshView(r.cluster, r.mesh, cfg.dials())
	r.retainer = retention.NewKeeper(r.retention, r.journal)
	r.durable = durable.New(durable.Setup{
		Journal: r.journal, Retention: r.retention, Values: r.values, Records: r.db, Authority: r.authority, Policy: r.policy, Gate: r.gate, Mesh: r.meshView, Log: log, OnCluster: cfg.NATS.URL != "",
	})

	r.intake = reports.NewIntake(reports.IntakeSetup{Table: r.reports, Authority: r.authority, Lists: r.lists, Mesh: r.meshView, Log: log})
	r.groups, err = groups.New(groups.Setup{
		Store: r.store, Records: r.db, Authority: r.authority, Gate: r.gate, Subscriptions: r.subscriptions, Durable: r.durable, Mesh: r.meshView, Log: log,
	})
	if err != nil {
		return err
	}
	r.replies = replies.New(replies.Setup{Authority: r.authority, Lists: r.lists, Reporter: r.monitor, Mesh: r.meshView, Cluster: r.cluster, Quota: &r.quota})
	r.issuance = issuance.New(issuance.Setup{Authority: r.authority, Gossip: r.gossip, Mesh: r.meshView, Log: log})
	r.broker = broker.New(r.journal, r.review, r.cluster, r.subscriptions, r.mesh, r.cluster)
	r.releaser = review.NewReleaser(review.ReleaserSetup{Queue: r.review, Store: r.store, Cluster: r.cluster, Broker: r.broker, Log: r.journal, Retention: r.retention})

	r.links = link.New(link.Setup{
		Node: r.mesh, Authority: r.authority, Policy: r.policy, Lists: r.lists, Reporter: r.reporter(),
		Cluster: r.cluster, Durable: r.durable, Reports: r.intake, Issuance: r.issuance, Broker: r.broker, Records: r.db, Log: log,
		Replies: r.replies, Groups: r.groups, Peers: cfg.Peers, Join: cfg.Join, Public: cfg.Public, Dial: cfg.Dial, LookupIP: cfg.LookupIP,
	})
	r.mqttSessions = sessions.New(r.db, r.cluster, r.policy)
	r.clusterListener = cluster.NewListener(cluster.ListenerSetup{
		Mesh: r.meshView, Authority: r.authority, Gate: r.gate, Journal: r.journal, Durable: r.durable, Reports: r.intake, Issuance: r.issuance,
		Links: r.links, Clients: &r.clients, Broker: r.broker, Lists: r.lists, Replies: r.replies, Groups: r.groups, Sessions: r.mqttSessions,
	})
	return nil
}

func (r *Relay) buildDevices(h *home.Home) (err error) {
	r.devices, err = devices.New(devices.Setup{
		Home: h, Authority: r.authority, Issuance: r.issuance, Records: r.db, Policy: r.policy, Gate: r.gate, Lists: r.lists, Monitor: r.monitor, Changed: r.clients.CheckTrust,
	})
	return err
}
