package policies

import (
	"time"

	"github.com/weir-relay/weir/internal/units"
)

// A Mode says what a gate does with what it finds.
type Mode string

// The modes.
const (
	Enforce Mode = "enforce" // refuse
	Observe Mode = "observe" // count and log what Enforce would refuse
	Off     Mode = "off"     // do not look
)

// Standing says what happens to a subscription that grows past its share.
type Standing string

// The fates of a standing subscription.
const (
	Report Standing = "report"
	Cut    Standing = "cut"
)

// Hold says whose suspect events are held. Those of other publishers are marked.
type Hold string

// The publishers whose events can be held.
const (
	HoldStrangers Hold = "strangers"
	HoldEveryone  Hold = "everyone"
	HoldNobody    Hold = "nobody"
)

// OnFailure says what happens to a new connection when the lists give no verdict.
type OnFailure string

// The answers to an unknown verdict. Neither cuts a live connection.
const (
	Allow  OnFailure = "allow"
	Refuse OnFailure = "refuse"
)

// A Duration is a [time.Duration] written like "10s" or "7d".
type Duration time.Duration

// String returns d as a policy file has it.
func (d Duration) String() string { return units.FormatDuration(time.Duration(d)) }

// MarshalText returns d as a policy file has it.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText parses a duration.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := units.ParseDuration(string(text))
	*d = Duration(parsed)
	return err
}

// A Size is a number of bytes, written plainly or like "64MiB".
type Size int64

// String returns s as a policy file has it.
func (s Size) String() string { return units.FormatSize(int64(s)) }

// MarshalText returns s as a policy file has it.
func (s Size) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText parses a size.
func (s *Size) UnmarshalText(text []byte) error {
	parsed, err := units.ParseSize(string(text))
	*s = Size(parsed)
	return err
}
