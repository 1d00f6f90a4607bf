package desk

import (
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
)

const serialKey = "serial"

type serial struct{ atomic.Uint32 }

type serialRecord struct {
	Serial uint32 `json:"serial"`
}

func (s *serial) load(text []byte) error {
	var record serialRecord
	err := json.Unmarshal(text, &record)
	s.Store(record.Serial)
	return err
}

// Serial returns the serial of the DNS zones. It moves just after the table does.
func (d *Desk) Serial() uint32 { return d.serial.Load() }

// Republish is for a new policy, which may change the zones and whose listings count.
func (d *Desk) Republish(now time.Time) {
	d.entries.Store(nil) // the caller may have edited the policy that was in force
	d.change(now, func() bool {
		d.reconsider(now)
		return true
	})
}

// advance keeps the serial at least at the clock's second, so that it also grows after
// a restore, or on a relay without a store. It needs d.writing.
func (d *Desk) advance(now time.Time) {
	next := d.Serial() + 1
	// Serials wrap, and compare as in RFC 1982.
	if second := uint32(now.Unix()); d.Serial() == 0 || int32(second-next) > 0 {
		next = second
	}
	d.logFault(put(d.setup.Store, serialKey, serialRecord{next}))
	d.serial.Store(next)
}
