package retention

import (
	"cmp"
	"time"

	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
)

// MQTT's logs have no rules. Each is made for its first packet, so a relay that never sees MQTT has neither.

// openWait is how long that packet waits for its log.
const openWait = 5 * time.Second

var (
	errNoHome = wire.Refuse(wire.NotGranted, "this relay has no home, so it cannot store messages; publish with QoS 0 and without retain, or ask the operator to give it a home")
	errNoLog  = wire.Defer(wire.Unavailable, time.Second, "the relay cannot make a log for messages of QoS 1 and 2, or for retained ones; its log says why")
)

// Open returns once the relay has [policies.QoSLog] or [policies.RetainedLog], or says why it has not.
// From then on it takes no lock.
func (t *Table) Open(log string) *wire.Refusal {
	if t.view.Load().logs[log].Type != "" {
		return nil
	}
	if !t.setup.HasDisk {
		return errNoHome
	}
	if _, asked := t.needed.LoadOrStore(log, true); !asked {
		async.Wake(t.due)
	}
	for timeout := time.After(openWait); ; {
		published := t.published.Next()
		switch v := t.view.Load(); {
		case v.logs[log].Type != "":
			return nil
		case v.wanted[log].Type != "": // the Keeper has failed, and tries again by itself
			return errNoLog
		}
		select {
		case <-published:
		case <-timeout:
			return errNoLog
		}
	}
}

// wantMQTT adds those of MQTT's logs that the store has, or that a packet has needed.
func (k *Keeper) wantMQTT(wanted policies.Retentions) {
	for name, r := range k.mqtt {
		if _, needed := k.table.needed.Load(name); needed || k.logs.Has(name) {
			r.Size = min(r.Size, cmp.Or(k.maxSize, r.Size))
			wanted[name] = r
		}
	}
}
