package filter

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/weir-relay/weir/filter/region"
)

type tokenKind uint8

const (
	tokenEnd    tokenKind = iota
	tokenWord             // a keyword, or a name with no quotes in it
	tokenQuoted           // a name with quotes in it
	tokenString
	tokenNumber
	tokenSymbol
)

type token struct {
	kind  tokenKind
	at    int    // in bytes
	raw   string // as written
	value string // a name or string without its quotes
}

// is reports whether t is the given symbol, or keyword in any case.
func (t token) is(text string) bool {
	return len(t.raw) == len(text) && strings.EqualFold(t.raw, text)
}

func (t token) isAny(texts ...string) bool {
	for _, text := range texts {
		if t.is(text) {
			return true
		}
	}
	return false
}

func (t token) isReserved() bool {
	return t.isAny("AND", "OR", "NOT", "BETWEEN", "IN", "LIKE", "IS", "NULL", "TRUE", "FALSE")
}

// String names t in an error.
func (t token) String() string {
	switch t.kind {
	case tokenEnd:
		return "the end of the filter"
	case tokenString, tokenQuoted:
		return shorten(t.raw)
	default:
		return `"` + shorten(t.raw) + `"`
	}
}

// A lexer reads one token ahead. It keeps the first error and from then on
// yields only the end, so that the parser unwinds without a check at each step.
type lexer struct {
	text string
	at   int
	tok  token
	err  *SyntaxError
}

func (l *lexer) fail(at int, cause, fix string) {
	if l.err == nil {
		l.err = newSyntaxError(l.text, at, cause, fix)
	}
	l.at = len(l.text)
	l.tok = token{at: l.at}
}

// next moves on, and returns the token that it passed.
func (l *lexer) next() token {
	passed := l.tok
	l.skip(unicode.IsSpace)
	t := token{at: l.at}
	switch r := l.peek(0); {
	case l.at == len(l.text):
		t.at = passed.at + len(passed.raw) // not after a final newline
	case r == '\'':
		t.kind, t.value = tokenString, l.quoted("string")
	case isDigit(r) || r == '.' && isDigit(l.peek(1)):
		t.kind = tokenNumber
		l.number()
	case r == '"' || r == '_' || r == '$' || unicode.IsLetter(r):
		t.kind, t.value = l.name()
	default:
		t.kind = tokenSymbol
		l.symbol()
	}
	if l.err == nil {
		l.tok = t
		if t.kind != tokenEnd {
			l.tok.raw = l.text[t.at:l.at]
		}
	}
	return passed
}

// ahead returns the token after the next.
func (l *lexer) ahead() token {
	other := *l
	other.next()
	return other.tok
}

// accept passes the given symbol or keyword, if it is next.
func (l *lexer) accept(text string) bool {
	found := l.tok.is(text)
	if found {
		l.next()
	}
	return found
}

func (l *lexer) peek(offset int) rune {
	r, _ := utf8.DecodeRuneInString(l.text[min(l.at+offset, len(l.text)):])
	return r
}

func (l *lexer) skip(while func(rune) bool) {
	l.at = len(l.text) - len(strings.TrimLeftFunc(l.text[l.at:], while))
}

func isDigit(r rune) bool { return '0' <= r && r <= '9' }

func inWord(r rune) bool {
	return r == '_' || r == '$' || unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r)
}

// quoted reads up to the closing quote; a doubled one stands for itself.
func (l *lexer) quoted(what string) string {
	start, quote := l.at, l.text[l.at:l.at+1]
	for l.peek(0) == rune(quote[0]) {
		n := strings.Index(l.text[l.at+1:], quote)
		if n < 0 {
			l.fail(start, "this "+what+" is never closed",
				fmt.Sprintf("end it with %s, and write %[1]s%[1]s for a quote inside it", quote))
			return ""
		}
		l.at += n + 2
	}
	return strings.ReplaceAll(l.text[start+1:l.at-1], quote+quote, quote)
}

