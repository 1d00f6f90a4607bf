package lists

import (
	"fmt"
	"iter"

	"github.com/weir-relay/weir/internal/admin"
)

const (
	// BatchSize is more than the bytes of JSON in any batch of [Pack]. It suits both a
	// call and a record of the store.
	BatchSize = 250 << 10

	runOverhead = 110 // a run's JSON without its texts and keys, at most
)

// Pack cuts listings into batches, keeping their order.
func Pack(listings iter.Seq[Listing]) iter.Seq[admin.Batch] {
	return func(yield func(admin.Batch) bool) {
		var (
			batch admin.Batch
			size  int
			last  Listing
		)
		for l := range listings {
			key := l.String()
			l.Key = Key{}
			if len(batch) == 0 || l != last {
				reason, note := admin.ClipReason(l.Reason), admin.ClipReason(l.Note)
				batch = append(batch, admin.Run{Except: l.Except, Code: l.Code, Reason: reason, Note: note, Until: l.Until.UTC()})
				size, last = size+runOverhead+quotedSize(reason)+quotedSize(note), l
			}
			run := &batch[len(batch)-1]
			run.Keys = append(run.Keys, key)
			size += len(key) + len(`"",`)
			// There must be room for one more listing of the greatest size.
			if size > BatchSize-14*admin.MaxReason {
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

// Unpack undoes [Pack].
func Unpack(batches []admin.Batch) ([]Listing, error) {
	listings := make([]Listing, 0, admin.Len(batches...))
	for _, batch := range batches {
		for _, run := range batch {
			l := Listing{Except: run.Except, Code: run.Code, Reason: admin.ClipReason(run.Reason), Note: admin.ClipReason(run.Note), Until: run.Until}
			for _, text := range run.Keys {
				var err error
				if l.Key, err = ParseKey(text); err != nil {
					return nil, fmt.Errorf("a listing cannot be read: %w", err)
				}
				listings = append(listings, l)
			}
		}
	}
	return listings, nil
}
