package lists

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/records"
)

// A listStorage changes a list in the store and then in the table. A stored list is numbered parts
// and a manifest that names them. The manifest is written last, so a change is there whole or not
// at all. Numbers are used again, since the store remembers each key that it has deleted.
type listStorage struct {
	table     *Table
	manifests records.Table[manifest]
	parts     records.Table[storedPart]

	current map[string]manifest
	taken   map[int]bool
	pending map[string]*storedPart // those that have been read, and wait for their manifest
}

type manifest struct {
	Parts   []int     `json:"parts"` // together they are the list as last written whole
	Edits   []int     `json:"edits"` // and these follow, in order
	Changed time.Time `json:"changed"`
	By      string    `json:"by"`
}

func (x manifest) all() []int { return slices.Concat(x.Parts, x.Edits) }

type storedPart struct {
	Remove []string    `json:"remove,omitempty"`
	Add    admin.Batch `json:"add,omitempty"`
	// Notes says that the part keeps private notes apart from public reasons.
	Notes bool `json:"notes,omitzero"`
}

// separateNotes makes private each reason that an admin or the relay may have written. Those that
// came with an import or a DNS update stay public; only the latter give a ban a code.
func (p *storedPart) separateNotes(list string) {
	if p.Notes || list != Manual && list != Allowed && list != admin.BlamedList {
		return
	}
	for i := range p.Add {
		if run := &p.Add[i]; run.Code == 0 {
			run.Reason, run.Note = "", run.Reason
		}
	}
}

func newListStorage(db *records.DB, table *Table) listStorage {
	return listStorage{
		table: table, manifests: records.NewTable[manifest](db, "list."), parts: records.NewTable[storedPart](db, "part."),
		current: map[string]manifest{}, taken: map[int]bool{}, pending: map[string]*storedPart{},
	}
}

func (s *listStorage) readPart(name string, p *storedPart) (changed bool, _ error) {
	if p == nil {
		delete(s.pending, name)
	} else {
		s.pending[name] = p
	}
	return false, nil
}

// readManifest brings a list in the table up to its manifest.
func (s *listStorage) readManifest(name string, stored *manifest) (changed bool, _ error) {
	x, old := cmp.Or(stored, new(manifest)), s.current[name]
	edits := x.Edits
	if s.continues(*x, old) {
		edits = edits[len(old.Edits):]
	} else {
		listings, _, err := s.takeParts(name, x.Parts...)
		if err != nil {
			return true, err
		}
		s.table.Replace(name, listings)
	}
	s.current[name] = *x
	if stored == nil {
		delete(s.current, name)
	}
	// Another list may have come to use the old numbers.
	clear(s.taken)
	for _, x := range s.current {
		for _, number := range x.all() {
			s.taken[number] = true
		}
	}
	for _, number := range edits {
		add, remove, err := s.takeParts(name, number)
		if err != nil {
			return true, err
		}
		s.table.Change(name, add, remove)
	}
	return true, nil
}

// continues reports whether a manifest only adds edits to an old one, whose parts have not been written anew.
func (s *listStorage) continues(x, old manifest) bool {
	return slices.Equal(x.Parts, old.Parts) && len(x.Edits) >= len(old.Edits) && slices.Equal(x.Edits[:len(old.Edits)], old.Edits) &&
		!slices.ContainsFunc(old.all(), func(number int) bool { return s.pending[strconv.Itoa(number)] != nil })
}

// takeParts returns the contents of some parts. A part that is not pending is one that this process wrote.
func (s *listStorage) takeParts(list string, numbers ...int) (add []Listing, remove []Key, err error) {
	var batches []admin.Batch
	for _, number := range numbers {
		name := strconv.Itoa(number)
		p := s.pending[name]
		if p == nil {
			p, err = s.parts.Get(name)
		}
		if p == nil {
			return nil, nil, fmt.Errorf("its part %d cannot be read: %w", number, cmp.Or(err, errors.New("it is missing")))
		}
		delete(s.pending, name)
		p.separateNotes(list)
		batches = append(batches, p.Add)
		for _, text := range p.Remove {
			key, err := ParseKey(text)
			if err != nil {
				return nil, nil, err
			}
			remove = append(remove, key)
		}
	}
	add, err = Unpack(batches)
	return add, remove, err
}

