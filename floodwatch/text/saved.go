package text

import (
	"encoding/binary"
	"time"
)

// A restart keeps this many of each, those that were used last.
const savedTerms, savedSponsors = 4096, 512

// Saved is what a [Watcher] keeps across a restart, in at most 50 KiB once it is compressed.
// It has hashes, and none of the text.
type Saved struct {
	Events   int            `json:"events"`
	Familiar []byte         `json:"familiar"` // 8 bytes for each term
	Seniors  []savedSponsor `json:"seniors"`
}

type savedSponsor struct {
	ID      uint64 `json:"id,string"`
	Entered int    `json:"entered"` // cells, in slow start
}

// Save returns the familiar terms and the senior sponsors.
func (w *Watcher) Save(now time.Time) Saved {
	w.mu.Lock()
	defer w.mu.Unlock()
	saved := Saved{Events: w.events}
	for hash := range w.familiar.all {
		if len(saved.Familiar) < 8*savedTerms {
			saved.Familiar = binary.BigEndian.AppendUint64(saved.Familiar, hash)
		}
	}
	for id, s := range w.sponsors.all {
		if s.senior(now) && len(saved.Seniors) < savedSponsors {
			saved.Seniors = append(saved.Seniors, savedSponsor{id, s.pace.entered})
		}
	}
	return saved
}

// Load puts back what [Watcher.Save] returned.
func (w *Watcher) Load(now time.Time, saved Saved) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.events = saved.Events
	for rest := saved.Familiar; len(rest) >= 8; rest = rest[8:] {
		w.familiar.put(binary.BigEndian.Uint64(rest), struct{}{})
	}
	for _, s := range saved.Seniors {
		w.sponsors.put(s.ID, &sponsor{since: now.Add(-ripe), clean: seniorEvents, pace: pace{entered: max(0, s.Entered)}})
	}
}
