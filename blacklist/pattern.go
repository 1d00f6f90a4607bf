package blacklist

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A Pattern is a set of DNS answers, written as in Postfix's postscreen: four
// octets, each a number or a bracketed list of numbers and ranges, such as
// 127.0.0.[2..7;9]. The zero Pattern matches nothing.
type Pattern struct {
	text   string
	octets [4]octetSet
}

type octetSet [256]bool

// UnmarshalText parses a pattern.
func (p *Pattern) UnmarshalText(text []byte) error {
	parsed := Pattern{text: string(text)}
	// Ranges hold dots too, so hide theirs before splitting.
	fields := strings.Split(strings.ReplaceAll(parsed.text, "..", "-"), ".")
	ok := len(fields) == 4 && !strings.Contains(parsed.text, "-")
	for i := 0; ok && i < 4; i++ {
		parsed.octets[i], ok = parseOctets(fields[i])
	}
	if !ok {
		return fmt.Errorf(`%.60q is not an answer pattern; write four octets from 0 to 255, as in "127.0.0.2" or "127.0.0.[2..7;9]"`, text)
	}
	if !parsed.octets[0][127] {
		return fmt.Errorf("%.60q is outside 127.0.0.0/8, where every answer counts as an error; start it with 127", text)
	}
	*p = parsed
	return nil
}

func parseOctets(field string) (set octetSet, ok bool) {
	if strings.HasPrefix(field, "[") && strings.HasSuffix(field, "]") {
		field = field[1 : len(field)-1]
	} else if strings.ContainsAny(field, ";-") {
		return set, false
	}
	for item := range strings.SplitSeq(field, ";") {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		low, errLow := strconv.ParseUint(from, 10, 8)
		high, errHigh := strconv.ParseUint(to, 10, 8)
		if errLow != nil || errHigh != nil || low > high {
			return set, false
		}
		for n := low; n <= high; n++ {
			set[n] = true
		}
	}
	return set, true
}

// MarshalText returns the pattern as it was written.
func (p Pattern) MarshalText() ([]byte, error) { return []byte(p.text), nil }

func matchesAny(patterns []Pattern, a [4]byte) bool {
	return slices.ContainsFunc(patterns, func(p Pattern) bool {
		return p.octets[0][a[0]] && p.octets[1][a[1]] && p.octets[2][a[2]] && p.octets[3][a[3]]
	})
}

// refuses reports whether an A record means "query refused" and not "listed".
// Parked domains answer outside 127/8; the rest are codes of the big lists.
func (z Zone) refuses(a [4]byte) bool {
	return a[0] != 127 || a[1] == 255 && a[2] == 255 ||
		a == [4]byte{127, 0, 0, 1} || a == [4]byte{127, 0, 1, 255} ||
		matchesAny(z.Errors, a)
}

// counts reports whether an A record passes the zone's filters.
func (z Zone) counts(a [4]byte) bool {
	return (len(z.Answers) == 0 || matchesAny(z.Answers, a)) && (z.Mask == 0 || a[3]&z.Mask != 0)
}
