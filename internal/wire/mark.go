package wire

import (
	"time"

	"github.com/weir-relay/weir/pla"
)

// A Mark is the opinion that a publisher's relay has of some events: a suspicion, and whether
// they are held or have been released. It travels beside the signed packet. Zero is no opinion.
type Mark uint8

// The suspicions, of which a mark has at most one.
const (
	MarkSweep Mark = iota + 1
	MarkRepeatedText
	MarkSlowStart
	MarkReported
)

const (
	// MarkHeld goes with a suspicion. Only a subscription with [SpamAll] gets such events.
	MarkHeld Mark = 0x40
	// MarkReleased stands alone, on events that were held. They may have any age up to [MaxHold].
	MarkReleased Mark = 0x80
)

// MaxHold is the longest that any relay holds an event.
const MaxHold = 30 * 24 * time.Hour

// Held reports whether the events wait for a release.
func (m Mark) Held() bool { return m&MarkHeld != 0 }

// Released reports whether the events were held before.
func (m Mark) Released() bool { return m&MarkReleased != 0 }

// Suspicion returns the mark without its flags.
func (m Mark) Suspicion() Mark { return m &^ (MarkHeld | MarkReleased) }

// Suspect names the suspicion, or is "" if there is none. The name has no text of the
// publisher's, or a mark would carry the advert.
func (m Mark) Suspect() string {
	names := [...]string{"", "sweep", "repeated-text", "slow-start", "reported"}
	if s := m.Suspicion(); int(s) < len(names) {
		return names[s]
	}
	return "suspect" // a later version's
}

// beginMarked appends the start of a deliver or stored frame, which takes its marked kind if m is not zero.
func beginMarked(dst []byte, plain, marked Kind, m Mark) []byte {
	if m == 0 {
		return Begin(dst, plain)
	}
	return append(Begin(dst, marked), byte(m))
}

// AppendDelivery appends a deliver frame, or a marked frame if m is not zero.
func AppendDelivery(dst []byte, m Mark, subject pla.StreamID, packet []byte) []byte {
	frame := append(beginMarked(dst, KindDeliver, KindMarked, m), subject[:]...)
	return End(append(frame, packet...), len(dst))
}

// CutMark turns a frame of [KindMarked] or [KindStoredMarked] into its mark and the frame that it
// stands for. It returns any other frame as it is, as it does one that is too short to have a mark.
func CutMark(kind Kind, body []byte) (Kind, Mark, []byte) {
	switch {
	case kind == KindMarked && len(body) > 0:
		return KindDeliver, Mark(body[0]), body[1:]
	case kind == KindStoredMarked && len(body) > 0:
		return KindStored, Mark(body[0]), body[1:]
	default:
		return kind, 0, body
	}
}

// Spam is what a subscription wants of suspect events. It is added to [OpSet] or [OpFollow],
// and sent only to a relay whose welcome has Marks.
type Spam uint8

// The choices.
const (
	SpamMark Spam = 0    // marked events, and a count of held ones
	SpamDrop Spam = 0x10 // a count of both
	SpamAll  Spam = 0x20 // both
)

// CutSpam splits the first byte of a subscription's state packet. What is left of a byte with no
// valid choice is no operation.
func CutSpam(first byte) (op byte, s Spam) {
	if s = Spam(first & 0xf0); s != SpamDrop && s != SpamAll {
		s = SpamMark
	}
	return first - byte(s), s
}

// Takes reports whether a subscription gets events with a mark, and not only their count.
func (s Spam) Takes(m Mark) bool {
	return m.Suspicion() == 0 || s == SpamAll || s == SpamMark && !m.Held()
}

// Withheld is the cause of the gap that counts the events which a subscription does not take.
func Withheld(m Mark) *Refusal {
	if m.Held() {
		return Defer(Held, 0, "the publisher's relay holds suspect events (%s), and delivers them if they are released; `weir sub --spam all` takes them at once", m.Suspect())
	}
	return Defer(Held, 0, "suspect events (%s) were left out, as the subscription asked; `weir sub --spam mark` takes them", m.Suspect())
}
