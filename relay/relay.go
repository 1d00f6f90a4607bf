// Package relay is a weir relay, for running on its own or inside a program. It
// verifies every packet, applies a policy, and forwards events by their content.
package relay

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/blacklist"
	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/blacklist/zone"
	"github.com/weir-relay/weir/floodwatch/ladder"
	"github.com/weir-relay/weir/floodwatch/models"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/logqueue"
	"github.com/weir-relay/weir/internal/records"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/adminapi"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/broker"
	"github.com/weir-relay/weir/relay/internal/cluster"
	"github.com/weir-relay/weir/relay/internal/conn"
	"github.com/weir-relay/weir/relay/internal/console"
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
	"github.com/weir-relay/weir/relay/internal/mqtt"
	"github.com/weir-relay/weir/relay/internal/mqtt/sessions"
	"github.com/weir-relay/weir/relay/internal/outbox"
	"github.com/weir-relay/weir/relay/internal/reads"
	"github.com/weir-relay/weir/relay/internal/recording"
	"github.com/weir-relay/weir/relay/internal/replies"
	"github.com/weir-relay/weir/relay/internal/reports"
	"github.com/weir-relay/weir/relay/internal/retention"
	"github.com/weir-relay/weir/relay/internal/review"
	"github.com/weir-relay/weir/relay/internal/store"
	"github.com/weir-relay/weir/relay/internal/typeregistry"
)

// A Relay serves one listener. Its methods are safe for concurrent use.
type Relay struct {
	policy   *atomic.Pointer[policies.Policy]
	logLines *logqueue.Queue
	monitor  *monitor.Monitor
	recorder *recording.Recorder
	store    *store.Store // nil without a home
	db       *records.DB
	clients  conn.Clients
	quota    outbox.Quota
	logins   console.Logins
	ports    ports

	// These decide what is admitted.
	authority *authority.Authority
	ladder    *ladder.Ladder
	dnsbl     *blacklist.Checker
	lists     *lists.Manager
	zones     *zone.Server
	gossip    *gossip.Gossip
	retention *retention.Table
	types     *typeregistry.Registry
	review    *review.Queue
	reports   *reports.Table
	reads     *reads.Table
	gate      *admission.Gate
	models    *models.Keeper

	// These route it.
	subscriptions   *broker.Table
	cluster         *cluster.Process
	mesh            *mesh.Node
	meshView        *cluster.MeshView
	journal         *journal.Journal
	values          *current.Tables
	retainer        *retention.Keeper
	durable         *durable.Service
	groups          *groups.Service
	replies         *replies.Service
	intake          *reports.Intake
	issuance        *issuance.Service
	devices         *devices.Table
	broker          *broker.Broker
	releaser        *review.Releaser
	links           *link.Manager
	clusterListener *cluster.Listener
	mqttSessions    *sessions.Table
	mqtt            *mqtt.Server

	calls *adminapi.Router

	reload  sync.Mutex // also guards dns
	dns     *dnsSockets
	recheck chan struct{}
	started atomic.Bool
	ready   atomic.Bool
}

// A reporter passes refusals to the recorder and the authority as well as the monitor.
type reporter struct {
	*monitor.Monitor
	recorder  *recording.Recorder
	authority *authority.Authority
}

func (r *Relay) reporter() reporter { return reporter{r.monitor, r.recorder, r.authority} }

func (r reporter) Report(refused admission.Report) {
	r.Monitor.Report(refused)
	r.recorder.Refused(refused)
	if refused.Credential != nil && !refused.Observed {
		r.authority.NoteRefusal(time.Now(), refused.Credential, refused.Refusal.Reason)
	}
}

// ID returns the relay's id.
func (r *Relay) ID() identity.ID { return r.authority.Trust().Self.ID() }

// Close releases the store and sockets of a relay that has not served. [Relay.Serve] does that
// itself, so after it has been called Close does nothing.
func (r *Relay) Close() error {
	if r.started.Swap(true) {
		return nil
	}
	defer r.logLines.Flush()
	r.authority.Flush()
	r.ports.close()
	return errors.Join(r.closeDNS(), r.db.Close())
}

// SetPolicy puts a policy in force, or returns why it is invalid and keeps the old
// one. It reads the policy's TSIG secrets anew. No budget refills, and no connection
// ends unless it is now listed.
func (r *Relay) SetPolicy(p *policies.Policy) error {
	r.reload.Lock()
	defer r.reload.Unlock()
	keys, err := checkPolicy(p)
	if err == nil {
		err = r.retainer.SetPolicy(time.Now(), p)
	}
	if err != nil {
		return err
	}
	r.applyPolicy(p, keys)
	r.lists.Reload(time.Now())
	return nil
}

// SetPeers replaces [Config.Peers]. A link that this relay made to a former peer ends within seconds.
func (r *Relay) SetPeers(peers []string) { r.links.SetPeers(peers) }

func checkPolicy(p *policies.Policy) (zone.Keys, error) {
	if err := p.Validate(); err != nil {
		return zone.Keys{}, err
	}
	return zone.LoadKeys(p)
}

func (r *Relay) applyPolicy(p *policies.Policy, keys zone.Keys) {
	r.dnsbl.Configure(p.Blacklist.Config())
	r.quota.Set(int64(p.Subscribers.Queue), int64(p.Subscribers.TotalQueue))
	r.gate.SetPolicy(time.Now(), p)
	r.zones.SetKeys(keys)
	r.types.Recheck()
	r.reports.Recheck()
	r.review.Recheck()
	r.links.Recheck()
	r.mqtt.Recheck()
}