// name reads a dotted path, each part of which is a word or is in double quotes, and may have indexes.
func (l *lexer) name() (tokenKind, string) {
	kind, parts := tokenWord, make([]string, 0, 4)
	for {
		var part string
		start := l.at
		if l.peek(0) == '"' {
			kind, part = tokenQuoted, l.quoted("quoted name")
		} else {
			l.skip(inWord)
			part = l.text[start:l.at]
		}
		if first := (token{raw: l.text[start:l.at]}); l.peek(0) == '[' && (len(parts) > 0 || !first.isReserved()) {
			part += l.indexes()
		}
		parts = append(parts, part)
		if l.peek(0) != '.' || l.peek(1) != '"' && !inWord(l.peek(1)) {
			return kind, strings.Join(parts, ".")
		}
		l.at++
	}
}

// indexes reads a run such as [0][1].
func (l *lexer) indexes() string {
	var out []byte
	for l.peek(0) == '[' {
		inside, _, closed := strings.Cut(l.text[l.at+1:], "]")
		n, err := strconv.ParseUint(strings.TrimSpace(inside), 10, 31)
		if err != nil || !closed {
			l.fail(l.at, "an index is a whole number from 0, in brackets", "write tags[0] for the first element, or 'rain' IN tags for any")
			break
		}
		out, l.at = fmt.Appendf(out, "[%d]", n), l.at+len(inside)+2
	}
	return string(out)
}

// number reads whatever looks like one; the parser judges it.
func (l *lexer) number() {
	part := func(r rune) bool { return r == '.' || inWord(r) }
	l.skip(part)
	if r := l.peek(0); (r == '+' || r == '-') && l.text[l.at-1]|0x20 == 'e' {
		l.at++
		l.skip(part)
	}
}

var operators = map[string]region.Ordering{
	"=": region.Equal, "<>": region.Less | region.Greater, "!=": region.Less | region.Greater,
	"<": region.Less, "<=": region.Less | region.Equal, ">": region.Greater, ">=": region.Greater | region.Equal,
}

// foreignOperators has weir's word for the operators of other languages.
var foreignOperators = map[string]string{
	"==": "=", "===": "=", "!==": "<>", "=!": "<>", "><": "<>", "=<": "<=", "=>": ">=",
	"&&": "AND", "&": "AND", "||": "OR", "|": "OR", "!": "NOT", "~": "LIKE", "=~": "LIKE", "!~": "NOT LIKE",
	"≠": "<>", "≤": "<=", "≥": ">=", ":": "=",
}

const operatorList = "use =, <>, <, <=, >, >=, BETWEEN, IN, LIKE, ILIKE or IS NULL"

func (l *lexer) symbol() {
	start, r := l.at, l.peek(0)
	if l.skip(func(r rune) bool { return strings.ContainsRune("=<>!&|~", r) }); l.at == start {
		l.at += utf8.RuneLen(r)
	}
	switch s := l.text[start:l.at]; {
	case operators[s] != 0 || strings.ContainsRune("(),+-*/%", r):
	case foreignOperators[s] != "":
		l.fail(start, fmt.Sprintf("%q is not an operator", s), fmt.Sprintf("write %q", foreignOperators[s]))
	case strings.ContainsRune("‘’“”„", r):
		l.fail(start, s+" is a curly quote", `write a straight ' around a string, or " around a name`)
	case r == '`':
		l.fail(start, "backticks do not quote", `write ' around a string, or " around a name`)
	case r == '[':
		l.fail(start, `"[" is not allowed`, "write a list as IN (1, 2), an element as tags[0], or any element as 'rain' IN tags")
	case strings.ContainsRune("=<>!&|~^", r):
		l.fail(start, fmt.Sprintf("%q is not an operator", shorten(s)), operatorList)
	default:
		l.fail(start, fmt.Sprintf("unexpected character %q", s), "remove it, or put the name that has it in double quotes")
	}
}
