package review

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

const (
	// callWait is how long a decision's call waits for it to be carried out. The rest goes on afterwards.
	callWait = 3 * time.Second
	callPoll = 5 * time.Millisecond
	// maxShown is the most that an event may take of a frame.
	maxShown = 512 << 10
	// maxReleasedShown keeps an explanation within a frame.
	maxReleasedShown = 20
)

// List returns every case, the oldest first.
func (q *Queue) List(admin.Caller, admin.None) ([]admin.SpamCase, *wire.Refusal) {
	// Without the other processes' latest records, the list is still of use.
	q.setup.Records.LogFailure(q.setup.Records.Sync())
	return q.Cases(), nil
}

// Show returns the events that are held in some cases, case by case and in order.
func (q *Queue) Show(c admin.Caller, query admin.SpamQuery) (events []admin.HeldEvent, _ *wire.Refusal) {
	// A store that fails to write may still be read.
	_ = q.flush()
	if r := q.setup.Records.Refusal(q.setup.Records.Sync()); r != nil {
		return nil, r
	}
	t, r := q.resolve(c.Now, query)
	if r != nil {
		return nil, r
	}
	for _, chunk := range q.chunksOf(t.among(q.Cases())) {
		record, err := q.load(chunk)
		if err != nil {
			return nil, q.setup.Records.Refusal(err)
		}
		if record != nil {
			events = record.appendEvents(events)
		}
		if query.Most > 0 && len(events) >= query.Most {
			return events[:query.Most], nil
		}
	}
	return events, nil
}

// chunksOf returns the stored chunks that are held in some cases.
func (q *Queue) chunksOf(cases []admin.SpamCase) (chunks []*chunk) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, shown := range cases {
		if k := q.cases[keyOf(&shown)]; k != nil {
			chunks = slices.AppendSeq(chunks, q.undecided(k))
		}
	}
	return slices.DeleteFunc(chunks, func(c *chunk) bool { return c.record != nil })
}

func (r *chunkRecord) appendEvents(events []admin.HeldEvent) []admin.HeldEvent {
	var p pla.Packet
	for _, held := range r.Packets {
		if p.Parse(held.Packet) != nil {
			continue
		}
		for _, leaf := range p.Leaves {
			e, err := event.Decode(leaf.Data)
			if err != nil {
				continue
			}
			shown := admin.HeldEvent{
				Type: r.Type, Publisher: r.Publisher, Name: r.Name, Time: p.Time.UTC(),
				Event: e.AppendJSON(nil), Payload: e.Payload(), Suspect: held.Mark.Suspect(),
			}
			// Escapes can make an event several times larger as JSON.
			if len(shown.Event)+base64.StdEncoding.EncodedLen(len(shown.Payload)) > maxShown {
				shown.Event, _ = jsontext.AppendQuote(nil, fmt.Sprintf("%.16000s…", []byte(shown.Event)))
			}
			events = append(events, shown)
		}
	}
	return events
}

// Release delivers what is held in some cases, and holds no more of their publishers' events of those types.
func (q *Queue) Release(c admin.Caller, query admin.SpamQuery) ([]admin.SpamDecision, *wire.Refusal) {
	var barred *wire.Refusal
	done, r := q.decide(c, query, "spam-release", func(shown *admin.SpamCase) (bool, error) {
		party := q.setup.Authority.Party(c.Now, shown.Publisher)
		switch {
		case party.State == "revoked":
			barred = wire.Refuse(wire.Invalid, "%q is revoked, so its events cannot be released; `weir spam confirm` discards them", shown.Name)
		case q.banned(&party):
			barred = wire.Refuse(wire.Invalid, "%q is listed, so its events cannot be released; `weir why %s` says how to undo that", shown.Name, party.ID)
		default:
			return true, q.release(c.Now, keyOf(shown), &party)
		}
		return false, nil
	})
	if len(done) == 0 {
		return nil, cmp.Or(r, barred)
	}
	q.awaitReleaser(done)
	return done, r
}

// release is for [Queue.change].
func (q *Queue) release(now time.Time, key caseKey, party *authority.Party) error {
	for _, id := range party.Live {
		of := caseKey{id, key.Type}
		if err := q.putTrust(of, &trustRecord{of, now.UTC()}); err != nil {
			return err
		}
	}
	return q.editNote(key, func(_ *spamCase, n *note) { n.forgetMarks() })
}

