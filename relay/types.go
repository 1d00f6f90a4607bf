package relay

import (
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/relay/internal/catalog"
	"github.com/weir-relay/weir/relay/internal/store"
)

// openCatalog loads the owned types, and has the gate enforce them.
func (r *Relay) openCatalog(disk catalog.Store, records []store.Record) {
	v := r.server
	r.catalog = catalog.New(time.Now(), catalog.Setup{
		Authority: v.Authority, Store: disk, Verify: r.verifier.verify, Policy: v.Gate.Policy, Ended: v.Gate.ForgetType, Log: v.Monitor.Log,
		Spread: func(name string, except identity.ID) {
			// While the relay starts there is no mesh, and each new link is sent every type.
			if v.Mesh != nil {
				v.Mesh.Spread(name, except)
			}
		},
	}, records)
	v.Gate.SetOwned(r.catalog)
}

// trustChanged applies a revocation or a change of roots to connections and to types.
func (r *Relay) trustChanged() {
	r.server.Enforce()
	r.catalog.Recheck()
}
