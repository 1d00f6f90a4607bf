package schema

import (
	"strings"

	"github.com/weir-relay/weir/internal/bounded"
	"github.com/weir-relay/weir/internal/spelling"
)

// longestCompared bounds the words whose spelling is compared.
const longestCompared = 64

// nearest returns the candidate that is spelt most like word, and whether the two
// are near enough for one to be a typo for the other. Case, "_" and "-" count for
// nothing. It stops early if work runs out.
func nearest(work *bounded.Work, word string, candidates []string) (best string, near bool) {
	word, least := fold(word), longestCompared+1
	for _, c := range candidates {
		if !work.Spend(1) || len(word) > longestCompared {
			break
		}
		if len(c) > 2*longestCompared {
			continue
		}
		folded := fold(c)
		if len(folded) > longestCompared || max(len(folded)-len(word), len(word)-len(folded)) >= least {
			continue
		}
		work.Spend(len(word) * len(folded) / 32)
		if d := spelling.Distance(word, folded); d < least {
			best, least = c, d
			near = isTypo(word, folded, d)
		}
	}
	return best, near
}

// isTypo judges two words that are some edits apart. Short words are all near each
// other, and those such as temp1 and temp2 are siblings.
func isTypo(a, b string, edits int) bool {
	switch length := max(len(a), len(b)); {
	case edits == 0:
		return true
	case length < 3 || without(a, digits) == without(b, digits):
		return false
	case length < 5:
		return edits == 1 && a[0] == b[0] // neither is empty
	case length < 9:
		return edits == 1
	default:
		return edits <= 2
	}
}

const digits = "0123456789"

func fold(s string) string { return strings.ToLower(without(s, "_- ")) }

func without(s, chars string) string {
	return strings.Map(func(r rune) rune {
		if strings.ContainsRune(chars, r) {
			return -1
		}
		return r
	}, s)
}
