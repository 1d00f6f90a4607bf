package client

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weir-relay/weir/internal/wire"
)

// Spam is what a subscription does with the events that their publisher's relay suspects.
// Those that it leaves out are counted in a [*Gap] that matches [ErrHeld]. Whatever the choice,
// it gets a held event once that is released, unless it has had it.
type Spam uint8

// The choices.
const (
	SpamMark Spam = iota // take marked events, and leave out held ones
	SpamDrop             // leave out both
	SpamAll              // take both
)

var spamNames = []string{"mark", "drop", "all"}

// MarshalText returns "mark", "drop" or "all".
func (s Spam) MarshalText() ([]byte, error) {
	if _, err := s.onWire(); err != nil {
		return nil, err
	}
	return []byte(spamNames[s]), nil
}

// UnmarshalText reads "mark", "drop" or "all".
func (s *Spam) UnmarshalText(text []byte) error {
	i := slices.Index(spamNames, string(text))
	if i < 0 {
		return fmt.Errorf("%.40q is not a way to take suspect events; use mark, drop or all", text)
	}
	*s = Spam(i)
	return nil
}

func (s Spam) onWire() (wire.Spam, error) {
	if s > SpamAll {
		return 0, fmt.Errorf("%d is not a way to take suspect events; use SpamMark, SpamDrop or SpamAll", s)
	}
	return [...]wire.Spam{wire.SpamMark, wire.SpamDrop, wire.SpamAll}[s], nil
}

// Suspect returns why the publisher's relay suspects the event, or "" if it does not: "sweep",
// "repeated-text", "slow-start", "reported", or "suspect" for a reason of a later version.
// This is the relay's word, which no signature covers and no [Verifier] gives.
func (m Message) Suspect() string { return m.mark.Suspect() }

// Held reports whether the event awaits a release. Only [SpamAll] takes such events.
func (m Message) Held() bool { return m.mark.Held() }

// Released reports whether the event was held before. It may then be up to 30 days old,
// and come after later events of its publisher.
func (m Message) Released() bool { return m.mark.Released() }

// A hold is the outcome of an event that was admitted and is held.
type hold struct{ why string }

func (h *hold) Error() string { return h.why }

func isHold(outcome error) bool {
	_, held := errors.AsType[*hold](outcome)
	return held
}

// Held reports whether the relay has admitted the event but keeps it from most subscribers until
// it is released. If so, why gives the reason and who can release it. A held event is no failure,
// and must not be sent again. Call Held after [Receipt.Wait]; it does not wait itself.
func (r Receipt) Held() (why string, held bool) {
	if err := r.outcome(); isHold(err) {
		return err.Error(), true
	}
	return "", false
}
