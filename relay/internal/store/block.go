package store

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"os"

	"github.com/minio/highwayhash"
)

// This file knows how NATS lays out a block of messages. NATS must never load a damaged one: it
// deletes all that follows a bad byte, and runs out of memory over a bad byte in a number.
const (
	messageHeader = 22 // length, number, time, length of the subject
	messageSum    = highwayhash.Size64
	minMessage    = messageHeader + messageSum
	maxMessage    = 1 << 20

	hasHeaders = 1 << 31 // in the length
	erased     = 1 << 63 // in the number
	tombstone  = 1 << 62 // in the number
)

var little = binary.LittleEndian

// A block is one file of a stream's messages.
type block struct {
	stream, path string
	number       int
	size         int64
	newest       bool

	first, last header // zero if it has no message
	checked     bool   // if not, last is what the next block implies
	damage      []stretch
	foreign     bool // it is divided into messages, and none has the right checksum
}

// A header starts a message.
type header struct {
	size int
	seq  uint64
	time int64
}

// A stretch is bytes of a block that cannot be read.
type stretch struct {
	from, to int
	torn     bool   // it ends the stream, and looks like a write that a crash cut short
	seq      uint64 // the first number that it lacks, if it lies between messages
}

func parseHeader(b []byte) header {
	if len(b) < messageHeader {
		return header{}
	}
	return header{int(little.Uint32(b) &^ hasHeaders), little.Uint64(b[4:]), int64(little.Uint64(b[12:]))}
}

func (h header) isMessage() bool { return h.seq > 0 && h.seq&(erased|tombstone) == 0 }

// newSum returns the checksum that NATS uses for the file of this name.
func newSum(name string) hash.Hash {
	key := sha256.Sum256([]byte(name))
	sum, _ := highwayhash.New64(key[:]) // the key has the right size
	return sum
}

func (b *block) sum() hash.Hash { return newSum(fmt.Sprint(b.stream, "-", b.number)) }

// peek reads only the first header. It sets first if the second header bears that out.
func (b *block) peek() error {
	f, err := os.Open(b.path)
	if err != nil {
		return err
	}
	defer f.Close()
	at := func(offset int) header {
		buffer := make([]byte, messageHeader)
		n, _ := f.ReadAt(buffer, int64(offset)) // a block that fails here is read whole
		return parseHeader(buffer[:n])
	}
	first := at(0)
	if second := at(first.size); first.isMessage() && second.seq == first.seq+1 && second.time >= first.time {
		b.first = first
	}
	return nil
}

// check reads the whole block, and gives visit, if that is not nil, the subject of each sound message.
func (b *block) check(visit func(subject []byte)) error {
	data, err := os.ReadFile(b.path)
	if err != nil {
		return err
	}
	b.checked, b.first, b.last, b.damage = true, header{}, header{}, nil
	sum, anySound := b.sum(), false
	for at := 0; at < len(data); {
		h := parseHeader(data[at:])
		if !isSound(data[at:], h.size, sum) {
			bad := b.stretchAt(data, at, sum)
			b.damage, at = append(b.damage, bad), bad.to
			continue
		}
		if h.isMessage() {
			b.note(h)
			if visit != nil {
				visit(subjectOf(data[at:]))
			}
		}
		anySound, at = true, at+h.size
	}
	b.foreign = !anySound && startsWithTwoMessages(data)
	return nil
}

func (b *block) note(h header) {
	if b.first.seq == 0 {
		b.first = h
	} else if n := len(b.damage); n > 0 && b.damage[n-1].seq == 0 && h.seq > b.last.seq+1 {
		b.damage[n-1].seq = b.last.seq + 1
	}
	b.last = h
}

// stretchAt returns the damage that starts at an offset. It does not search a write that was cut
// short, since an event's payload can look like a message.
func (b *block) stretchAt(data []byte, from int, sum hash.Hash) stretch {
	rest := data[from:]
	if size := trueSize(rest, sum); size > 0 {
		return stretch{from: from, to: from + size}
	}
	size := parseHeader(rest).size
	if b.newest && (len(rest) < minMessage || size > len(rest) && size <= maxMessage) {
		return stretch{from: from, to: len(data), torn: true}
	}
	for to := from + minMessage; to < len(data); to++ {
		if isSound(data[to:], parseHeader(data[to:]).size, sum) {
			return stretch{from: from, to: to}
		}
	}
	// After a power cut, a file can have its new length and not its new bytes.
	unwritten := bytes.HasSuffix(rest, make([]byte, messageSum))
	return stretch{from: from, to: len(data), torn: b.newest && unwritten}
}

// trueSize returns the size of a message of which only the length is wrong, or 0.
func trueSize(b []byte, sum hash.Hash) int {
	const tries = 16 // since a payload can repeat the next number
	next := little.AppendUint64(nil, parseHeader(b).seq+1)
	for size, try := minMessage, 0; size+4 < len(b) && try < tries; size, try = size+1, try+1 {
		i := bytes.Index(b[size+4:], next)
		if i < 0 {
			break
		}
		size += i
		if isSound(b, size, sum) {
			return size
		}
	}
	if isSound(b, len(b), sum) {
		return len(b)
	}
	return 0
}

func startsWithTwoMessages(b []byte) bool {
	for range 2 {
		size := parseHeader(b).size
		if size < minMessage || size > len(b) {
			return false
		}
		b = b[size:]
	}
	return true
}

func subjectOf(message []byte) []byte {
	return message[messageHeader:][:little.Uint16(message[20:])]
}

// isSound reports whether b starts with a message of this size that matches its checksum.
func isSound(b []byte, size int, sum hash.Hash) bool {
	if size < minMessage || size > len(b) || int(little.Uint16(b[20:])) > size-minMessage {
		return false
	}
	subject := subjectOf(b)
	body := b[messageHeader+len(subject) : size-messageSum]
	// This spares a search most checksums. All subjects of a store start alike, and a covered stretch has none.
	if !bytes.HasPrefix(subject, []byte(storedSubject)) && (len(subject) > 0 || size > minMessage && parseHeader(b).time != 0) {
		return false
	}
	if little.Uint32(b)&hasHeaders != 0 {
		// The checksum leaves out the length of the headers.
		if len(body) < 4 || int64(little.Uint32(body)) != int64(bytes.Index(body[4:], []byte("\r\n\r\n"))+4) {
			return false
		}
		body = body[4:]
	}
	return bytes.Equal(checksum(sum, b, subject, body), b[size-messageSum:size])
}

func checksum(sum hash.Hash, header, subject, body []byte) []byte {
	sum.Reset()
	sum.Write(header[4:20])
	sum.Write(subject)
	sum.Write(body)
	return sum.Sum(nil)
}

// cover makes a stretch an erased message, by changing only its two ends. That needs no room, and
// has NATS count the block's messages again when it loads it.
func (b *block) cover(f *os.File, bad stretch, data []byte) error {
	head := make([]byte, messageHeader)
	little.PutUint32(head, uint32(len(data)))
	if bad.seq > 0 {
		little.PutUint64(head[4:], bad.seq|erased)
	}
	_, headErr := f.WriteAt(head, int64(bad.from))
	_, sumErr := f.WriteAt(checksum(b.sum(), head, nil, data[messageHeader:len(data)-messageSum]), int64(bad.to-messageSum))
	return errors.Join(headErr, sumErr)
}
