package relay

import (
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/relay/internal/typeregistry"
)

// openCatalog has the gate enforce the owned types.
func (r *Relay) openCatalog(disk typeregistry.Store) {
	v := r.server
	r.catalog = typeregistry.New(typeregistry.Setup{
		Authority: v.Authority, Store: disk, Verify: v.Authority.Verify, Policy: r.policy, Ended: v.Gate.ForgetType, Log: v.Monitor.Log,
		Spread: func(name string, except identity.ID) {
			// While the relay starts there is no mesh, and each new link is sent every type.
			if v.Mesh != nil {
				v.Mesh.Spread(name, except)
			}
		},
	})
	v.Gate.SetOwned(r.catalog)
}

// trustChanged applies a revocation or a change of roots to connections and to types.
func (r *Relay) trustChanged() {
	r.server.Enforce()
	r.catalog.Recheck()
}
