package pattern

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/weir-relay/weir/filter"
)

// A scanner reads the words and brackets around a pattern's filters. It keeps the first
// error and from then on stands at the end, so that the parser unwinds without checks.
type scanner struct {
	text string
	bare string // text with all that is inside quotes blanked out
	at   int    // never at a space
	err  error  // a *filter.SyntaxError
}

func newScanner(text string) scanner {
	s, bare := scanner{text: text}, []byte(text)
	for i := 0; i < len(text); i++ {
		if quote := text[i]; quote == '\'' || quote == '"' {
			n := strings.IndexByte(text[i+1:], quote)
			if n < 0 {
				s.fail(i, "this quote is never closed", fmt.Sprintf("add a %c, and write %[1]c%[1]c for a quote inside it", quote))
				break
			}
			i += copy(bare[i+1:], strings.Repeat("_", n)) + 1
		}
	}
	s.bare = string(bare)
	s.pass(0)
	return s
}

func (s *scanner) fail(at int, cause, fix string) {
	s.failWith(at, &filter.SyntaxError{Cause: cause, Fix: fix})
}

func (s *scanner) failWith(start int, err *filter.SyntaxError) {
	if s.err == nil {
		s.err = err.Within(s.text, start)
	}
	s.at = len(s.text)
}

func (s *scanner) failExpected(what, fix string) {
	at, found := s.at, fmt.Sprintf("%.36q", s.peek())
	if s.atEnd() {
		at, found = len(strings.TrimRightFunc(s.text, unicode.IsSpace)), "the end of the pattern"
	}
	s.fail(at, fmt.Sprintf("expected %s, found %s", what, found), fix)
}

func (s *scanner) atEnd() bool { return s.at == len(s.text) }

// pass moves over n bytes and the space after them.
func (s *scanner) pass(n int) {
	s.at = len(s.text) - len(strings.TrimLeftFunc(s.text[min(s.at+n, len(s.text)):], unicode.IsSpace))
}

func inWord(r rune) bool {
	return unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r) || strings.ContainsRune(`_$.-*"[]`, r)
}

// peek returns the next word, which may have dots and quoted parts, or else one character.
func (s *scanner) peek() string {
	rest := s.bare[s.at:]
	n := len(rest) - len(strings.TrimLeftFunc(rest, inWord))
	if n == 0 {
		_, n = utf8.DecodeRuneInString(rest)
	}
	return s.text[s.at:][:n]
}

// accept passes the given words, in any case, if they all come next.
func (s *scanner) accept(words ...string) bool {
	start := s.at
	for _, want := range words {
		word := s.peek()
		if !strings.EqualFold(word, want) {
			s.at = start
			return false
		}
		s.pass(len(word))
	}
	return true
}

// closing returns where the bracket that comes next is closed, or -1.
func (s *scanner) closing() int {
	depth := 0
	for i := s.at; i < len(s.bare); i++ {
		switch s.bare[i] {
		case '(':
			depth++
		case ')':
			depth--
			if depth == 0 {
				return i
			}
		}
	}
	return -1
}
