package relay

import (
	"time"

	"github.com/weir-relay/weir/internal/records"
)

// apply takes in what the cluster's other processes have stored.
func (r *Relay) apply(records []records.Record) {
	now := time.Now()
	r.defence.Apply(records)
	for _, record := range records {
		r.catalog.Apply(now, record)
	}
}
