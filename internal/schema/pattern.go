package schema

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode/utf16"

	"github.com/weir-relay/weir/internal/bounded"
)

const (
	maxPatternText = 2 << 10
	maxProgram     = 8 << 10
	maxPatternWork = 1 << 19 // for all the patterns of a document
	propertyCost   = 2 << 10 // of reading a class such as \p{L}
)

var errIntricate = errors.New("is too intricate to check in one pass, or the schema has too many patterns; " +
	"anchor it with ^ and $, and use maxLength in place of large {n,m} counts")

// compilePattern's errors complete a sentence about the keyword.
func compilePattern(work *bounded.Work, text string) (*automaton, error) {
	if len(text) > maxPatternText {
		return nil, errors.New("is over 2 KiB long; shorten it")
	}
	if !work.Spend(len(text) + propertyCost*strings.Count(strings.ToLower(text), `\p`)) {
		return nil, errIntricate
	}
	re2, err := toRE2(text)
	if err != nil {
		return nil, err
	}
	tree, err := syntax.Parse(re2, syntax.Perl)
	if fault, ok := errors.AsType[*syntax.Error](err); ok {
		if fault.Code == syntax.ErrInvalidRepeatSize {
			return nil, errors.New("has a {n,m} count that is out of order or over 1,000; use minLength and maxLength")
		}
		if fault.Expr == re2 {
			fault.Expr = text
		}
		return nil, fmt.Errorf("is not a regular expression that RE2 reads (%s: %s); correct it", fault.Code, shorten(fault.Expr))
	}
	if size := programSize(tree); size > maxProgram || !work.Spend(size) {
		return nil, errIntricate
	}
	program, err := syntax.Compile(tree.Simplify())
	if err != nil {
		return nil, err
	}
	if a := determinize(work, program); a != nil {
		a.text = text
		return a, nil
	}
	return nil, errIntricate
}

// programSize estimates the instructions that re takes once its counts are written out.
func programSize(re *syntax.Regexp) int {
	size := 1
	if re.Op == syntax.OpLiteral {
		size = len(re.Rune)
	}
	for _, sub := range re.Sub {
		size += programSize(sub)
	}
	return size * max(1, re.Min, re.Max)
}

// What \s, \S and the dot mean in ECMA-262, which is JSON Schema's dialect.
const (
	spaces    = `\t-\r \xa0\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}\x{feff}`
	nonSpaces = `\x00-\x08\x0e-\x1f!-\x9f\xa1-\x{167f}\x{1681}-\x{1fff}\x{200b}-\x{2027}\x{202a}-\x{202e}` +
		`\x{2030}-\x{205e}\x{2060}-\x{2fff}\x{3001}-\x{fefe}\x{ff00}-\x{10ffff}`
	dot = `[^\n\r\x{2028}\x{2029}]`
)

var patternToken = regexp.MustCompile(`(?s)\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}|` +
	`\\u[[:xdigit:]]{4}|\\u\{[[:xdigit:]]+\}|\\c[A-Za-z]|\\.|.`)

var (
	lookaround = regexp.MustCompile(`^\(\?<?[=!]`)
	flags      = regexp.MustCompile(`^\(\?-?[imsU]`) // not in the dialect, and folding a range is slow
)

// toRE2 respells what the two dialects write or read differently.
func toRE2(text string) (string, error) {
	var out strings.Builder
	inClass := false
	for _, at := range patternToken.FindAllStringIndex(text, -1) {
		token, rest := text[at[0]:at[1]], text[at[0]:]
		switch {
		case token == `\Q` || inClass && strings.HasPrefix(rest, "[:"):
			return "", fmt.Errorf("has %.2s, which dialects read differently; list or escape the characters themselves", rest)
		case token == `\k` || len(token) == 2 && token[0] == '\\' && '1' <= token[1] && token[1] <= '9':
			return "", fmt.Errorf("has the backreference %s, which RE2 cannot do; write out the alternatives", token)
		case token[0] == '\\':
			token = respellEscape(token, inClass)
		case inClass:
			inClass = token != "]"
		case lookaround.MatchString(rest):
			return "", fmt.Errorf("has the lookaround %s…), which RE2 cannot do; remove that part, or say what is allowed instead", lookaround.FindString(rest))
		case flags.MatchString(rest):
			return "", fmt.Errorf(`has the flag in %s…), and flags are not supported; write [Aa] for either case, or [\s\S] for any character`, flags.FindString(rest))
		case token == ".":
			token = dot
		case strings.HasPrefix(rest, "[]") || strings.HasPrefix(rest, "[^]"):
			return "", errors.New(`has "]" first in a class, which dialects read differently; write \] for the bracket, or [\s\S] for any character`)
		case token == "[":
			inClass = true
		}
		out.WriteString(token)
	}
	return out.String(), nil
}

func respellEscape(token string, inClass bool) string {
	switch set := map[string]string{`\s`: spaces, `\S`: nonSpaces}[token]; {
	case set != "" && inClass:
		// With a class at either end, a "-" beside it cannot start or end a range.
		return `\P{Any}` + set + `\P{Any}`
	case set != "":
		return "[" + set + "]"
	case token == `\b` && inClass:
		return `\x08`
	case len(token) <= 2:
		return token
	case token[1] == 'c':
		return fmt.Sprintf(`\x%02x`, token[2]%32)
	case token[1] != 'u':
		return token
	}
	var high, low rune
	if n, _ := fmt.Sscanf(token, `\u%4x\u%4x`, &high, &low); n == 2 {
		return fmt.Sprintf(`\x{%x}`, utf16.DecodeRune(high, low))
	}
	return `\x{` + strings.Trim(token[2:], "{}") + "}"
}
