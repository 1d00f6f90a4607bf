package reports

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/identity"
)

// These bound the votes. Only a sponsor that has more than its equal share of the second can
// lose one to another.
const maxVotesEach, maxVotes = 1024, 32 * 1024

// A vote is one sponsor's latest report about a publisher on one type, as it is stored.
type vote struct {
	By   string    `json:"by"` // the reporter's sponsor
	Time time.Time `json:"time"`

	Publisher identity.ID    `json:"publisher"`
	Former    identity.ID    `json:"former,omitzero"` // the publisher's key before, which works on through an overlap
	Name      string         `json:"name"`
	Stranger  bool           `json:"stranger,omitzero"`
	Sponsor   string         `json:"sponsor"`
	Type      string         `json:"type"`
	Sample    jsontext.Value `json:"sample,omitzero"`

	record string
}

func byTime(a, b *vote) int { return a.Time.Compare(b.Time) }

// recordName is a hash, since a type's name can be as long as a whole key.
func (v *vote) recordName() string {
	return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%s %s %s", v.Publisher, v.Type, v.By)))
}

// change runs edit while nobody else can change the table, in any process.
func (t *Table) change(edit func() error) error {
	unlock, err := t.setup.Records.Lock()
	defer unlock()
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return edit()
}

// cast stores a sponsor's vote, and reports whether it is its first about that subject. It writes
// either way, so that its time does not tell a reporter what others of its sponsor have done.
func (t *Table) cast(v *vote) (first bool, _ error) {
	err := t.change(func() error {
		if first = t.votes[v.recordName()] == nil; first {
			if err := t.makeRoom(v.By); err != nil {
				return err
			}
		}
		return t.put(v)
	})
	return first && err == nil, err
}

// makeRoom drops the oldest vote of a sponsor at its limit. In a full table it drops that of the
// sponsor with the most. It is for an edit.
func (t *Table) makeRoom(by string) error {
	most := t.sponsors[by]
	if len(most) < maxVotesEach {
		if len(t.votes) < maxVotes {
			return nil
		}
		for _, votes := range t.sponsors {
			if len(votes) > len(most) {
				most = votes
			}
		}
	}
	return t.remove(slices.MinFunc(most, byTime))
}

// put is for an edit.
func (t *Table) put(v *vote) error {
	record := v.recordName()
	err := t.stored.Put(record, *v)
	if err == nil {
		t.set(record, v)
	}
	return err
}

// remove is for an edit.
func (t *Table) remove(votes ...*vote) error {
	for _, v := range votes {
		if err := t.stored.Delete(v.record); err != nil {
			return err
		}
		t.set(v.record, nil)
	}
	return nil
}

// set changes one record in memory. It needs t.mu.
func (t *Table) set(record string, v *vote) {
	old := t.votes[record]
	if v == nil {
		delete(t.votes, record)
	} else {
		v.record, t.votes[record] = record, v
		t.index(v, func(votes []*vote) []*vote { return append(votes, v) })
	}
	// The old vote goes last, so that a reader never finds the sponsor missing.
	if old != nil {
		t.index(old, func(votes []*vote) []*vote {
			return slices.DeleteFunc(votes, func(other *vote) bool { return other == old })
		})
	}
	if t.size.Swap(int64(len(t.votes))) == 0 {
		t.Recheck() // no timer runs while there are no votes
	}
}

// index edits each list that a vote belongs in.
func (t *Table) index(v *vote, edit func([]*vote) []*vote) {
	t.sponsors[v.By] = edit(t.sponsors[v.By])
	if len(t.sponsors[v.By]) == 0 {
		delete(t.sponsors, v.By)
	}
	for _, key := range []identity.ID{v.Publisher, v.Former} {
		if key == (identity.ID{}) {
			continue
		}
		s := subject{key, v.Type}
		if votes := edit(slices.Clone(t.about(s))); len(votes) > 0 {
			t.subjects.Store(s, votes)
		} else {
			t.subjects.Delete(s)
		}
	}
}
