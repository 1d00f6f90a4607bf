package store

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/minio/highwayhash"

	"github.com/weir-relay/weir/internal/safefile"
)

// This file is all that knows how NATS lays out its blocks of messages. Left to itself, NATS
// silently drops the rest of a block after one bad byte, and runs out of memory over a
// bad byte in a sequence number.
const (
	streamsFolder = "jetstream/$G/streams"
	blockPattern  = streamsFolder + "/*/msgs/*.blk"
	indexFile     = "index.db"
	messageHeader = 22 // length, sequence number, time, length of the subject
	messageSum    = highwayhash.Size64
	hasHeaders    = 1 << 31 // in the length
	maxMessage    = 1 << 20
)

// repair cuts the damaged messages out of a store that is not running, and describes them.
func repair(dir string) (damage []string, _ error) {
	blocks, err := fs.Glob(os.DirFS(dir), blockPattern)
	if err != nil {
		return nil, err
	}
	var buffer bytes.Buffer
	for _, name := range blocks {
		file, stream := filepath.Join(dir, name), path.Base(path.Dir(path.Dir(name)))
		if err := readSynced(&buffer, file); err != nil {
			return nil, err
		}
		key := sha256.Sum256([]byte(stream + "-" + strings.TrimSuffix(path.Base(name), ".blk")))
		sum, err := highwayhash.New64(key[:])
		if err != nil {
			return nil, err
		}
		sound, within := keepValid(buffer.Bytes(), sum, stream != recordStream)
		if len(sound) == buffer.Len() {
			continue
		}
		// A bad end may be a write that a crash cut short. Any other record may be a revocation.
		if within && stream == recordStream {
			return nil, fmt.Errorf("%w in %s", errBadRecord, name)
		}
		// Without its index, NATS looks at what is there.
		if err := os.Remove(filepath.Join(filepath.Dir(file), indexFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		if within {
			err = safefile.Replace(file, sound)
		} else {
			err = os.Truncate(file, int64(len(sound))) // needs no room on a full disk
		}
		if err != nil {
			return nil, err
		}
		damage = append(damage, fmt.Sprintf("%d bytes of %s", buffer.Len()-len(sound), file))
	}
	return damage, nil
}

// readSynced also makes durable what a killed process wrote, whose resend is acknowledged as stored.
func readSynced(dst *bytes.Buffer, file string) error {
	f, err := os.OpenFile(file, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	dst.Reset()
	_, err = dst.ReadFrom(f)
	return errors.Join(err, f.Sync())
}

// keepValid moves a block's sound messages to its start, and reports whether any followed damage.
// Among events it does not search a write that was cut short, since a payload can look like a message.
func keepValid(block []byte, sum hash.Hash, ofEvents bool) (sound []byte, within bool) {
	kept := 0
	for at := 0; at < len(block); {
		size := validSize(block[at:], sum)
		if size == 0 && kept == at && ofEvents && isCutShort(block[at:]) {
			break
		}
		if size > 0 && kept < at {
			copy(block[kept:], block[at:at+size])
			within = true
		}
		kept, at = kept+size, at+max(1, size)
	}
	return block[:kept], within
}

func isCutShort(b []byte) bool {
	if len(b) < messageHeader {
		return true
	}
	size := int(binary.LittleEndian.Uint32(b) &^ hasHeaders)
	return size > len(b) && size <= maxMessage
}

// validSize returns the size of the message that b starts with, or 0 if there is none.
func validSize(b []byte, sum hash.Hash) int {
	if len(b) < messageHeader+messageSum {
		return 0
	}
	length, subjectEnd := binary.LittleEndian.Uint32(b), messageHeader+int(binary.LittleEndian.Uint16(b[20:]))
	size, body := int(length&^hasHeaders), subjectEnd
	if length&hasHeaders != 0 {
		body += 4 // the length of the headers, which the sum leaves out
	}
	// Only a tombstone has no subject, and it has nothing else either.
	plausible := bytes.HasPrefix(b[messageHeader:], []byte(storedSubject)) || size == messageHeader+messageSum
	if !plausible || size > len(b) || body+messageSum > size {
		return 0
	}
	sum.Reset()
	sum.Write(b[4:20])
	sum.Write(b[messageHeader:subjectEnd])
	sum.Write(b[body : size-messageSum])
	if !bytes.Equal(sum.Sum(nil), b[size-messageSum:size]) {
		return 0
	}
	return size
}
