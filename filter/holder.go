package filter

import "strings"

// holderWord stands, in a grant, for whoever holds the grant.
const holderWord = "$holder"

// ParseGrant is [Parse] for the filter of a grant, in which $holder may follow = or <>.
// Such a filter has its meaning only after [Filter.ForHolder].
//
// It is part of weir's implementation, and may change in any release.
func ParseGrant(text string) (*Filter, error) { return parseText(text, true) }

// NamesHolder reports whether f has $holder.
func (f *Filter) NamesHolder() bool { return withHolder(f.String(), "") != f.String() }

// ForHolder returns f with a list of the holder's names in the place of $holder, also in its text.
//
// It is part of weir's implementation, and may change in any release.
func (f *Filter) ForHolder(names ...string) *Filter {
	if !f.NamesHolder() {
		return f
	}
	var literals []string
	for _, name := range names {
		literals = append(literals, "'"+strings.ReplaceAll(name, "'", "''")+"'")
	}
	held, err := Parse(withHolder(f.text, strings.Join(literals, ", ")))
	if err != nil { // it has grown too large, and a grant that cannot be read gives nothing
		return withForm("FALSE", nil)
	}
	return held
}

// withHolder turns each comparison with $holder into one with a list.
func withHolder(text, list string) string {
	if !strings.Contains(text, holderWord) {
		return text
	}
	var out strings.Builder
	copied, l := 0, lexer{text: text}
	for l.next(); l.tok.kind != tokenEnd; {
		if op := l.next(); l.tok.raw == holderWord {
			in := " NOT IN ("
			if op.is("=") {
				in = " IN ("
			}
			out.WriteString(strings.TrimRight(text[copied:op.at], " ") + in + list + ")")
			copied = l.tok.at + len(holderWord)
		}
	}
	return out.String() + text[copied:]
}

// holder reads $holder as a string that is nobody's name.
func (p *parser) holder() string {
	before := strings.TrimSpace(p.text[:p.tok.at])
	operator := before[len(strings.TrimRight(before, "=<>!")):]
	switch {
	case !p.inGrant:
		p.fail(p.tok.at, "only a grant has a $holder", "write the name, in single quotes")
	case operator != "=" && operator != "<>" && operator != "!=":
		p.fail(p.tok.at, `$holder can only follow "=" or "<>"`, "write a condition such as $topic[1] = $holder")
	}
	p.next()
	return "\x00"
}