// Confirm discards what is held in some cases, and moves each publisher one step up the ladder for the type.
func (q *Queue) Confirm(c admin.Caller, query admin.SpamQuery) ([]admin.SpamDecision, *wire.Refusal) {
	done, r := q.decide(c, query, "spam-confirm", func(shown *admin.SpamCase) (bool, error) {
		err := q.editNote(keyOf(shown), func(_ *spamCase, n *note) {
			n.forgetMarks()
			n.Confirmed = q.lastOrder
		})
		if err != nil {
			return false, err
		}
		return true, q.distrust(shown.Publisher, shown.Type)
	})
	for i, d := range done {
		if q.setup.Authority.IsAdmin(d.Publisher) || q.allowed(d.Publisher) { // no verdict would bind them
			continue
		}
		// A listing's reason is public, so the verdict has none of the case's grounds.
		penalty, _ := q.setup.Ladder.Escalate(admin.Verdict{
			ID: d.Publisher, Name: d.Name, Type: d.Type, Rule: admin.RuleSweep, Time: c.Now.UTC(), Why: "an admin confirmed that it sent spam",
		})
		done[i].Verdict = &penalty.Verdict
		q.setup.Monitor.ReportVerdict(penalty.Verdict)
	}
	q.setup.Lists.Flush()
	q.awaitReleaser(done)
	return done, r
}

// decide has record store a decision on each of the cases that a query names, unless it reports
// false. After a refusal, the decisions that are returned stand.
func (q *Queue) decide(c admin.Caller, query admin.SpamQuery, action string, record func(*admin.SpamCase) (bool, error)) (done []admin.SpamDecision, _ *wire.Refusal) {
	db := q.setup.Records
	if r := db.Refusal(cmp.Or(q.flush(), db.Sync())); r != nil {
		return nil, r
	}
	t, r := q.resolve(c.Now, query)
	if r != nil {
		return nil, r
	}
	var cases []admin.SpamCase
	round := func() error {
		for i := 0; i < writesPerRound && len(cases) > 0; i++ {
			shown := &cases[0]
			cases = cases[1:]
			decided, err := record(shown)
			if err != nil {
				return err
			} else if !decided {
				continue
			}
			done = append(done, admin.SpamDecision{Publisher: shown.Publisher, Name: shown.Name, Type: shown.Type, Events: shown.Held})
			db.Audit(c.Entry(action, auditDetail(keyOf(shown), shown.Name, shown.Held)))
			if err := q.setup.Reports.Clear(shown.Publisher, shown.Type); err != nil {
				return err
			}
		}
		return nil
	}
	// The cases are chosen under the lock, so that two admins at once do not cost a publisher two steps.
	err := q.change(func() error {
		cases = t.among(q.Cases())
		if len(cases) == 0 { // a release can be repeated or undone although its case is closed
			cases = t.among(q.releases(c.Now))
		}
		return round()
	})
	for err == nil && len(cases) > 0 {
		err = q.change(round)
	}
	return done, db.Refusal(err)
}

// releases returns the cases that an admin has released, with nothing in them.
func (q *Queue) releases(now time.Time) (cases []admin.SpamCase) {
	for key, types := range q.trusted.Range {
		party := q.setup.Authority.Party(now, key.(identity.ID))
		for _, name := range types.([]string) {
			cases = append(cases, admin.SpamCase{Publisher: party.ID, Name: party.Name, Type: name})
		}
	}
	return cases
}

// awaitReleaser returns once the decided events are delivered or discarded, by whichever process, or after callWait.
func (q *Queue) awaitReleaser(done []admin.SpamDecision) {
	busy := func(d admin.SpamDecision) bool {
		q.mu.Lock()
		defer q.mu.Unlock()
		k := q.cases[caseKey{d.Publisher, d.Type}]
		return k != nil && (k.discarding() || len(k.chunks) > 0 && q.trusts(k.Publisher, k.Type))
	}
	for end := time.Now().Add(callWait); slices.ContainsFunc(done, busy) && time.Now().Before(end); {
		time.Sleep(callPoll)
	}
}

// About returns what awaits a decision about any key of a party, and the types on which an admin has released it.
func (q *Queue) About(id identity.ID) (_ admin.SpamTotal, released []string) {
	t := target{publishers: q.setup.Authority.Lineage(id), eventType: event.AnyType}
	released = slices.Sorted(slices.Values(q.trustedTypes(id)))
	return admin.TotalOf(t.among(q.Cases())), released[:min(len(released), maxReleasedShown)]
}
