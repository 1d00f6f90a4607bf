package relay

import (
	"crypto/rand"
	"net"

	"github.com/weir-relay/weir/relay/internal/broker"
	"github.com/weir-relay/weir/relay/internal/cluster"
	"github.com/weir-relay/weir/relay/internal/journal"
	"github.com/weir-relay/weir/relay/internal/link"
	"github.com/weir-relay/weir/relay/internal/mesh"
)

// joinMesh makes the parts that link the relay to others.
func (r *Relay) joinMesh(cfg Config) {
	trust := r.authority.Trust()
	setup := mesh.Setup{
		Gate: r.gate, Lists: r.desk, Notices: r.defence.Notices, Types: r.catalog, Log: r.monitor.Log, Subscribers: r.cluster,
	}
	rand.Read(setup.Seed[:])
	r.mesh = mesh.New(setup, trust.Key(), trust.Self)
	r.meshView = cluster.NewMeshView(r.cluster, r.mesh, len(cfg.Peers) > 0)
	r.journal = journal.New(journal.Setup{
		Store: r.disk, Records: r.db, Authority: r.authority, Policy: r.policy, Cluster: r.cluster, Mesh: r.meshView, Log: r.monitor.Log,
	})
	r.broker = broker.New(r.journal, r.cluster, r.subscriptions, r.mesh, r.cluster)
	if cfg.Dial == nil {
		cfg.Dial = new(net.Dialer).DialContext
	}
	r.links = link.New(link.Setup{
		Node: r.mesh, Authority: r.authority, Policy: r.policy, Lists: r.desk, Reporter: reporter{r.monitor, r},
		Cluster: r.cluster, Journal: r.journal, Broker: r.broker, Log: r.monitor.Log, Peers: cfg.Peers, Dial: cfg.Dial,
	})
}