// dropOrphans deletes the parts that a crash has left without a manifest.
func (s *listStorage) dropOrphans() {
	for name := range s.pending {
		_ = s.parts.Delete(name) // a relay must start on a full disk too
	}
	clear(s.pending)
}

// replace sets the whole of a list.
func (s *listStorage) replace(now time.Time, by, name string, listings []Listing) error {
	err := s.commit(name, manifest{Changed: now, By: by}, slices.Values(listings))
	if err == nil {
		s.table.Replace(name, listings)
	}
	return err
}

// edit removes and then adds entries.
func (s *listStorage) edit(now time.Time, by, name string, add []Listing, remove []Key) error {
	// Enough edits pay for writing the list whole.
	if x := s.current[name]; len(x.Edits) >= 64+len(x.Parts) {
		if err := s.commit(name, manifest{Changed: x.Changed, By: x.By}, s.table.Entries(name)); err != nil {
			return err
		}
	}
	numbers, err := s.writeParts(slices.Values(add), remove)
	if err != nil {
		return err
	}
	old := s.current[name]
	x := manifest{Parts: old.Parts, Edits: slices.Concat(old.Edits, numbers), Changed: now, By: by}
	if err := s.manifests.Put(name, x); err != nil {
		return err
	}
	s.current[name] = x
	s.table.Change(name, add, remove)
	return nil
}

// commit stores a list whole. If the manifest fails it keeps both the old parts and the new,
// as the store may then hold either manifest.
func (s *listStorage) commit(name string, x manifest, listings iter.Seq[Listing]) (err error) {
	x.Parts, err = s.writeParts(listings, nil)
	if err != nil {
		return err
	}
	if err := s.manifests.Put(name, x); err != nil {
		return err
	}
	s.release(s.current[name].all())
	s.current[name] = x
	return nil
}

func (s *listStorage) writeParts(add iter.Seq[Listing], remove []Key) (numbers []int, _ error) {
	free := 0
	for p := range cutParts(add, remove) {
		for s.taken[free] {
			free++
		}
		s.taken[free], numbers = true, append(numbers, free)
		delete(s.pending, strconv.Itoa(free))
		if err := s.parts.Put(strconv.Itoa(free), p); err != nil {
			s.release(numbers)
			return nil, err
		}
	}
	return numbers, nil
}

// cutParts yields a change in parts that each fit a record, the removals first.
func cutParts(add iter.Seq[Listing], remove []Key) iter.Seq[storedPart] {
	const keysPerPart = 900 // of at most 255 bytes each
	return func(yield func(storedPart) bool) {
		for keys := range slices.Chunk(remove, keysPerPart) {
			var p storedPart
			for _, key := range keys {
				p.Remove = append(p.Remove, key.String())
			}
			if !yield(p) {
				return
			}
		}
		for batch := range Pack(add) {
			if !yield(storedPart{Add: batch, Notes: true}) {
				return
			}
		}
	}
}

func (s *listStorage) remove(name string) error {
	if err := s.manifests.Delete(name); err != nil {
		return err
	}
	s.release(s.current[name].all())
	delete(s.current, name)
	s.table.Replace(name, nil)
	return nil
}

// dropEmpty removes the stored lists that have no entries left.
func (s *listStorage) dropEmpty() (err error) {
	for name := range s.current {
		if s.table.Len(name) == 0 && err == nil {
			err = s.remove(name)
		}
	}
	return err
}

// release frees parts that no manifest names. What it fails to delete is overwritten later,
// or goes at the next start.
func (s *listStorage) release(numbers []int) {
	var err error
	for _, number := range numbers {
		delete(s.taken, number)
		if err == nil {
			err = s.parts.Delete(strconv.Itoa(number))
		}
	}
}
