package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/records"
)

const (
	restoredKey = "restored"
	// entryOverhead is at least what an outside cluster stores beside each entry of a log.
	entryOverhead = 192
)

// Restored returns the time of the last restore, or of the last start that found the store gone, in
// Unix nanoseconds, or 0. What the logs took before then may be lost.
func (s *Store) Restored() (int64, error) {
	text, err := s.Get(restoredKey)
	at, _ := strconv.ParseInt(string(text), 10, 64)
	return at, err
}

func (s *Store) setRestored() error {
	return s.Put(restoredKey, strconv.AppendInt(nil, time.Now().UnixNano(), 10))
}

// Logs describes every log, in the order of their names.
func (s *Store) Logs() (logs []admin.Log, _ error) {
	err := s.do(context.Background(), "read", func(ctx context.Context) error {
		streams := s.js.ListStreams(ctx)
		for info := range streams.Info() {
			if name, ok := strings.CutPrefix(info.Config.Name, logPrefix); ok {
				logs = append(logs, admin.Log{
					Name: name, Age: admin.Seconds(info.Config.MaxAge.Seconds()), Size: info.Config.MaxBytes,
					First: max(1, info.State.FirstSeq), Last: info.State.LastSeq,
				})
			}
		}
		return streams.Err()
	})
	slices.SortFunc(logs, func(a, b admin.Log) int { return strings.Compare(a.Name, b.Name) })
	return logs, err
}

// Entries yields the entries that a log still has from First to Last, with their numbers.
func (s *Store) Entries(of admin.Log, yield func(seq uint64, entry []byte) bool) error {
	l, err := s.FindLog(of.Name)
	if err != nil {
		return err
	} else if !l.Exists() {
		return s.explain("read", jetstream.ErrStreamNotFound)
	}
	state := l.stream.CachedInfo().State
	for seq := max(1, of.First, state.FirstSeq); seq <= min(of.Last, state.LastSeq); seq++ {
		entry, err := l.Get(seq)
		if errors.Is(err, ErrMissing) {
			continue // the next one names it, so readers are told
		}
		if err != nil || !yield(seq, entry) {
			return err
		}
	}
	return nil
}

// restore loads a file that `weir restore` left. After a crash midway it can be called again,
// which at worst repeats entries of the audit log.
func (s *Store) restore(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	into, dec := loader{store: s}, jsontext.NewDecoder(f)
	for {
		var item admin.Record
		err := json.UnmarshalDecode(dec, &item)
		if errors.Is(err, io.EOF) {
			return cmp.Or(s.Put(records.RestoreMark, []byte("true")), s.setRestored())
		} else if err == nil {
			err = into.load(item)
		}
		if err != nil {
			return fmt.Errorf("loading the restored store: %w", err)
		}
	}
}

// copyEmbedded loads all of the embedded store in dir.
func (s *Store) copyEmbedded(dir string, log *slog.Logger) (err error) {
	old, err := Open(dir, log)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, old.Close()) }()
	items, err := records.Backup(old)
	logs, logsErr := old.Logs()
	if err := errors.Join(err, logsErr); err != nil {
		return err
	}
	into := loader{store: s}
	for _, item := range items {
		if err := into.load(item); err != nil {
			return err
		}
	}
	for _, l := range logs {
		if err := into.copyLog(old, l); err != nil {
			return err
		}
	}
	log.Info("moved the store onto the NATS cluster")
	return nil
}

// A loader stores the items of a backup, in their order.
type loader struct {
	store *Store
	log   *Log   // that entries go to
	last  uint64 // the number of its last entry
	room  int64  // the bytes that it can yet take before it drops one that it had
}

func (l *loader) load(item admin.Record) error {
	switch {
	case item.Log != nil:
		return l.startLog(*item.Log)
	case item.Entry != nil && l.log != nil:
		if l.room -= int64(len(item.Entry)) + entryOverhead; l.room < 0 {
			return fmt.Errorf("NATS has room for only %s of %s, which holds more; give NATS more storage, or first lower retain_size where the store comes from",
				roughly(l.log.limits.Size), l.log)
		}
		l.last++
		return l.log.Append(l.last, item.Entry)
	case item.Key != "":
		return l.store.Put(item.Key, item.Value)
	default:
		return l.store.Append(item.Value)
	}
}

// startLog empties the log, which an earlier attempt may have begun to fill.
func (l *loader) startLog(of admin.Log) (err error) {
	l.log, err = l.store.OpenLog(of.Name, Limits{of.Age.Duration(), of.Size, true})
	if err == nil {
		err = l.store.do(context.Background(), "write to", func(ctx context.Context) error { return l.log.stream.Purge(ctx) })
	}
	if err != nil {
		return err
	}
	l.room = unlimited
	if l.log.limits.Size < of.Size {
		l.room = l.log.limits.Size
	}
	span, err := l.log.Span()
	l.last = span.Last
	return err
}

func (l *loader) copyLog(from *Store, of admin.Log) error {
	if err := l.startLog(of); err != nil {
		return err
	}
	var writeErr error
	readErr := from.Entries(of, func(_ uint64, entry []byte) bool {
		writeErr = l.load(admin.Record{Entry: entry})
		return writeErr == nil
	})
	return errors.Join(readErr, writeErr)
}
