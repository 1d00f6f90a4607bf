package event

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/event/layout"
	"github.com/weir-relay/weir/internal/varint"
)

// errShort says that the text ended inside an object, so more might complete it.
var errShort = errors.New("the JSON ends before its object does; the input may be cut short")

// ParseJSON makes an event from one JSON object.
func ParseJSON(text []byte) (Event, error) {
	p := parser{in: layout.AsString(text)}
	p.skipSpace()
	e, err := p.event(make([]byte, 0, len(text)))
	if err != nil {
		return Event{}, err
	}
	p.skipSpace()
	if p.at < len(p.in) {
		return Event{}, p.unexpected("nothing after the object")
	}
	return e, nil
}

// AppendParsed appends the binary form of the JSON object that starts text, and returns how
// much of text that object takes.
//
// It is part of weir's implementation, and may change in any release.
func AppendParsed(dst, text []byte) (_ []byte, n int, _ error) {
	p := parser{in: layout.AsString(text)}
	e, err := p.event(dst)
	return append(dst, e.enc...), p.at, err
}

// A parser turns JSON into the binary form in one pass. Escapes and arrays,
// which attributes seldom hold, are left to a general JSON library.
type parser struct {
	in     string
	at     int // after an error, where the fault is
	out    []byte
	names  nameSet
	leaves int
}

// event parses the object at p.at into buf's spare room, if it fits there.
func (p *parser) event(buf []byte) (Event, error) {
	start := p.at
	if p.peek() != '{' {
		return Event{}, p.unexpected(`a JSON object such as {"mag": 4.5}`)
	}
	p.out = buf[len(buf):]
	p.out = append(p.out, 0) // no payload
	if err := p.object("", 0); err != nil {
		return Event{}, err
	}
	enc := layout.AsString(p.out)
	if err := p.names.check(enc[1:]); err != nil {
		p.at = start
		return Event{}, err
	}
	return Event{enc}, nil
}

// object writes the members of the object at p.at, whose paths start with prefix.
func (p *parser) object(prefix string, depth int) error {
	if depth == maxDepth {
		return errDepth
	}
	p.at++
	p.skipSpace()
	if p.peek() == '}' {
		p.at++
		return p.countLeaf()
	}
	for {
		if depth > 0 || !p.plainMembers() {
			if err := p.member(prefix, depth); err != nil {
				return err
			}
		}
		p.skipSpace()
		switch p.peek() {
		case ',':
			p.at++
			p.skipSpace()
		case '}':
			p.at++
			return nil
		default:
			return p.unexpected(`"," or "}"`)
		}
	}
}

// plainMembers is a shortcut for the usual top-level members: a short name and a
// number or a short string, with no escapes or spaces. It stops after the last of a
// run of them, and reports whether there were any.
func (p *parser) plainMembers() bool {
	in, out, at, start := p.in, p.out, p.at, p.at
	for next := at; next < len(in) && in[next] == '"' && p.leaves < layout.MaxAttributes && len(out) < MaxSize-0x104; next = at + 1 {
		colon := layout.PlainEnd(in, next+1) + 1
		if colon+1 >= len(in) || in[colon-1] != '"' || in[colon] != ':' {
			break
		}
		var end int
		var text string
		name, form := in[next+1:colon-1], layout.String
		if in[colon+1] == '"' {
			end = layout.PlainEnd(in, colon+2) + 1
			if end > len(in) || in[end-1] != '"' {
				break
			}
			text = in[colon+2 : end-1]
		} else {
			end = layout.NumberEnd(in, colon+1)
			if end < 0 {
				break
			}
			text, form = in[colon+1:end], layout.Number
		}
		if len(name)|len(text) >= 0x80 {
			break
		}
		p.names.add(name)
		p.leaves++
		out = append(append(out, byte(form), byte(len(name))), name...)
		out = append(append(out, byte(len(text))), text...)
		at = end
		if at == len(in) || in[at] != ',' {
			break
		}
	}
	p.out, p.at = out, at
	return at > start
}

