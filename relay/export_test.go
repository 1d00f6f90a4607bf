package relay

import (
	"log/slog"

	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/broker"
	"github.com/weir-relay/weir/relay/internal/devices"
	"github.com/weir-relay/weir/relay/internal/outbox"
	"github.com/weir-relay/weir/relay/internal/store"
)

// NewWithoutStore is New for a virtual clock, under which the store's own timers
// would take far longer than the test.
func NewWithoutStore(cfg Config) (*Relay, error) {
	return newRelay(cfg, func(*home.Home, store.Servers, *slog.Logger) (*store.Store, error) { return nil, nil })
}

// Admit takes events past the gate, whatever their mark, and returns once they are stored.
func (r *Relay) Admit(origin broker.Origin, b *admission.Burst, frame *outbox.Buffer) *wire.Refusal {
	stored := make(chan *wire.Refusal, 1)
	r.journal.StampHeld(b)
	r.journal.Append(b, func(failure *wire.Refusal) { stored <- failure })
	r.subscriptions.Open(broker.Source{Origin: origin}).Publish(b, frame)
	if feed := r.cluster.Open(broker.Source{Origin: origin}); feed != nil {
		feed.Publish(b, frame)
	}
	return <-stored
}

// DeviceTable returns the devices, for a test that logs them in without a protocol.
func (r *Relay) DeviceTable() *devices.Table { return r.devices }
