package desk

import (
	"fmt"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/listing"
	"github.com/weir-relay/weir/relay/internal/authority"
)

// The kinds of record. A key is the kind, a dot and a name.
const (
	listKind = "list"
	partKind = "part"
)

// A shelf keeps lists in the store. A list is numbered parts and an index that names
// them. The index is written last, so a change is there whole or not at all. Numbers
// are used again, since the store remembers each key that it has deleted.
type shelf struct {
	store   authority.Store
	indexes map[string]index
	taken   map[int]bool
}

type index struct {
	Parts   []int     `json:"parts"` // together they are the list as last written whole
	Edits   []int     `json:"edits"` // and these follow, in order
	Changed time.Time `json:"changed"`
	By      string    `json:"by"`
}

func (x index) all() []int { return slices.Concat(x.Parts, x.Edits) }

type part struct {
	Remove []string    `json:"remove,omitempty"`
	Add    admin.Batch `json:"add,omitempty"`
}

func partKey(number int) string { return partKind + "." + strconv.Itoa(number) }

func put[Value any](store authority.Store, key string, value Value) error {
	text, err := json.Marshal(value, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	return store.Put(key, text)
}

func newShelf(store authority.Store) shelf {
	return shelf{store: store, indexes: map[string]index{}, taken: map[int]bool{}}
}

func (s *shelf) loadIndex(name string, text []byte) error {
	var x index
	err := json.Unmarshal(text, &x)
	s.indexes[name] = x
	return err
}

// fill puts the lists in a table, shows seen all that it adds, and deletes the parts
// that a crash has left without an index.
func (s *shelf) fill(table *listing.Table, parts map[string][]byte, seen func([]listing.Listing)) error {
	for name, x := range s.indexes {
		listings, _, err := s.read(parts, x.Parts...)
		table.Replace(name, listings)
		seen(listings)
		for i := 0; i < len(x.Edits) && err == nil; i++ {
			var remove []listing.Key
			listings, remove, err = s.read(parts, x.Edits[i])
			table.Change(name, listings, remove)
			seen(listings)
		}
		if err != nil {
			return fmt.Errorf("the store's list %q is damaged: %w", name, err)
		}
	}
	for key := range parts {
		_ = s.store.Delete(key) // a relay must start on a full disk too
	}
	return nil
}

// read takes some parts out of parts.
func (s *shelf) read(parts map[string][]byte, numbers ...int) (add []listing.Listing, remove []listing.Key, err error) {
	var batches []admin.Batch
	for _, number := range numbers {
		var p part
		if err := json.Unmarshal(parts[partKey(number)], &p); err != nil {
			return nil, nil, fmt.Errorf("its record %s is missing or cannot be read: %w", partKey(number), err)
		}
		delete(parts, partKey(number))
		s.taken[number], batches = true, append(batches, p.Add)
		for _, text := range p.Remove {
			key, err := listing.ParseKey(text)
			if err != nil {
				return nil, nil, err
			}
			remove = append(remove, key)
		}
	}
	add, err = admin.Unpack(batches)
	return add, remove, err
}

// replace writes a list whole.
func (s *shelf) replace(name string, listings iter.Seq[listing.Listing], now time.Time, by string) error {
	numbers, err := s.write(nil, listings)
	if err != nil {
		return err
	}
	return s.commit(name, index{Parts: numbers, Changed: now, By: by})
}

// edit removes and then adds entries.
func (s *shelf) edit(name string, add []listing.Listing, remove []listing.Key, now time.Time, by string) error {
	numbers, err := s.write(remove, slices.Values(add))
	if err != nil || len(numbers) == 0 {
		return err
	}
	old := s.indexes[name]
	return s.commit(name, index{Parts: old.Parts, Edits: slices.Concat(old.Edits, numbers), Changed: now, By: by})
}

// cluttered reports whether a list has had enough edits to pay for writing it whole.
func (s *shelf) cluttered(name string) bool {
	x := s.indexes[name]
	return len(x.Edits) >= 64+len(x.Parts)
}

func (s *shelf) write(remove []listing.Key, add iter.Seq[listing.Listing]) (numbers []int, err error) {
	const keysPerPart = 900 // of at most 255 bytes each
	free := 0
	write := func(p part) {
		for s.taken[free] {
			free++
		}
		s.taken[free], numbers = true, append(numbers, free)
		err = put(s.store, partKey(free), p)
	}
	for keys := range slices.Chunk(remove, keysPerPart) {
		var p part
		for _, key := range keys {
			p.Remove = append(p.Remove, key.String())
		}
		if write(p); err != nil {
			break
		}
	}
	for batch := range admin.Pack(add) {
		if err != nil {
			break
		}
		write(part{Add: batch})
	}
	if err != nil {
		s.release(numbers)
	}
	return numbers, err
}

// commit keeps both the old parts and the new if it fails, as the store may then hold
// either index.
func (s *shelf) commit(name string, x index) error {
	if err := put(s.store, listKind+"."+name, x); err != nil {
		return err
	}
	old := s.indexes[name]
	s.indexes[name] = x
	if len(x.Edits) == 0 {
		s.release(old.all())
	}
	return nil
}

func (s *shelf) remove(name string) error {
	if err := s.store.Delete(listKind + "." + name); err != nil {
		return err
	}
	s.release(s.indexes[name].all())
	delete(s.indexes, name)
	return nil
}

// release frees parts that no index names. What it fails to delete is overwritten later,
// or goes at the next start.
func (s *shelf) release(numbers []int) {
	var err error
	for _, number := range numbers {
		if delete(s.taken, number); err == nil {
			err = s.store.Delete(partKey(number))
		}
	}
}
