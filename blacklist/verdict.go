package blacklist

import (
	"regexp"
	"strings"

	"github.com/miekg/dns"

	"github.com/weir-relay/weir/blacklist/internal/dnstext"
)

// A Status is the outcome of a check.
type Status uint8

// The outcomes. Unknown means that zones which gave no usable answer could
// have decided the matter.
const (
	Clean Status = iota
	Listed
	Unknown
)

// String returns "clean", "listed" or "unknown".
func (s Status) String() string {
	switch s {
	case Clean:
		return "clean"
	case Listed:
		return "listed"
	}
	return "unknown"
}

// A Verdict is the judgement of one [Subject].
type Verdict struct {
	Status Status
	// ByAddress says that the address alone suffices for the listing.
	ByAddress bool
	// Allowed says that the subject is clean because an allow entry names it.
	Allowed bool
	// ByEntry says that an [Entry] of the policy decided.
	ByEntry bool
	// Reason is a sentence that is safe to show the client. It is empty if
	// the subject is clean.
	Reason string
	// Zones names the zones that listed the subject, or for Unknown those that
	// gave no answer. Names can hold secrets: they are for the operator only.
	Zones []string
}

// A zoneAnswer is one zone's answer about one part of a subject.
type zoneAnswer struct {
	zone       *zone
	kind       Kind
	registered string // the domain above the subject's, if that was asked about
	answer     answer
	lookup     *lookup // if the answer is still to come
}

// weigh turns answers, grouped by zone, into a verdict.
func weigh(s Subject, answers []zoneAnswer, threshold int) Verdict {
	var (
		least, most      int // the total, if unknown zones fall either way
		beyondAddress    int // the part of least that the address does not explain
		listing, failing []string
		heaviest         *zoneAnswer
	)
	for len(answers) > 0 {
		var f *zoneAnswer
		f, answers = strongest(answers)
		switch weight := f.zone.Weight; f.answer.status {
		case Unknown:
			least, most = least+min(weight, 0), most+max(weight, 0)
			failing = append(failing, f.zone.Name)
		case Listed:
			least, most = least+weight, most+weight
			if weight < 0 {
				continue
			}
			listing = append(listing, f.zone.Name)
			if f.kind != Address {
				beyondAddress += weight
			}
			if heaviest == nil || weight > heaviest.zone.Weight {
				heaviest = f
			}
		}
	}
	switch {
	case least >= threshold:
		return Verdict{Status: Listed, ByAddress: least-beyondAddress >= threshold, Reason: heaviest.reason(s), Zones: listing}
	case most >= threshold:
		return Verdict{Status: Unknown, Reason: "the relay cannot consult its blocklists at the moment; try again shortly", Zones: failing}
	}
	return Verdict{}
}

// strongest returns the answer that speaks for the first zone, and those of
// the other zones. A listing beats an unknown, and of two listings the earlier
// wins, which is the address's.
func strongest(answers []zoneAnswer) (best *zoneAnswer, rest []zoneAnswer) {
	best, rest = &answers[0], answers[1:]
	for ; len(rest) > 0 && rest[0].zone == best.zone; rest = rest[1:] {
		if best.answer.status != Listed && rest[0].answer.status != Clean {
			best = &rest[0]
		}
	}
	return best, rest
}

func (f *zoneAnswer) reason(s Subject) string {
	part := s.describe(f.kind)
	if f.registered != "" {
		part += " is under " + f.registered + ", which"
	}
	reason := part + " is on a blocklist"
	if f.zone.Label != "" {
		reason = part + " is listed by " + f.zone.Label
	}
	if f.answer.text != "" {
		reason += " (" + f.answer.text + ")"
	}
	return reason + "; ask to be delisted, or ask the relay's operator for an exception"
}

const (
	maxText = 200
	// A label this long in a zone's name may be an account key.
	secretLabel = 12
)

var unprintable = regexp.MustCompile(`[^ -~]`)

// safeText returns a listing's TXT record as short, printable ASCII, or
// nothing if that would give away the zone's name.
func safeText(records []dns.RR, zone string) string {
	if len(records) == 0 {
		return ""
	}
	text := unprintable.ReplaceAllString(dnstext.Unescape(records[0].(*dns.TXT).Txt), "")
	lower := strings.ToLower(text)
	if strings.Contains(lower, zone) {
		return ""
	}
	for label := range strings.SplitSeq(zone, ".") {
		if len(label) >= secretLabel && strings.Contains(lower, label) {
			return ""
		}
	}
	return strings.TrimSpace(text[:min(len(text), maxText)])
}
