package desk

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/records"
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
	store   records.Store
	indexes map[string]index
	taken   map[int]bool
	loose   map[string][]byte // the parts that have been read, and wait for their index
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

func put[Value any](store records.Store, key string, value Value) error {
	text, err := json.Marshal(value, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	return store.Put(key, text)
}

func newShelf(store records.Store) shelf {
	return shelf{store: store, indexes: map[string]index{}, taken: map[int]bool{}, loose: map[string][]byte{}}
}

func (s *shelf) takePart(r records.Record) {
	if s.loose[r.Key] = r.Value; r.Value == nil {
		delete(s.loose, r.Key)
	}
}

// takeIndex brings a list in a table up to its index, or removes it if text is nil. It shows seen all that it adds.
func (s *shelf) takeIndex(table *lists.Table, name string, text []byte, seen func([]lists.Listing)) error {
	var x index
	if text != nil {
		if err := json.Unmarshal(text, &x); err != nil {
			return err
		}
	}
	old, edits := s.indexes[name], x.Edits
	if s.continues(x, old) {
		edits = edits[len(old.Edits):]
	} else {
		listings, _, err := s.read(x.Parts...)
		if err != nil {
			return err
		}
		table.Replace(name, listings)
		seen(listings)
	}
	if s.indexes[name] = x; text == nil {
		delete(s.indexes, name)
	}
	// Another list may have come to use the old numbers.
	clear(s.taken)
	for _, x := range s.indexes {
		for _, number := range x.all() {
			s.taken[number] = true
		}
	}
	for _, number := range edits {
		listings, remove, err := s.read(number)
		if err != nil {
			return err
		}
		table.Change(name, listings, remove)
		seen(listings)
	}
	return nil
}

// continues reports whether an index only adds edits to an old one, whose parts have not been written anew.
func (s *shelf) continues(x, old index) bool {
	return slices.Equal(x.Parts, old.Parts) && len(x.Edits) >= len(old.Edits) && slices.Equal(x.Edits[:len(old.Edits)], old.Edits) &&
		!slices.ContainsFunc(old.all(), func(number int) bool { return s.loose[partKey(number)] != nil })
}

// dropLoose deletes the parts that a crash has left without an index.
func (s *shelf) dropLoose() {
	for key := range s.loose {
		_ = s.store.Delete(key) // a relay must start on a full disk too
	}
	clear(s.loose)
}

// read takes some parts out of those that are loose. Any other is one that this process has written.
func (s *shelf) read(numbers ...int) (add []lists.Listing, remove []lists.Key, err error) {
	var batches []admin.Batch
	for _, number := range numbers {
		var p part
		text := s.loose[partKey(number)]
		if text == nil {
			text, err = s.store.Get(partKey(number))
		}
		if err := cmp.Or(err, json.Unmarshal(text, &p)); err != nil {
			return nil, nil, fmt.Errorf("its part %s is missing or cannot be read: %w", partKey(number), err)
		}
		delete(s.loose, partKey(number))
		batches = append(batches, p.Add)
		for _, text := range p.Remove {
			key, err := lists.ParseKey(text)
			if err != nil {
				return nil, nil, err
			}
			remove = append(remove, key)
		}
	}
	add, err = lists.Unpack(batches)
	return add, remove, err
}

// replace writes a list whole.
func (s *shelf) replace(name string, listings iter.Seq[lists.Listing], now time.Time, by string) error {
	numbers, err := s.write(nil, listings)
	if err != nil {
		return err
	}
	return s.commit(name, index{Parts: numbers, Changed: now, By: by})
}

// edit removes and then adds entries.
func (s *shelf) edit(name string, add []lists.Listing, remove []lists.Key, now time.Time, by string) error {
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

func (s *shelf) write(remove []lists.Key, add iter.Seq[lists.Listing]) (numbers []int, err error) {
	const keysPerPart = 900 // of at most 255 bytes each
	free := 0
	write := func(p part) {
		for s.taken[free] {
			free++
		}
		s.taken[free], numbers = true, append(numbers, free)
		delete(s.loose, partKey(free))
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
	for batch := range lists.Pack(add) {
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
