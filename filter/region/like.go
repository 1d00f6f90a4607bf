package region

import (
	"errors"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A Pattern is a LIKE pattern with its escapes resolved. Its wildcards are two
// bytes that UTF-8 never uses. In each run of wildcards, the anyOnes come first
// and at most one anyRun follows. That of an ILIKE is anyCase and then a folded pattern.
type Pattern string

const (
	anyCase = "\xfd"
	anyOne  = "\xfe" // _
	anyRun  = "\xff" // %

	// maxFloating bounds a piece that has an anyOne and lies between two anyRuns,
	// so that the search for it fits in a machine word.
	maxFloating = 64
)

// The faults of a pattern.
var (
	ErrEscape   = errors.New(`the escape character must come before "%", "_" or itself`)
	errFloating = errors.New(`a part of the pattern between two "%" has a "_" and is over 64 bytes long`)
)

// CompilePattern reads a LIKE pattern; escape is empty or one character.
func CompilePattern(text, escape string) (Pattern, error) {
	var out strings.Builder
	escaped, run := false, false
	for _, r := range text {
		switch c := string(r); {
		case escaped && c != "%" && c != "_" && c != escape:
			return "", ErrEscape
		case !escaped && c == escape:
			escaped = true
		case !escaped && c == "%":
			run = true
		case !escaped && c == "_":
			out.WriteString(anyOne)
		default:
			if run {
				out.WriteString(anyRun)
			}
			out.WriteString(c)
			escaped, run = false, false
		}
	}
	if escaped {
		return "", ErrEscape
	}
	if run {
		out.WriteString(anyRun)
	}
	pieces := strings.Split(out.String(), anyRun)
	for i := 1; i < len(pieces)-1; i++ {
		if len(pieces[i]) > maxFloating && strings.Contains(pieces[i], anyOne) {
			return "", errFloating
		}
	}
	return Pattern(out.String()), nil
}

// InAnyCase returns the pattern of the strings that fit p if case is ignored.
func (p Pattern) InAnyCase() Pattern {
	if !strings.ContainsFunc(string(p), func(r rune) bool { return unicode.SimpleFold(r) != r }) {
		return p
	}
	return Pattern(anyCase + fold(string(p)))
}

// Folded returns the pattern that a folded string must fit, and true, if p ignores case. Otherwise it returns p.
func (p Pattern) Folded() (Pattern, bool) {
	rest, ok := strings.CutPrefix(string(p), anyCase)
	return Pattern(rest), ok
}

// prefix returns the text before the first wildcard, and the rest.
func (p Pattern) prefix() (string, Pattern) {
	i := 0
	for i < len(p) && p[i] < anyOne[0] {
		i++
	}
	return string(p[:i]), p[i:]
}

// Bounds returns a range that holds every string that fits p, and reports
// whether it holds no others.
func (p Pattern) Bounds() (s Set, exact bool) {
	if _, folded := p.Folded(); folded {
		return Set{Base: Text}, false
	}
	prefix, rest := p.prefix()
	var first Point
	first.setString(prefix)
	switch {
	case rest == "":
		return Compared(Equal, first), true
	case p == anyRun:
		return Set{Base: AnyString}, true
	case prefix == "":
		return Set{Base: Text}, p == anyOne+anyRun
	}
	first.At, first.Above = true, true
	cuts := []Point{first, Point(AfterPrefix(prefix))}
	if cuts[1].Kind == End {
		cuts = cuts[:1]
	}
	return Set{Cuts: cuts}, rest == anyRun
}

// IsPrefix reports whether a range from lo up to the last cut of a set is the
// strings that start with lo.
func IsPrefix(lo string, hi *Point) bool {
	return lo != "" && !hi.At && !hi.Above && hi.Text == AfterPrefix(lo).Text
}

// PrefixPattern returns the pattern of the strings that start with prefix.
func PrefixPattern(prefix string) Pattern { return Pattern(prefix + anyRun) }

// Pieces returns how many parts of p must be searched for, and at least 1. Folding counts as one.
func (p Pattern) Pieces() int {
	return max(1, strings.Count(string(p), anyRun)) + strings.Count(string(p), anyCase)
}

var patternToText = strings.NewReplacer(anyCase, "", anyOne, "_", anyRun, "%", "_", `\_`, "%", `\%`, `\`, `\\`)

// String returns p as LIKE takes it, with a backslash as the escape.
func (p Pattern) String() string { return patternToText.Replace(string(p)) }

// Implies reports whether every string that fits p is sure to fit q. It is so
// if q's literal pieces are found among p's.
func (p Pattern) Implies(q Pattern) bool {
	p, pFolded := p.Folded()
	_, qFolded := q.Folded()
	return (qFolded || !pFolded) && !strings.Contains(string(q), anyOne) && q.match(string(p))
}

// Excludes reports whether no string can fit both p and q, to judge by how they start.
func (p Pattern) Excludes(q Pattern) bool {
	start := func(p Pattern) string {
		p, _ = p.Folded()
		prefix, _ := p.prefix()
		return fold(prefix)
	}
	a, b := start(p), start(q)
	return !strings.HasPrefix(a, b) && !strings.HasPrefix(b, a)
}

// match never backtracks: the two ends are fixed, and for each piece between
// them the leftmost place is as good as any.
func (p Pattern) match(s string) bool {
	if plain, folded := p.Folded(); folded {
		return plain.matchFolded(s)
	}
	piece, rest, floating := strings.Cut(string(p), anyRun)
	s, ok := cutHead(s, piece)
	if !ok || !floating {
		return ok && s == ""
	}
	for ok {
		if piece, rest, floating = strings.Cut(rest, anyRun); !floating {
			return hasTail(s, piece)
		}
		if strings.Contains(piece, anyOne) {
			s, ok = cutFloating(s, piece)
		} else {
			_, s, ok = strings.Cut(s, piece)
		}
	}
	return false
}

func cutHead(s, piece string) (string, bool) {
	for i := range len(piece) {
		switch {
		case s != "" && piece[i] == anyOne[0]:
			s = skipContinuation(s[1:])
		case s != "" && piece[i] == s[0]:
			s = s[1:]
		default:
			return "", false
		}
	}
	return s, true
}

func hasTail(s, piece string) bool {
	end := len(s)
	for i := len(piece) - 1; i >= 0; i-- {
		end--
		if end < 0 || piece[i] != anyOne[0] && piece[i] != s[end] {
			return false
		}
		for piece[i] == anyOne[0] && end > 0 && !utf8.RuneStart(s[end]) {
			end--
		}
	}
	return true
}

// cutFloating returns what follows the first place in s that fits piece. It is
// the shift-and search: bit i of state says that piece[:i+1] ends here.
func cutFloating(s, piece string) (string, bool) {
	var places [256]uint64
	for i := range len(piece) {
		places[piece[i]] |= 1 << i
	}
	wild, done := places[anyOne[0]], uint64(1)<<(len(piece)-1)
	var state uint64
	for i := range len(s) {
		if c := s[i]; utf8.RuneStart(c) {
			state = (state<<1 | 1) & (places[c] | wild)
		} else {
			state = (state<<1)&places[c] | state&wild
		}
		if state&done != 0 {
			return skipContinuation(s[i+1:]), true
		}
	}
	return "", false
}

func skipContinuation(s string) string {
	for s != "" && !utf8.RuneStart(s[0]) {
		s = s[1:]
	}
	return s
}
