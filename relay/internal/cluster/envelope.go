package cluster

import (
	"encoding/binary"
	"math"
	"net/netip"
	"time"

	"github.com/weir-relay/weir/internal/varint"
	"github.com/weir-relay/weir/internal/wire"
)

// An envelope is one message on the bus, to one process or to all. It is the sender's name, four
// varints, and records. A string is a varint length and its bytes.
type envelope struct {
	from string
	seq  uint64 // rises over all of the sender's envelopes, so that a replay shows
	// previous is the number of its last envelope to the same address, so that a loss shows.
	previous uint64
	// firstChain is the lowest number that still stands for a chain at that address.
	firstChain uint64
	time       time.Time

	records []byte
}

// A record is a byte for its kind, and then a string. One of an unknown kind is passed over.
const (
	recordMessage = iota + 1 // a [message]
	recordChain              // a number, and the credential's chain that it stands for from now on
	recordEvents             // a chain's number, the source, the flags, the mark, the type and a packet
	recordCharge             // a chain's number, the events, their bytes, the type and the payer's address
)

// The flags of a record of events.
const (
	flagWanted = 1 << iota // the receiver has asked for them
	flagSample             // it is to add them to its sample of the traffic
	flagReview             // they come from the review queue
)

func (e *envelope) append(dst []byte) []byte {
	dst = appendNumbers(varint.AppendString(dst, e.from), e.seq, e.previous, e.firstChain, uint64(e.time.UnixMilli()))
	return append(dst, e.records...)
}

func parseEnvelope(data []byte) (e envelope, ok bool) {
	var millis uint64
	from, data, _ := varint.CutString(data)
	e.records, ok = cutNumbers(data, &e.seq, &e.previous, &e.firstChain, &millis)
	e.from, e.time = string(from), time.UnixMilli(int64(millis))
	return e, ok
}

// eachRecord yields kinds and bodies.
func (e *envelope) eachRecord(yield func(byte, []byte) bool) {
	for data := e.records; len(data) > 0; {
		body, rest, ok := varint.CutString(data[1:])
		if !ok || !yield(data[0], body) {
			return
		}
		data = rest
	}
}

// appendRecord takes the body in two parts, so that the large one is copied once.
func appendRecord[S string | []byte](dst []byte, kind byte, head []byte, tail S) []byte {
	dst = binary.AppendUvarint(append(dst, kind), uint64(len(head)+len(tail)))
	return append(append(dst, head...), tail...)
}

func appendNumbers(dst []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		dst = binary.AppendUvarint(dst, n)
	}
	return dst
}

func cutNumbers(data []byte, numbers ...*uint64) (rest []byte, ok bool) {
	for _, n := range numbers {
		*n, data, ok = varint.Cut(data)
	}
	return data, ok
}

// events are a packet that a process has admitted.
type events struct {
	chain     uint64
	source    uint64 // the connection, or 0 if they came from another relay or the review queue
	flags     uint64
	mark      wire.Mark
	eventType string
	packet    []byte
}

func (e *events) append(dst []byte) []byte {
	var room [96]byte
	head := varint.AppendString(appendNumbers(room[:0], e.chain, e.source, e.flags, uint64(e.mark)), e.eventType)
	return appendRecord(dst, recordEvents, head, e.packet)
}

func parseEvents(body []byte) (e events, ok bool) {
	var mark uint64
	body, _ = cutNumbers(body, &e.chain, &e.source, &e.flags, &mark)
	eventType, packet, ok := varint.CutString(body)
	e.mark, e.eventType, e.packet = wire.Mark(mark), string(eventType), packet
	return e, ok && mark <= math.MaxUint8 && len(packet) <= wire.MaxBody
}

// spent is what one payer has spent at a process.
type spent struct {
	chain, events, bytes uint64
	eventType            string
	addr                 netip.Addr
}

func (s *spent) append(dst []byte) []byte {
	var room [96]byte
	head := varint.AppendString(appendNumbers(room[:0], s.chain, s.events, s.bytes), s.eventType)
	return appendRecord(dst, recordCharge, head, s.addr.AsSlice())
}

func parseSpent(body []byte) (s spent, ok bool) {
	body, _ = cutNumbers(body, &s.chain, &s.events, &s.bytes)
	eventType, addr, ok := varint.CutString(body)
	s.eventType = string(eventType)
	s.addr, _ = netip.AddrFromSlice(addr) // a client inside the process has none
	return s, ok
}