func (p *parser) member(prefix string, depth int) error {
	if p.peek() != '"' {
		return p.unexpected("a name in double quotes")
	}
	name, err := p.quoted()
	if err != nil {
		return err
	}
	if depth > 0 {
		name = prefix + name
	}
	p.skipSpace()
	if p.peek() != ':' {
		return p.unexpected(`":"`)
	}
	p.at++
	p.skipSpace()
	form, text, err := p.value(depth)
	if err != nil {
		return err
	}
	p.names.add(name)
	p.out = varint.AppendString(varint.AppendString(append(p.out, byte(depth<<3)|byte(form)), name), text)
	switch {
	case len(p.out) > MaxSize:
		return errSize
	case form == layout.Object:
		return p.object(name+".", depth+1)
	default:
		return p.countLeaf()
	}
}

func (p *parser) countLeaf() error {
	p.leaves++
	if p.leaves > layout.MaxAttributes {
		return errCount
	}
	return nil
}

// value consumes the value at p.at, unless it is an object.
func (p *parser) value(depth int) (layout.Form, string, error) {
	switch c := p.peek(); {
	case c == '"':
		text, err := p.quoted()
		return layout.String, text, err
	case c == '-' || isDigit(c):
		if end := layout.NumberEnd(p.in, p.at); end >= 0 {
			text := p.in[p.at:end]
			p.at = end
			return layout.Number, text, nil
		}
		if strings.TrimLeft(p.in[p.at:], "0123456789+-.eE") == "" {
			return 0, "", errShort
		}
	case c == '{':
		return layout.Object, "", nil
	case c == '[':
		text, n, err := compactArray(p.in[p.at:], depth)
		p.at += n
		return layout.Array, text, err
	}
	for f := layout.Null; f <= layout.True; f++ {
		if strings.HasPrefix(p.in[p.at:], layout.Literals[f]) {
			p.at += len(layout.Literals[f])
			return f, "", nil
		}
		if strings.HasPrefix(layout.Literals[f], p.in[p.at:]) {
			return 0, "", errShort
		}
	}
	return 0, "", p.unexpected("a JSON value")
}

// quoted consumes the string at p.at and returns its text.
func (p *parser) quoted() (string, error) {
	start := p.at
	end := layout.PlainEnd(p.in, start+1)
	if end < len(p.in) && p.in[end] == '"' {
		p.at = end + 1
		return p.in[start+1 : end], nil
	}
	for ; end < len(p.in) && p.in[end] != '"'; end++ {
		switch p.in[end] {
		case '\\':
			end++
		case '\n', '\r':
			return "", errors.New(`a string is still open at the end of the line; close it, or write a line break as \n`)
		}
	}
	if end >= len(p.in) {
		return "", errShort
	}
	literal := p.in[start : end+1]
	if !utf8.ValidString(literal) {
		return "", errors.New("a string is not valid UTF-8; save the file as UTF-8, or convert it with iconv")
	}
	text, err := jsontext.AppendUnquote(nil, literal)
	if err != nil {
		return "", libraryError(err)
	}
	p.at = end + 1
	return layout.AsString(text), nil
}

func libraryError(err error) error {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		err = syntax.Err
	}
	return fmt.Errorf("invalid JSON: %w", err)
}

// peek returns the next byte, or 0 at the end.
func (p *parser) peek() byte {
	if p.at < len(p.in) {
		return p.in[p.at]
	}
	return 0
}

func (p *parser) skipSpace() {
	for p.at < len(p.in) && isSpace(p.in[p.at]) {
		p.at++
	}
}

func isSpace(c byte) bool { return c <= ' ' && (c == ' ' || c == '\n' || c == '\r' || c == '\t') }

func (p *parser) unexpected(want string) error {
	if p.at >= len(p.in) {
		return errShort
	}
	found := p.in[p.at:]
	if end := strings.IndexAny(found, "\r\n"); end >= 0 {
		found = found[:end]
	}
	return fmt.Errorf("invalid JSON: expected %s, found %.24q", want, found)
}
