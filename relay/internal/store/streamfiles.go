package store

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/weir-relay/weir/internal/safefile"
)

// This file knows the files that NATS keeps beside a stream's blocks.
const (
	settingsFile = server.JetStreamMetaFile
	settingsSum  = server.JetStreamMetaFileSum

	indexFile                = "index.db"
	indexMagic, indexVersion = 11, 4
)

// streamSettings are the limits in a stream's [server.FileStreamInfo]. For why that is not kept whole, see [natsServer].
type streamSettings struct {
	MaxAge, Duplicates time.Duration
	MaxBytes           int64
}

func (f *streamFolder) checksum(data []byte) []byte {
	sum := newSum(f.name)
	sum.Write(data)
	return sum.Sum(nil)
}

// readSettings leaves them nil wherever NATS would pass over the stream.
func (f *streamFolder) readSettings() error {
	path := filepath.Join(f.path, settingsFile)
	text, textErr := os.ReadFile(path)
	sum, sumErr := os.ReadFile(filepath.Join(f.path, settingsSum))
	if err := cmp.Or(textErr, sumErr); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if string(sum) != hex.EncodeToString(f.checksum(text)) {
		return nil
	}
	var info server.FileStreamInfo
	decoder := json.NewDecoder(bytes.NewReader(text)) // the one that NATS uses
	decoder.DisallowUnknownFields()
	if decoder.Decode(&info) != nil {
		return fmt.Errorf("%s %w", path, errForeign)
	}
	f.settings = &streamSettings{info.MaxAge, info.Duplicates, info.MaxBytes}
	return nil
}

// writeSettings writes those of a log with no limits.
func (f *streamFolder) writeSettings() error {
	f.settings = new(streamSettings)
	info := server.FileStreamInfo{Created: time.Now(), StreamConfig: server.StreamConfig{
		Name: f.name, Subjects: []string{logSubjects + strings.TrimPrefix(f.name, logPrefix)},
		Storage: server.FileStorage, Replicas: 1, AllowDirect: true,
	}}
	text, err := json.Marshal(&info)
	if err == nil {
		err = safefile.Replace(filepath.Join(f.path, settingsFile), text)
	}
	if err != nil {
		return err
	}
	return safefile.Replace(filepath.Join(f.path, settingsSum), hex.AppendEncode(nil, f.checksum(text)))
}

func (f *streamFolder) removeIndex() error {
	return os.RemoveAll(filepath.Join(f.path, blocksFolder, indexFile))
}

// writeIndex tells NATS what a mended log's blocks hold. Its own index is out of date after a crash,
// and it would load them all. This one names no subjects, by which nothing reads a log.
func (f *streamFolder) writeIndex() error {
	var (
		rows              []byte
		first, last       header
		count, msgs, size uint64
	)
	for _, b := range f.blocks {
		from, to, bytes := b.first, b.last, uint64(b.size)
		if from.seq == 0 && !b.newest {
			if err := os.Remove(b.path); err != nil { // NATS would never look at it again
				return err
			}
			continue
		} else if from.seq == 0 {
			from, to, bytes = header{seq: last.seq + 1}, last, 0
		}
		first, last = cmp.Or(first, from), to
		count, msgs, size = count+1, msgs+to.seq+1-from.seq, size+bytes
		rows = appendNumbers(rows, uint64(b.number), bytes)
		rows = appendPlace(rows, from.seq, from.time-first.time)
		rows = appendPlace(rows, to.seq, to.time-first.time)
		rows = appendNumbers(rows, 0, 0, 0) // messages that are deleted, have a TTL, or are scheduled
	}
	newest := f.blocks[len(f.blocks)-1]
	end, err := lastChecksum(newest)
	if err != nil {
		return err
	}
	index := appendNumbers([]byte{indexMagic, indexVersion}, msgs, size)
	index = appendPlace(index, first.seq, first.time)
	index = appendPlace(index, last.seq, last.time)
	index = appendNumbers(index, 0, count) // subjects and blocks
	index = append(index, rows...)
	index = appendNumbers(index, uint64(newest.number))
	index = append(index, end...)
	return os.WriteFile(filepath.Join(f.path, blocksFolder, indexFile), append(index, f.checksum(index)...), 0o600)
}

func appendNumbers(b []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		b = binary.AppendUvarint(b, n)
	}
	return b
}

func appendPlace(b []byte, seq uint64, time int64) []byte {
	return binary.AppendVarint(binary.AppendUvarint(b, seq), time)
}

func lastChecksum(b *block) ([]byte, error) {
	sum := make([]byte, messageSum)
	f, err := os.Open(b.path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if b.size > 0 {
		_, err = f.ReadAt(sum, b.size-messageSum)
	}
	return sum, err
}
