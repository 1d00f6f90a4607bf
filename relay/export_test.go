package relay

import (
	"log/slog"

	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/relay/internal/store"
)

// NewWithoutStore is New for a virtual clock, under which the store's own timers
// would take far longer than the test.
func NewWithoutStore(cfg Config) (*Relay, error) {
	return newRelay(cfg, func(*home.Home, store.Servers, *slog.Logger) (*store.Store, error) { return nil, nil })
}
