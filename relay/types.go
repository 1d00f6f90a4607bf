package relay

import (
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/relay/internal/typeregistry"
)

// openCatalog has the gate enforce the owned types.
func (r *Relay) openCatalog(disk typeregistry.Store) {
	r.catalog = typeregistry.New(typeregistry.Setup{
		Authority: r.authority, Store: disk, Verify: r.authority.Verify, Policy: r.policy, Ended: r.gate.ForgetType, Log: r.monitor.Log,
		Spread: func(name string, except identity.ID) {
			// While the relay starts there is no mesh, and each new link is sent every type.
			if r.mesh != nil {
				r.mesh.Spread(name, except)
			}
		},
	})
	r.gate.SetOwned(r.catalog)
}

// trustChanged applies a revocation or a change of roots to connections and to types.
func (r *Relay) trustChanged() {
	r.clients.CheckTrust()
	r.catalog.Recheck()
}
