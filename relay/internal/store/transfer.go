package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/records"
)

// RestoredKey has the time of the last restore, in Unix nanoseconds. What the logs
// took between the backup and then is lost.
const RestoredKey = "restored"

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
	l := s.newLog(of.Name)
	err := s.do(context.Background(), "read", func(ctx context.Context) (err error) {
		l.stream, err = s.js.Stream(ctx, logPrefix+of.Name)
		return err
	})
	if err != nil {
		return err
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

// Restore loads a file that `weir restore` left, if there is one, and reports whether there was.
// After a crash midway it can be called again, which at worst repeats entries of the audit log.
func (s *Store) Restore(now time.Time, path string) (bool, error) {
	f, err := os.Open(path)
	if errors.Is(err, os.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer f.Close()
	err = s.load(func(yield func(admin.Record, error) bool) {
		for dec := jsontext.NewDecoder(f); ; {
			var item admin.Record
			if err := json.UnmarshalDecode(dec, &item); errors.Is(err, io.EOF) || !yield(item, err) {
				return
			}
		}
	})
	if err == nil {
		err = s.Put(RestoredKey, strconv.AppendInt(nil, now.UnixNano(), 10))
	}
	if err != nil {
		return true, fmt.Errorf("loading the restored store: %w", err)
	}
	return true, nil
}

// Adopt copies all of the embedded store in dir, if there is one, and reports whether there was.
func (s *Store) Adopt(dir string) (_ bool, err error) {
	if _, err := os.Stat(filepath.Join(dir, formatFile)); errors.Is(err, os.ErrNotExist) {
		return false, nil
	}
	old, err := Open(dir)
	if err != nil {
		return true, err
	}
	defer func() { err = errors.Join(err, old.Close()) }()
	return true, s.load(old.export)
}

func (s *Store) export(yield func(admin.Record, error) bool) {
	items, err := records.Backup(s)
	logs, logsErr := s.Logs()
	more := true
	give := func(item admin.Record, err error) bool { more = more && yield(item, err); return more }
	if err := errors.Join(err, logsErr); err != nil {
		give(admin.Record{}, err)
	}
	for _, item := range items {
		give(item, nil)
	}
	for _, l := range logs {
		give(admin.Record{Log: &l}, nil)
		if err := s.Entries(l, func(_ uint64, entry []byte) bool { return give(admin.Record{Entry: entry}, nil) }); err != nil {
			give(admin.Record{}, err)
		}
	}
}

func (s *Store) load(items iter.Seq2[admin.Record, error]) error {
	var (
		log  *Log
		next uint64
	)
	for item, err := range items {
		switch {
		case err != nil:
		case item.Log != nil:
			log, next, err = s.emptyLog(item.Log)
		case item.Entry != nil && log != nil:
			err, next = log.Append(next, item.Entry), next+1
		case item.Key != "":
			err = s.Put(item.Key, item.Value)
		default:
			err = s.Append(item.Value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// emptyLog also returns the number of its next entry.
func (s *Store) emptyLog(of *admin.Log) (*Log, uint64, error) {
	l, err := s.OpenLog(of.Name, of.Age.Duration(), of.Size)
	if err == nil {
		err = s.do(context.Background(), "write to", func(ctx context.Context) error { return l.stream.Purge(ctx) })
	}
	if err != nil {
		return nil, 0, err
	}
	span, err := l.Span()
	return l, span.Last + 1, err
}
