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
	// The zone's DNS name. It can hold an account key, so clients never see it. A name that starts with `ip4.` or `ip6.` is asked only
	// about that address family.
	Name   string `toml:"name"`
	Server string `toml:"server,omitempty"` // A host and optional port to ask, instead of the system's servers.
	Checks []Kind `toml:"checks"`           // Any of "address", "identity" and "domain".
	// Added once if the zone lists any of those. It is negative for an allowlist, and a policy may not give 0.
	Weight  int  `toml:"weight"`
	Private bool `toml:"private"` // Also look up private, loopback, link-local and carrier-NAT addresses.
	// The zone is yours, so `min_ttl` does not apply. That is assumed of a relay's zone, and of one that checks identities.
	Own     bool      `toml:"own,omitempty"`
	Answers []Pattern `toml:"answers,omitempty"` // If given, the only answers that count as a listing, as in "127.0.0.[2..7;9]".
	Mask    uint8     `toml:"mask,omitempty"`    // If given, only answers whose last octet has one of these bits count.
	Errors  []Pattern `toml:"errors,omitempty"`  // Further answers that mean "query refused".
	Label   string    `toml:"label,omitempty"`   // What a listed client is told that the zone is called.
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
