package journal

import (
	"cmp"
	"crypto/rand"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/store"
)

// This file is which logs there are: those of the rules in force, and all that the store remembers.

// logSet is immutable.
type logSet struct {
	byType map[string]*Log
	sorted []*Log
}

// Logs returns every log that a reader may have yet to finish, whether or not a rule still sends
// events to it. The caller must not change the slice.
func (j *Journal) Logs() []*Log { return j.logs.Load().sorted }

// publish shows j.byName to those who do not hold j.mu.
func (j *Journal) publish() {
	next := &logSet{byType: map[string]*Log{}, sorted: slices.Collect(maps.Values(j.byName))}
	slices.SortFunc(next.sorted, func(a, b *Log) int { return strings.Compare(a.Type, b.Type) })
	for _, l := range next.sorted {
		next.byType[l.Type] = l
	}
	old := j.logs.Swap(next)
	j.unpublished = false
	j.changed.Notify()
	for _, l := range next.sorted {
		if old.byType[l.Type] != l && j.setup.Store.Bus != nil {
			l.stale.Store(true) // another process may have written since it was loaded
			j.wakeWriter()
		}
	}
}

// Configure opens the logs of some rules, which must not be in force before that. Any other log
// keeps its last limits. If it fails, every log keeps its retention.
func (j *Journal) Configure(now time.Time, rules policies.Retentions) error {
	wanted := map[string]store.Limits{}
	for name, keep := range rules {
		if keep.Type != name {
			continue
		}
		if j.setup.Store == nil {
			return errors.New("a relay without a home has no disk to retain " + policies.DescribeLog(name) + " on; give it a home, or take retain and key out of the policy")
		}
		if kind, _ := policies.CutLog(name); kind.HasValues() {
			keep.Age = store.Forever
		}
		wanted[name] = store.Limits{Age: keep.Age, Size: keep.Size, Flexible: keep.Flexible}
	}
	if j.setup.Store == nil {
		return nil
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	defer async.Wake(j.upkeep)
	defer j.publish()
	if err := j.findLogs(now); err != nil {
		return err
	}
	return j.applyLimits(now, wanted)
}

// Limits returns how long and how much each stream in the store keeps, by the type of its log.
func (j *Journal) Limits(now time.Time) (policies.Retentions, error) {
	if j.setup.Store == nil {
		return nil, nil
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if err := j.findLogs(now); err != nil {
		return nil, err
	}
	streams, err := j.setup.Store.Logs()
	limits := policies.Retentions{}
	for _, stream := range streams {
		if l := j.byName[stream.Name]; l != nil && !l.HasValues() {
			limits[l.Type] = policies.Retention{Type: l.Type, Age: stream.Age.Duration(), Size: stream.Size}
		}
	}
	return limits, err
}

// Has reports whether the store is known to have a log.
func (j *Journal) Has(name string) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.byName[logName(name)] != nil
}

func (j *Journal) findLogs(now time.Time) error {
	if err := j.survey(); err != nil {
		return err
	}
	return j.followRecords(now)
}

func (j *Journal) applyLimits(now time.Time, wanted map[string]store.Limits) error {
	types, streams, reserved := slices.Sorted(maps.Keys(wanted)), map[string]*store.Log{}, map[*store.Log]store.Limits{}
	for _, name := range types {
		stream, err := j.findStream(name)
		if err != nil {
			return err
		}
		streams[name] = stream
		// An embedded store has no room to claim, so there a stream is made for its first event.
		if stream.Exists() || j.setup.Store.Bus != nil {
			reserved[stream] = wanted[name]
		}
	}
	if len(wanted) > 0 {
		if err := j.setup.Store.Reserve(reserved, func() error { return j.openLogs(now, types) }); err != nil {
			return err
		}
	}
	for _, l := range j.byName {
		limits, inForce := wanted[l.Type]
		l.inForce.Store(inForce)
		l.tidyAt, l.finished = now, false
		if !inForce {
			continue
		}
		l.limits.Store(&limits)
		if stream := streams[l.Type]; stream.Exists() {
			l.stream.Store(stream)
			if err := stream.Trim(limits); err != nil {
				j.setup.Log.Error("a log keeps more than the policy says; reload the policy again", "type", policies.DescribeLog(l.Type), "error", err)
			}
		}
	}
	return nil
}

// openLogs loads the logs of those types that have none here.
func (j *Journal) openLogs(now time.Time, types []string) error {
	for _, name := range types {
		if j.byName[logName(name)] != nil {
			continue
		}
		r, err := j.recordOf(name)
		if err == nil {
			err = j.load(now, *r)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// makeStream gives a log the stream for its first event.
func (j *Journal) makeStream(l *Log) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	stream, err := j.setup.Store.OpenLog(l.name, *l.limits.Load())
	if err == nil {
		l.stream.Store(stream)
	}
	return err
}

// recordOf makes a log's record if it has none, under the cluster lock, so that all processes agree on its id.
func (j *Journal) recordOf(eventType string) (*logRecord, error) {
	unlock, err := j.setup.Records.Lock()
	defer unlock()
	if err != nil {
		return nil, err
	}
	r, err := j.records.Get(logName(eventType))
	if r != nil || err != nil {
		return r, err
	}
	// The type may have had a log of which the store knows nothing any more.
	forgotten, err := j.stampRecord(forgottenRecord)
	if err != nil {
		return nil, err
	}
	r = &logRecord{Type: eventType, Stamp: max(j.restored, forgotten), Next: 1}
	rand.Read(r.ID[:])
	return r, j.records.Put(logName(eventType), *r)
}

// survey reads what the store has beside the logs' records.
func (j *Journal) survey() error {
	restored, err := j.setup.Store.Restored()
	j.restored = max(j.restored, restored)
	if err != nil || j.surveyed {
		return err
	}
	given, givenErr := j.stampRecord(clockRecord)
	streams, streamsErr := j.setup.Store.Logs()
	if err := cmp.Or(givenErr, streamsErr); err != nil {
		return err
	}
	j.clock.observe(max(restored, given, j.setup.Store.Clock()))
	for _, stream := range streams {
		j.noticed.Push(strings.TrimSuffix(stream.Name, store.ChainsSuffix))
	}
	j.surveyed = true
	return nil
}

// notice takes a record from the start or from another process, and is quick.
func (j *Journal) notice(name string, r *logRecord) (bool, error) {
	if r != nil {
		if l := j.logs.Load().byType[r.Type]; l != nil && l.ID == r.ID {
			return false, nil
		}
	}
	j.noticed.Push(name)
	async.Wake(j.upkeep)
	return false, nil
}

// followRecords brings j.byName into line with the records that were noticed.
func (j *Journal) followRecords(now time.Time) error {
	names := j.noticed.Drain(nil)
	slices.Sort(names)
	for i, name := range names {
		if i > 0 && name == names[i-1] {
			continue
		}
		if err := j.followRecord(now, name); err != nil {
			for _, left := range names[i:] {
				j.noticed.Push(left)
			}
			return err
		}
	}
	return nil
}

func (j *Journal) followRecord(now time.Time, name string) error {
	r, err := j.records.Get(name)
	if err != nil {
		return err
	}
	switch l := j.byName[name]; {
	case l != nil && (l.inForce.Load() || r != nil && r.ID == l.ID):
		return nil
	case r != nil:
		return j.load(now, *r)
	default:
		delete(j.byName, name)
		j.unpublished = true
		return j.adopt(now, name)
	}
}

// adopt gives a record to a stream that has events, and so tells its type.
func (j *Journal) adopt(now time.Time, name string) error {
	stream, err := j.setup.Store.FindLog(name)
	if err != nil || !stream.Exists() {
		return err
	}
	orphan := &Log{name: name, chains: j.chains}
	orphan.stream.Store(stream)
	var p pla.Packet
	for seq := uint64(1); ; seq++ {
		var b *Batch
		if seq, b, err = orphan.readFirst(seq, math.MaxInt64); b == nil {
			return err
		}
		if len(b.Entries) > 0 && p.Parse(b.Entries[0].Packet) == nil {
			break
		}
	}
	for eventType := range event.Lineage(p.Type) {
		for _, of := range []string{eventType, policies.ValuesLog(eventType), policies.QoSLog, policies.RetainedLog} {
			if logName(of) == name {
				return j.openLogs(now, []string{of})
			}
		}
	}
	return nil
}
