package review

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/relay/internal/admission"
)

// maxSample bounds the JSON of a case's sample.
const maxSample = 2 << 10

type caseKey struct {
	Publisher identity.ID `json:"publisher"`
	Type      string      `json:"type"`
}

// A subject is whom a case is about. Each of the case's records has it.
type subject struct {
	caseKey
	Name     string `json:"name"`
	Sponsor  string `json:"sponsor"`
	Stranger bool   `json:"stranger,omitzero"`
}

func subjectOf(b *admission.Burst) subject {
	p := b.Publisher
	return subject{caseKey{p.ID(), b.Type}, p.Name(), p.Sponsor(), p.Stranger()}
}

// grounds are what a case shows of its latest suspect event.
type grounds struct {
	Latest time.Time      `json:"latest"`
	Why    string         `json:"why"`
	Sample jsontext.Value `json:"sample,omitzero"`
}

// sampleOf returns nil for a large event.
func sampleOf(e event.Event) jsontext.Value {
	if len(e.Bytes())-len(e.Payload()) > maxSample {
		return nil
	}
	if text := e.AppendJSON(nil); len(text) <= maxSample {
		return text
	}
	return nil
}

// A spamCase is all that is kept of one publisher on one type, but for reports. [Queue.mu] guards it.
type spamCase struct {
	subject
	grounds
	chunks   []*chunk  // those in the store, in order
	unstored []*chunk  // and those that follow them
	served   time.Time // when the Releaser last took one

	note       *note // nil if the store has none
	marks      int64 // that this process has yet to add to the note
	marksSince time.Time
	noted      bool // it counts in [Queue.noted]
}

// caseOf makes the case if need be. It needs q.mu, and then a call of [Queue.tidy].
func (q *Queue) caseOf(s subject) *spamCase {
	if q.cases[s.caseKey] == nil {
		q.cases[s.caseKey] = &spamCase{subject: s}
	}
	return q.cases[s.caseKey]
}

// tidy follows a change to a case, and forgets one that has nothing left. It needs q.mu.
func (q *Queue) tidy(k *spamCase) {
	noted := k.note != nil || k.marks > 0
	if noted && !k.noted {
		q.noted.add(k.Sponsor, 1)
	} else if k.noted && !noted {
		q.noted.add(k.Sponsor, -1)
	}
	k.noted = noted
	if !noted && len(k.chunks)+len(k.unstored) == 0 && q.cases[k.caseKey] == k {
		delete(q.cases, k.caseKey)
	}
}

func (k *spamCase) update(g grounds) {
	if g.Latest.Before(k.Latest) {
		return
	}
	if g.Sample == nil {
		g.Sample = k.Sample
	}
	k.grounds = g
}

// confirmed reports whether a chunk only remains to be deleted.
func (k *spamCase) confirmed(c *chunk) bool {
	return k.note != nil && c.record == nil && c.order <= k.note.Confirmed
}

// undecided yields the chunks that are held, in order. It needs q.mu.
func (q *Queue) undecided(k *spamCase) iter.Seq[*chunk] {
	return func(yield func(*chunk) bool) {
		if q.trusts(k.Publisher, k.Type) {
			return
		}
		for _, chunks := range [][]*chunk{k.chunks, k.unstored} {
			for _, c := range chunks {
				if !k.confirmed(c) && !yield(c) {
					return
				}
			}
		}
	}
}

// describe needs q.mu.
func (q *Queue) describe(k *spamCase) admin.SpamCase {
	shown := admin.SpamCase{
		Publisher: k.Publisher, Name: k.Name, Type: k.Type, Stranger: k.Stranger, Sponsor: k.Sponsor,
		Why: k.Why, Sample: k.Sample, Marked: k.marks, Reports: q.setup.Reports.Count(k.Publisher, k.Type),
	}
	if k.marks > 0 {
		shown.Since = k.marksSince
	}
	if k.note != nil {
		shown.Marked += k.note.Marked
		shown.Since = async.Earlier(shown.Since, k.note.Since)
	}
	for c := range q.undecided(k) {
		shown.Held += c.events
		shown.Since = async.Earlier(shown.Since, c.time)
		if c.due.IsZero() {
			shown.Expires = async.Earlier(shown.Expires, c.time.Add(q.holdFor()))
		} else {
			shown.Delayed += c.events
		}
	}
	return shown
}

// Cases returns all that await a decision, the oldest first.
func (q *Queue) Cases() []admin.SpamCase {
	return slices.SortedFunc(maps.Values(q.unsorted()), func(a, b admin.SpamCase) int {
		return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Type, b.Type), slices.Compare(a.Publisher[:], b.Publisher[:]))
	})
}

func (q *Queue) unsorted() map[caseKey]admin.SpamCase {
	all := map[caseKey]admin.SpamCase{}
	for _, reported := range q.setup.Reports.Cases() {
		all[keyOf(&reported)] = reported
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	for key, k := range q.cases {
		if shown := q.describe(k); shown.Marked+shown.Held > 0 {
			shown.Since = async.Earlier(shown.Since, all[key].Since)
			all[key] = shown
		}
	}
	return all
}

func keyOf(c *admin.SpamCase) caseKey { return caseKey{c.Publisher, c.Type} }
