package store

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	streamsFolder = "jetstream/$G/streams"
	blocksFolder  = "msgs"

	// The blocks that NATS may load within soonTime, or soonBytes of writes, are checked before it starts.
	soonTime  = time.Minute
	soonBytes = 8 << 20
)

// A streamFolder is what a store that is not running has of one stream.
type streamFolder struct {
	name, path string
	settings   *streamSettings // nil if they are missing or damaged
	blocks     []*block        // the oldest first
}

// inspect returns the streams of a store that is not running, or why it must not be opened. It
// changes nothing. Of a log it reads only the blocks that NATS will soon load.
func inspect(dir string, isNew bool, now time.Time) ([]*streamFolder, error) {
	entries, err := os.ReadDir(filepath.Join(dir, streamsFolder))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	names := []string{recordStream, auditStream}
	for _, entry := range entries {
		if entry.IsDir() && strings.HasPrefix(entry.Name(), logPrefix) && !strings.Contains(entry.Name(), ".") && checkKey(entry.Name()) == nil {
			names = append(names, entry.Name())
		}
	}
	var streams []*streamFolder
	for _, name := range names {
		f := &streamFolder{name: name, path: filepath.Join(dir, streamsFolder, name)}
		if err := cmp.Or(f.readSettings(), f.listBlocks()); err != nil {
			return nil, err
		}
		switch name {
		case recordStream:
			err = f.checkRecords(highWaterIn(dir, recordStream).get(), highWaterIn(dir, recordKeys).get())
		case auditStream:
			err = f.checkAll(nil)
		default:
			err = f.checkLog(now)
		}
		if err != nil {
			return nil, err
		}
		// To replace a lost stream with an empty one would forget every revocation.
		if f.settings == nil && !f.isLog() && (!isNew || !f.isEmpty()) {
			return nil, fmt.Errorf("%w: %s", errLostSettings, filepath.Join(f.path, settingsFile))
		}
		streams = append(streams, f)
	}
	return streams, nil
}

func (f *streamFolder) isLog() bool { return strings.HasPrefix(f.name, logPrefix) }

func (f *streamFolder) isEmpty() bool {
	return !slices.ContainsFunc(f.blocks, func(b *block) bool { return b.first.seq > 0 || len(b.damage) > 0 })
}

func (f *streamFolder) listBlocks() error {
	entries, err := os.ReadDir(filepath.Join(f.path, blocksFolder))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, entry := range entries {
		digits, isBlock := strings.CutSuffix(entry.Name(), ".blk")
		number, err := strconv.Atoi(digits)
		if !isBlock || err != nil {
			continue
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		f.blocks = append(f.blocks, &block{stream: f.name, path: filepath.Join(f.path, blocksFolder, entry.Name()), number: number, size: info.Size()})
	}
	slices.SortFunc(f.blocks, func(a, b *block) int { return a.number - b.number })
	if n := len(f.blocks); n > 0 {
		f.blocks[n-1].newest = true
	}
	return nil
}

func (f *streamFolder) checkAll(visit func(subject []byte)) error {
	for _, b := range f.blocks {
		if err := checkOnce(b, visit); err != nil {
			return err
		}
	}
	return nil
}

func checkOnce(b *block, visit func(subject []byte)) error {
	if b.checked {
		return nil
	}
	err := b.check(visit)
	if b.foreign {
		return fmt.Errorf("%s %w", b.path, errForeign)
	}
	return err
}

// checkRecords refuses any loss but that of an unconfirmed write, since a record may be a revocation.
// A deleted key keeps a message, so the keys never become fewer.
func (f *streamFolder) checkRecords(confirmed, knownKeys uint64) error {
	keys, last := map[string]bool{}, uint64(0)
	if err := f.checkAll(func(subject []byte) { keys[string(subject)] = true }); err != nil {
		return err
	}
	for _, b := range f.blocks {
		if len(b.damage) > 0 && !b.damage[0].torn {
			return fmt.Errorf("%w in %s", errBadRecord, b.path)
		}
		last = max(last, b.last.seq)
	}
	if last < confirmed || uint64(len(keys)) < knownKeys {
		return errLostRecords
	}
	return nil
}

// checkLog checks both ends of a log. Where each block between ends follows from the start of the next.
func (f *streamFolder) checkLog(now time.Time) error {
	if f.settings == nil || len(f.blocks) <= 2 {
		return f.checkAll(nil)
	}
	var (
		next   header // the first message of the block after
		behind int64  // the bytes from this block on
	)
	for i, b := range slices.Backward(f.blocks) {
		if err := b.peek(); err != nil {
			return err
		}
		behind += b.size
		if i == 0 || b.first.seq == 0 || next.seq == 0 || loadsSoon(f.settings, now, b.first.time, next.time, behind) {
			if err := checkOnce(b, nil); err != nil {
				return err
			}
		} else {
			b.last = header{seq: next.seq - 1, time: next.time}
		}
		if next.seq > 0 && (b.first.seq >= next.seq || b.first.time > next.time) {
			return f.checkAll(nil) // the clock was set back, or a header is damaged
		}
		next = b.first
	}
	return nil
}

// loadsSoon reports whether NATS is about to load a block, to look for duplicates or to remove messages.
func loadsSoon(s *streamSettings, now time.Time, from, to, behind int64) bool {
	return to >= now.Add(-s.Duplicates).UnixNano() ||
		s.MaxAge > 0 && now.Sub(time.Unix(0, from)) > s.MaxAge-soonTime ||
		s.MaxBytes > 0 && behind > s.MaxBytes-soonBytes
}
