package wire

import "time"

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

// Spam is what a subscription wants of suspect events. It is added to [OpSet] or [OpFollow],
// and sent only to a relay whose welcome has Marks.
type Spam uint8

// The choices.
const (
	SpamMark Spam = 0    // marked events, and a count of held ones
	SpamDrop Spam = 0x10 // a count of both
	SpamAll  Spam = 0x20 // both
)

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
