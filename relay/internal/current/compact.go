package current

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/weir-relay/weir/relay/internal/journal"
)

const (
	// A replaced value stays in its log for at least changesLife, for readers that are behind, unless
	// the log is half full. It is gone after about replacedLife.
	changesLife, replacedLife = 10 * time.Minute, 24 * time.Hour
	// A log is compacted when it has doubled, and grown by minGrowth.
	minGrowth = 8 << 20
	// measureEvery is how often a log that grows is looked at, and an idle one a hundred times less.
	measureEvery = 10 * time.Second
	compactLease = "values"
)

var errEnded = errors.New("the type's key has changed")

// A compaction copies the current values at the start of one log to its end, and removes that start.
type compaction struct {
	*Tables
	log        *journal.Log
	measuredAt time.Time
	measuredTo int64 // the log's end at that time
	compacted  int64 // its bytes after the last run
}

// tables returns those that can have values in the log.
func (c *compaction) tables() []*Table {
	return slices.DeleteFunc(c.All(), func(t *Table) bool { return !t.reads(c.log.Type) })
}

func (c *compaction) runIfDue(ctx context.Context, now time.Time) error {
	l := c.log
	rule, stated := c.setup.Retention.Rules().Nearest(l.Type)
	ended := stated && rule.Key == "" && len(c.tables()) == 0 // a rule that is merely missing may come back
	since, grown := now.Sub(c.measuredAt), l.End().Stamp != c.measuredTo
	if l.Bytes() <= l.Size()/2 && since < 100*measureEvery && (!grown || since < measureEvery) && (!ended || l.Bytes() == 0) {
		return nil
	}
	c.measuredAt, c.measuredTo = now, l.End().Stamp
	first, middle, err := l.Measure()
	switch {
	case first == 0:
		return err
	case ended:
		return c.removeThrough(math.MaxInt64)
	}
	through := now.Add(-changesLife).UnixNano()
	if l.Bytes() > l.Size()/2 {
		through = max(through, middle)
	} else if l.Bytes() < 2*c.compacted+minGrowth && now.Sub(time.Unix(0, first)) < replacedLife {
		return nil
	}
	tables, worthwhile := c.tables(), false
	for _, t := range tables {
		at, replaced := t.progress(now, SourceOf(l))
		through, worthwhile = min(through, at), worthwhile || replaced >= first
	}
	if !worthwhile || through < first {
		return nil
	}
	return c.run(ctx, tables, through)
}

// progress returns up to where a log may be compacted, and its last batch that would shrink by that.
func (t *Table) progress(now time.Time, from Source) (at, replaced int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.untrusted) > 0 && !t.setup.Authority.Trust().Settled(now) {
		return 0, 0
	}
	s := t.sourceOf(from)
	return s.at, s.replaced
}

type storedPacket struct {
	*packet
	table *Table
}

func (c *compaction) run(ctx context.Context, tables []*Table, through int64) error {
	if s := c.setup.Store; s.Bus != nil {
		lease, err := s.Acquire(compactLease)
		if err != nil {
			return err
		}
		defer lease.Release()
	}
	var packets []storedPacket
	for _, t := range tables {
		packets = t.appendStored(packets, SourceOf(c.log), through)
	}
	slices.SortFunc(packets, func(a, b storedPacket) int { return cmp.Compare(a.stored, b.stored) })
	// It goes in steps, so that the log needs little room to spare.
	step := min(c.log.Size()/16, 4<<20)
	for more := true; more; more = len(packets) > 0 {
		var entries []journal.Entry
		for size := int64(0); len(packets) > 0 && size < step; packets = packets[1:] {
			if e := packets[0].table.copyOf(packets[0].packet); e.Packet != nil {
				entries, size = append(entries, e), size+int64(len(e.Packet)+len(e.Chain))
			}
		}
		if slices.ContainsFunc(tables, (*Table).HasEnded) {
			return errEnded
		}
		if err := c.setup.Journal.Copy(ctx, c.log, entries); err != nil {
			return err
		}
		copied := through
		if len(packets) > 0 {
			copied = packets[0].stored - 1
		}
		if err := c.removeThrough(copied); err != nil {
			return err
		}
	}
	return nil
}

func (c *compaction) removeThrough(stamp int64) error {
	if err := c.log.RemoveThrough(stamp); err != nil {
		return err
	}
	_, _, err := c.log.Measure()
	c.compacted = c.log.Bytes()
	return err
}

// appendStored appends the packets that a log has in its batches up to a stamp.
func (t *Table) appendStored(dst []storedPacket, from Source, through int64) []storedPacket {
	t.mu.Lock()
	defer t.mu.Unlock()
	for p := range t.packets {
		if p.source.Source == from && p.stored <= through {
			dst = append(dst, storedPacket{p, t})
		}
	}
	return dst
}

// copyOf returns an entry with what is still current of a packet, which may be nothing.
func (t *Table) copyOf(p *packet) journal.Entry {
	t.mu.Lock()
	for p.cutTo != nil {
		p = p.cutTo
	}
	items := t.itemsOf(p)
	t.mu.Unlock()
	if len(items) == 0 {
		return journal.Entry{}
	}
	return p.entry(placesOf(items))
}
