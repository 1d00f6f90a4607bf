package relay

import "github.com/weir-relay/weir/relay/internal/authority"

// NewWithoutStore is New for a virtual clock, under which the store's own timers
// would take far longer than the test.
func NewWithoutStore(cfg Config) (*Relay, error) {
	return newRelay(cfg, func(string) (authority.Store, error) { return authority.NoStore{}, nil })
}
