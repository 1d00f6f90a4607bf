package store

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"sync"
)

// An oldBlock is one that a start has not checked. That must happen before NATS loads it.
type oldBlock struct {
	first, last uint64

	mu    sync.Mutex
	block *block // nil once it has been checked
}

// oldBlocks has those of each log, the oldest first.
type oldBlocks struct {
	repairer repairer
	byStream map[string][]*oldBlock
}

func (o *oldBlocks) add(f *streamFolder) {
	for _, b := range f.blocks {
		if !b.checked {
			o.byStream[f.name] = append(o.byStream[f.name], &oldBlock{first: b.first.seq, last: b.last.seq, block: b})
		}
	}
}

// checkRange checks the blocks of a log that have numbers from first to last.
func (o *oldBlocks) checkRange(stream string, first, last uint64) error {
	blocks := o.byStream[stream]
	start, _ := slices.BinarySearchFunc(blocks, first, func(b *oldBlock, seq uint64) int { return cmp.Compare(b.last, seq) })
	for _, b := range blocks[start:] {
		if b.first > last {
			break
		}
		if err := o.check(b); err != nil {
			return err
		}
	}
	return nil
}

// checkAll takes the oldest block of every log first, to stay ahead of their retention.
func (o *oldBlocks) checkAll(ctx context.Context) {
	logs := slices.Collect(maps.Values(o.byStream))
	for len(logs) > 0 {
		for i, blocks := range logs {
			if ctx.Err() != nil {
				return
			}
			if err := o.check(blocks[0]); err != nil {
				o.repairer.log.Error("cannot check a file of a log; check its disk", "error", err)
			}
			logs[i] = blocks[1:]
		}
		logs = slices.DeleteFunc(logs, func(blocks []*oldBlock) bool { return len(blocks) == 0 })
	}
}

func (o *oldBlocks) check(old *oldBlock) error {
	old.mu.Lock()
	defer old.mu.Unlock()
	b := old.block
	if b == nil {
		return nil
	}
	err := b.check(nil)
	if err == nil && len(b.damage) > 0 {
		err = o.repairer.mend(b)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) { // retention may have removed it
		return err
	}
	old.block = nil
	return nil
}
