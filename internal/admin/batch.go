package admin

import (
	"strings"
	"time"
)

// MaxReason is the bytes of a listing's reason that are kept.
const MaxReason = 1000

// A Batch is listings as they travel and are stored.
type Batch []Run

// A Run is listings that differ only in their keys.
type Run struct {
	Keys   []string  `json:"keys"`
	Except bool      `json:"except,omitzero"`
	Code   uint8     `json:"code,omitzero"`
	Reason string    `json:"reason,omitempty"`
	Until  time.Time `json:"until,omitzero"`
}

// ClipReason returns as much of a reason as is kept, in valid UTF-8.
func ClipReason(reason string) string {
	reason = strings.ToValidUTF8(reason, "\ufffd")
	return strings.ToValidUTF8(reason[:min(len(reason), MaxReason)], "")
}

// Len returns the number of listings in some batches.
func Len(batches ...Batch) (n int) {
	for _, b := range batches {
		for _, run := range b {
			n += len(run.Keys)
		}
	}
	return n
}
