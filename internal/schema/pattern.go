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
	maxPatternText = 8 << 10
	maxProgram     = 8 << 10
	maxPatternWork = 1 << 19 // for all the patterns of a document
	propertyCost   = 2 << 10 // of reading a class such as \p{L}
)

var errIntricate = errors.New("is too large, or the schema has too many patterns; use maxLength in place of large {n,m} counts")

// A pattern is a regular expression. The zero pattern matches every string.
type pattern struct {
	text    string
	table   *automaton
	program *syntax.Prog // if the table would be too large
	ahead   []lookahead
	meter   *bounded.Work // that the library's matching spends
}

// A lookahead at the start of the string is a pattern of its own.
type lookahead struct {
	*pattern
	wanted bool
}

func (p *pattern) String() string { return p.text }

// MatchString is for the library.
func (p *pattern) MatchString(s string) bool { return p.matches(p.meter, s) }

// matches reports whether p occurs anywhere in s. If work runs out, the answer is void.
func (p *pattern) matches(work *bounded.Work, s string) bool {
	for _, a := range p.ahead {
		if a.matches(work, s) != a.wanted {
			return false
		}
	}
	if p.program != nil {
		return simulate(work, p.program, s)
	}
	return p.table == nil || work.Spend(1+len(s)/8) && p.table.matches(s)
}

// patterns holds those of one document.
type patterns struct {
	byText             map[string]*pattern
	reading, tableWork bounded.Work
}

func newPatterns() *patterns {
	return &patterns{map[string]*pattern{"": {}}, maxPatternWork, maxPatternWork}
}

// compile's errors complete a sentence about the keyword.
func (all *patterns) compile(text string) (*pattern, error) {
	if p := all.byText[text]; p != nil {
		return p, nil
	}
	if len(text) > maxPatternText {
		return nil, errors.New("is over 8 KiB long; shorten it")
	}
	p, rest := &pattern{text: text}, text
	for {
		inner, after, ok := cutLookahead(rest)
		if !ok || !all.reading.Spend(len(rest)) {
			break
		}
		first, err := all.compile("^(?:" + inner[len("(?="):])
		if err != nil {
			return nil, err
		}
		p.ahead, rest = append(p.ahead, lookahead{first, inner[2] == '='}), "^"+after
	}
	program, err := compileProgram(&all.reading, rest)
	if err != nil {
		return nil, err
	}
	p.table = determinize(&all.tableWork, program)
	if p.table == nil {
		p.program = program
		all.reading.Spend(8 * len(program.Inst)) // for its memory
	}
	all.byText[text] = p
	return p, nil
}

// cutLookahead splits ^(?=a)b or ^(?!a)b, unless b has alternatives to which a does not apply.
func cutLookahead(text string) (group, rest string, ok bool) {
	if !strings.HasPrefix(text, "^(?=") && !strings.HasPrefix(text, "^(?!") {
		return "", "", false
	}
	depth, end, inClass := 0, 0, false
	for _, at := range patternToken.FindAllStringIndex(text, -1) {
		switch token := text[at[0]:at[1]]; {
		case inClass || token == "[":
			inClass = token != "]"
		case token == "(":
			depth++
		case token == ")":
			if depth--; depth == 0 && end == 0 {
				end = at[1]
			}
		case token == "|" && depth == 0:
			return "", "", false
		}
	}
	return text[1:max(end, 1)], text[end:], end > 0 && strings.IndexAny(text[end:], "*+?{") != 0
}

func compileProgram(work *bounded.Work, text string) (*syntax.Prog, error) {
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
	return syntax.Compile(tree.Simplify())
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
	posixClass = regexp.MustCompile(`^\[:\^?[a-z]+:\]`)
	flags      = regexp.MustCompile(`^\(\?-?[imsU]`) // not in the dialect, and folding a range is slow
)

// toRE2 respells what the two dialects write or read differently.
func toRE2(text string) (string, error) {
	var out strings.Builder
	inClass := false
	for _, at := range patternToken.FindAllStringIndex(text, -1) {
		token, rest := text[at[0]:at[1]], text[at[0]:]
		switch {
		case token == `\Q` || inClass && posixClass.MatchString(rest):
			return "", fmt.Errorf("has %.2s, which dialects read differently; list or escape the characters themselves", rest)
		case token == `\k` || len(token) == 2 && token[0] == '\\' && '1' <= token[1] && token[1] <= '9':
			return "", fmt.Errorf("has the backreference %s, which RE2 cannot do; write out the alternatives", token)
		case token[0] == '\\':
			token = respellEscape(token, inClass)
		case inClass:
			inClass, token = token != "]", strings.Replace(token, "[", `\[`, 1)
		case lookaround.MatchString(rest):
			return "", fmt.Errorf("has the lookaround %s…), and only lookahead straight after a leading ^ is supported; remove that part, or use not", lookaround.FindString(rest))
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
