package wire

import (
	"encoding/binary"
	"math"
	"slices"
	"time"

	"github.com/weir-relay/weir/pla"
)

// Credit lets a publisher go on, after a wait, until it has sent so many events
// or bytes of events on this connection. Its last event may overdraw the bytes.
type Credit struct {
	Events uint64 `json:"events"`
	Bytes  uint64 `json:"bytes"`
	WaitUS uint32 `json:"wait_us"`
}

// NewCredit rounds wait up, since a publisher must not come early.
func NewCredit(events, bytes uint64, wait time.Duration) Credit {
	return Credit{events, bytes, uint32(min(math.MaxUint32, roundUp(wait, time.Microsecond)))}
}

// roundUp returns how many units it takes to cover d, without overflowing.
func roundUp(d, unit time.Duration) int64 {
	if d <= 0 {
		return 0
	}
	return int64((d-1)/unit) + 1
}

// Wait returns how long to send nothing.
func (c Credit) Wait() time.Duration { return time.Duration(c.WaitUS) * time.Microsecond }

// An Ack answers one publish frame. The packet's events below Next are decided:
// admitted, unless Refused names them. Stop says why the rest are not.
type Ack struct {
	Stream  pla.StreamID
	Next    uint64
	Credit  Credit
	Refused []Exception
	Held    []Exception // admitted, but kept from most subscribers until a release
	Stop    *Refusal
	// Repeated counts the packet's first events whose numbers were used before. Their answers are
	// about the events that first had those numbers, and their bytes in this packet are not taken.
	Repeated int
}

// An Exception refuses Count events from Seq on for good, or says why they are held.
type Exception struct {
	Seq     uint64   `json:"seq"`
	Count   uint64   `json:"count"`
	Refusal *Refusal `json:"refusal"`
}

// ackDetail follows the fixed part of an ack that is not plain.
type ackDetail struct {
	Refused  []Exception `json:"refused,omitempty"`
	Held     []Exception `json:"held,omitempty"`
	Stop     *Refusal    `json:"stop,omitzero"`
	Repeated int         `json:"repeated,omitzero"`
}

const ackSize = 16 + 8 + 8 + 8 + 4

// Plain reports whether every event of the packet is new and admitted, and none is held.
func (a *Ack) Plain() bool {
	return len(a.Refused) == 0 && len(a.Held) == 0 && a.Stop == nil && a.Repeated == 0
}

// Append appends the ack as a frame.
func (a *Ack) Append(dst []byte) []byte {
	start := len(dst)
	dst = append(Begin(dst, KindAck), a.Stream[:]...)
	dst = binary.BigEndian.AppendUint64(dst, a.Next)
	dst = binary.BigEndian.AppendUint64(dst, a.Credit.Events)
	dst = binary.BigEndian.AppendUint64(dst, a.Credit.Bytes)
	dst = binary.BigEndian.AppendUint32(dst, a.Credit.WaitUS)
	if !a.Plain() {
		dst = append(dst, a.detail()...)
	}
	return End(dst, start)
}

// detail falls back on bare reasons if a sentence for each event would not fit.
func (a *Ack) detail() []byte {
	body := marshal(&ackDetail{a.Refused, a.Held, a.Stop, a.Repeated})
	if ackSize+len(body) <= MaxBody {
		return body
	}
	return marshal(&ackDetail{brief(a.Refused), brief(a.Held), a.Stop, a.Repeated})
}

func brief(runs []Exception) []Exception {
	short := make([]Exception, len(runs))
	for i, x := range runs {
		short[i] = Exception{x.Seq, x.Count, Refuse(x.Refusal.Reason, "%.60s", x.Refusal.Message)}
	}
	return short
}

// ParseAck reads the body of an ack frame. An error is a *Refusal.
func ParseAck(body []byte) (Ack, error) {
	if len(body) < ackSize {
		return Ack{}, Unexpected(KindAck)
	}
	be := binary.BigEndian
	a := Ack{
		Stream: pla.StreamID(body),
		Next:   be.Uint64(body[16:]),
		Credit: Credit{be.Uint64(body[24:]), be.Uint64(body[32:]), be.Uint32(body[40:])},
	}
	if len(body) == ackSize {
		return a, nil
	}
	detail, err := ParseMessage[ackDetail](body[ackSize:])
	if err != nil {
		return Ack{}, err
	}
	for _, x := range slices.Concat(detail.Refused, detail.Held) {
		if x.Refusal == nil {
			return Ack{}, Unexpected(KindAck)
		}
	}
	a.Refused, a.Held, a.Stop, a.Repeated = detail.Refused, detail.Held, detail.Stop, detail.Repeated
	return a, nil
}
