package journal

import (
	"compress/flate"
	"errors"
	"math"
	"time"

	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/store"
)

const (
	// chainsShare is the part of its size that a log may take again for chains. Past it they go in the batches.
	chainsShare = 4
	// minChainsSize is what their stream claims at first. That doubles as it fills.
	minChainsSize = 1 << 20
	// An entry ends with the chain that brings it to chainEntrySize.
	chainEntrySize = 64 << 10
	// Batches may refer to an entry for as long as their log keeps them, within these bounds.
	minChainUse, maxChainUse = time.Hour, 7 * 24 * time.Hour
	// chainMargin is more than a write takes, and than the clocks of a cluster differ.
	chainMargin = 10 * time.Minute
	// chainsPause is for how long chains go in the batches, once their stream has refused one.
	chainsPause = 10 * time.Second
	// chainsPerTidy bounds how long the removal of chains holds the Journal's mutex.
	chainsPerTidy = 1024
)

var errChainsFull = errors.New("they take a quarter of its retain_size; raise that")

// placeSenders returns the place of each entry's sender, and first stores those that have none.
// A chain that cannot be stored apart goes in the batch, so this keeps no event from being stored.
func (w *writer) placeSenders(l *Log, b *Batch) []place {
	var (
		places   = make([]place, len(b.Entries))
		unplaced []sender
		seen     = map[[pla.SenderSize]byte]bool{}
	)
	if l.HasValues() { // which outlast any chain
		return places
	}
	for i, e := range b.Entries {
		start := [pla.SenderSize]byte(e.Packet)
		places[i] = w.chains.placeOf(l, e.Packet, b.Stamp)
		if places[i] == (place{}) && !seen[start] {
			seen[start], unplaced = true, append(unplaced, sender{e.Packet[:pla.SenderSize], e.Chain})
		}
	}
	if len(unplaced) == 0 || time.Since(l.chainsFailed) < chainsPause {
		return places
	}
	err := w.storeSenders(l, unplaced)
	if err == nil {
		l.chainsFailed = time.Time{}
	} else if !errors.Is(err, store.ErrConflict) {
		if l.chainsFailed.IsZero() {
			w.setup.Log.Warn("cannot store credentials apart from a log's events, which take more room meanwhile", "type", policies.DescribeLog(l.Type), "error", err)
		}
		l.chainsFailed = time.Now()
	}
	for i, e := range b.Entries {
		places[i] = w.chains.placeOf(l, e.Packet, b.Stamp)
	}
	return places
}

func (w *writer) storeSenders(l *Log, senders []sender) error {
	stream, err := w.setup.Store.FindLog(l.name + store.ChainsSuffix)
	if err == nil && !stream.Exists() {
		err = stream.Resize(minChainsSize)
	}
	for err == nil && len(senders) > 0 {
		count := 0
		for size := 0; count < len(senders) && size < chainEntrySize; count++ {
			size += len(senders[count].chain)
		}
		err = w.storeChainEntry(l, stream, senders[:count])
		if errors.Is(err, store.ErrConflict) { // another process came first
			err = w.storeChainEntry(l, stream, senders[:count])
		}
		senders = senders[count:]
	}
	return err
}

func (w *writer) storeChainEntry(l *Log, stream *store.Log, senders []sender) error {
	span, held, _, err := stream.Contents()
	if err != nil {
		return err
	}
	_, last, err := stream.FirstIn(max(span.First, span.Last), span.Last)
	if err != nil {
		return err
	}
	w.clock.observe(stampOf(last))
	limits := l.limits.Load()
	entry := chainEntry{stamp: w.clock.next(time.Now()), senders: senders}
	entry.until = entry.stamp + int64(min(max(limits.Age, minChainUse), maxChainUse))
	if w.deflate == nil {
		w.deflate, _ = flate.NewWriter(nil, flate.DefaultCompression) // fails only on an unknown level
	}
	data := entry.append(nil, w.deflate)

	// NATS would drop the oldest entry of a stream that is full. The eighth is for what a cluster adds to each.
	need := (held + int64(len(data))) * 8 / 7
	if most := max(limits.Size/chainsShare, minChainsSize); need > most {
		return errChainsFull
	} else if need > stream.Limits().Size {
		if err := stream.Resize(min(2*need, most)); err != nil {
			return err
		}
	}
	if err := stream.Append(span.Last+1, data); err != nil {
		return err
	}
	w.chains.notePlaces(l, span.Last+1, &entry)
	l.newChains.Store(true)
	return nil
}

// removeChains removes those that no batch refers to, and returns when to look again, if ever.
func (j *Journal) removeChains(now time.Time, l *Log) (again time.Time, _ error) {
	stream, err := j.setup.Store.FindLog(l.name + store.ChainsSuffix)
	if err != nil || !stream.Exists() {
		return again, err
	}
	span, err := stream.Span()
	if err != nil || span.First > span.Last {
		return again, err
	}
	oldest, err := j.oldestStamp(now, l)
	if err != nil {
		return again, err
	}
	keep := span.First
	for again.IsZero() && keep <= span.Last {
		seq, data, err := stream.FirstIn(keep, span.Last)
		switch {
		case err != nil:
			return again, err
		case data == nil:
			keep = span.Last + 1
		case stampOf(data) != 0 && secondStampOf(data) >= oldest:
			// A log that is full loses its batches before they are old.
			wait := max(time.Unix(0, secondStampOf(data)).Sub(now), min(l.limits.Load().Age/4, maxChainUse))
			keep, again = seq, now.Add(wait+chainMargin+tidyPause)
		case seq >= span.First+chainsPerTidy:
			keep, again = seq, now
		default:
			keep = seq + 1
		}
	}
	if keep > span.First {
		err = stream.RemoveBefore(keep)
	}
	if err == nil && keep > span.Last {
		err = stream.Resize(minChainsSize)
	}
	return again, err
}

// oldestStamp returns one that no batch of a log is before, nor any that is yet to be written.
func (j *Journal) oldestStamp(now time.Time, l *Log) (int64, error) {
	idle := now.Add(-chainMargin).UnixNano()
	j.clock.observe(idle)
	stream, err := j.findStream(l.Type)
	if err != nil || !stream.Exists() {
		return idle, err
	}
	_, first, err := stream.FirstIn(1, math.MaxInt64)
	if first == nil {
		return idle, err
	}
	return stampOf(first), nil
}
