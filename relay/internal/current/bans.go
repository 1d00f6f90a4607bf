package current

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/relay/internal/admission"
)

// A relay's ban withholds the values that entered there, also from readers elsewhere. Other relays
// keep those values for when it is lifted, and ask before each read whom it bans.

const (
	// maxBanned bounds the publishers that one relay names, so that they fit its answer.
	maxBanned = 1 << 15
	// bannedShare keeps the finding of them to a small part of the time.
	bannedShare = 10
)

type ownBans struct {
	mu      sync.Mutex
	holders []identity.ID
	until   time.Time
}

// Banned returns the [identity.Credential.Holder] of each of the table's publishers that this relay bans.
func (t *Table) Banned(gate *admission.Gate) []identity.ID {
	b := &t.ownBans
	b.mu.Lock()
	defer b.mu.Unlock()
	began := time.Now()
	if began.Before(b.until) {
		return b.holders
	}
	t.mu.Lock()
	signers := slices.Collect(maps.Values(t.signers))
	t.mu.Unlock()
	b.holders = nil
	for _, s := range signers {
		if len(b.holders) < maxBanned && gate.Bans(s.Credential) {
			b.holders = append(b.holders, s.holder)
		}
	}
	if took := time.Since(began); took > time.Millisecond {
		b.until = began.Add(bannedShare * took)
	}
	return b.holders
}

// SetBanned takes what [Table.Banned] has returned at another relay.
func (t *Table) SetBanned(relay identity.ID, holders []identity.ID) {
	banned := map[identity.ID]bool{}
	for _, holder := range holders[:min(len(holders), maxBanned)] {
		banned[holder] = true
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.bannedAt[relay] = banned
}
