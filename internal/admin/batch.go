package admin

import (
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/weir-relay/weir/blacklist/listing"
)

const (
	// BatchSize is more than the bytes of JSON in any batch of [Pack]. It suits both a
	// call and a record of the store.
	BatchSize = 250 << 10
	// MaxReason is the bytes of a listing's reason that are kept.
	MaxReason = 1000

	runOverhead = 100 // a run's JSON without its reason and keys, at most
)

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

// Pack cuts listings into batches, keeping their order.
func Pack(listings iter.Seq[listing.Listing]) iter.Seq[Batch] {
	return func(yield func(Batch) bool) {
		var (
			batch Batch
			size  int
			last  listing.Listing
		)
		for l := range listings {
			key := l.String()
			if l.Key = (listing.Key{}); len(batch) == 0 || l != last {
				reason := ClipReason(l.Reason)
				batch = append(batch, Run{Except: l.Except, Code: l.Code, Reason: reason, Until: l.Until.UTC()})
				size, last = size+runOverhead+quotedSize(reason), l
			}
			run := &batch[len(batch)-1]
			run.Keys = append(run.Keys, key)
			// There must be room for one more listing of the greatest size.
			if size += len(key) + len(`"",`); size > BatchSize-8*MaxReason {
				if !yield(batch) {
					return
				}
				batch, size = nil, 0
			}
		}
		if len(batch) > 0 {
			yield(batch)
		}
	}
}

// ClipReason returns as much of a reason as is kept, in valid UTF-8.
func ClipReason(reason string) string {
	reason = strings.ToValidUTF8(reason, "\ufffd")
	return strings.ToValidUTF8(reason[:min(len(reason), MaxReason)], "")
}

// quotedSize is at least the length of text in JSON.
func quotedSize(text string) int {
	size := len(text)
	for _, r := range text {
		if r < ' ' || r == '"' || r == '\\' {
			size += len(`u0000`)
		}
	}
	return size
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

// Unpack undoes [Pack].
func Unpack(batches []Batch) ([]listing.Listing, error) {
	listings := make([]listing.Listing, 0, Len(batches...))
	for _, batch := range batches {
		for _, run := range batch {
			l := listing.Listing{Except: run.Except, Code: run.Code, Reason: ClipReason(run.Reason), Until: run.Until}
			for _, text := range run.Keys {
				var err error
				if l.Key, err = listing.ParseKey(text); err != nil {
					return nil, fmt.Errorf("a listing cannot be read: %w", err)
				}
				listings = append(listings, l)
			}
		}
	}
	return listings, nil
}
