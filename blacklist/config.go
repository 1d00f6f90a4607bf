// Package blacklist judges addresses, identities and domains by DNS blocklists
// (RFC 5782).
//
// A zone's answer is listed, clean or unknown. A zone that fails, refuses the
// query or lists everybody is unknown, so a broken list never lists anyone.
package blacklist

import (
	"cmp"
	"slices"
	"time"

	"github.com/weir-relay/weir/blacklist/internal/dnstext"
)

// A Config says which zones a [Checker] asks and how it weighs their answers.
// The zero Config lists nobody.
type Config struct {
	Zones     []Zone
	Threshold int           // the total weight that lists a subject; at least 1
	Timeout   time.Duration // the longest that Check waits; 0 means two seconds
	Probe     time.Duration // between probes of a healthy zone; 0 means an hour
	MinTTL    time.Duration // the least time for which a public zone's clean answer is kept
}

// A Kind is a part of a [Subject] that a zone can be asked about.
type Kind string

// The kinds of lookup. An identity is looked up like a domain of one label.
const (
	Address  Kind = "address"
	Identity Kind = "identity"
	Domain   Kind = "domain"
)

// A Zone is one DNS blocklist, or an allowlist if its weight is negative.
type Zone struct {
	// Name can hold an account secret, so clients never see it.
	Name string `toml:"name"`
	// Server is a host, with a port unless it is 53. If it is empty, the
	// system resolver's servers are asked.
	Server string `toml:"server,omitempty"`
	// Checks is what the zone is asked about. Empty means addresses.
	Checks []Kind `toml:"checks"`
	// Weight counts once if the zone lists any part of a subject. 0 means 1.
	Weight int `toml:"weight"`
	// Private also looks up private and loopback addresses.
	Private bool `toml:"private"`
	// Own says that the zone is not public, where nothing else shows that.
	Own bool `toml:"own,omitempty"`
	// Answers, if not empty, are the only answers that count as a listing.
	Answers []Pattern `toml:"answers,omitempty"`
	// Mask, if not 0, counts only answers whose last octet has one of its bits.
	Mask uint8 `toml:"mask,omitempty"`
	// Errors are answers, beside the well-known ones, that refuse the query.
	Errors []Pattern `toml:"errors,omitempty"`
	// Label is what a listed client is told the zone is called.
	Label string `toml:"label,omitempty"`
}

// normalized returns a copy of z with its defaults filled in.
func (z Zone) normalized() Zone {
	z.Name = dnstext.Canonical(z.Name)
	z.Weight = cmp.Or(z.Weight, 1)
	z.Checks = slices.Compact(slices.Sorted(slices.Values(z.Checks)))
	if len(z.Checks) == 0 {
		z.Checks = []Kind{Address}
	}
	z.Answers, z.Errors = slices.Clone(z.Answers), slices.Clone(z.Errors)
	return z
}

// mayBePublic reports whether z could be a list that anyone can ask, and that counts queries. None of those lists ids.
func (z Zone) mayBePublic() bool { return !z.Own && !slices.Contains(z.Checks, Identity) }

// sameAnswers reports whether what was learnt from z also holds for other.
func (z Zone) sameAnswers(other Zone) bool {
	return z.Name == other.Name && z.Server == other.Server && z.Mask == other.Mask &&
		slices.Equal(z.Checks, other.Checks) &&
		slices.Equal(z.Answers, other.Answers) &&
		slices.Equal(z.Errors, other.Errors)
}
