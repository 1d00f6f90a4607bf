package event

import (
	"cmp"
	"strings"
)

// A skipper finds the end of a faulty event, or of text that is no event.
//
// If the event's brackets close, all within them is part of it. If they do not, it was cut
// short, and ends before the first object that its layout or its grammar could not have held.
type skipper struct {
	*Reader
	i      int    // how far past the Reader's position it has looked
	cut    int    // where the event ends if its brackets do not close, or 0
	depth  int    // of brackets
	arrays uint64 // a bit for each open bracket, the innermost lowest: is it "["?
	last   byte   // the latest that is not space
	begun  bool   // there has been one
	lines  int    // line breaks so far
	pretty bool   // the first line has only "{"
	flat   bool   // the event's own lines are not indented, so a line's start says little
	stray  bool   // a quote had no partner, so text may have been taken for brackets
	swept  int    // the depth of the object at cut, if that could also be a value
}

func (r *Reader) skipBroken() {
	r.broken = false
	s := skipper{Reader: r}
	r.advance(s.end())
	r.lost = r.place != outside
}

func (s *skipper) end() int {
	indent := -1 // while on a line that has had more than space
	switch first := s.peek(0); first {
	case ',':
		return 1
	case '#', '/':
		s.passLine('\n')
		s.last, s.begun = first, true
	}
	for s.need(s.i + 1) {
		c := s.buf[s.at+s.i]
		switch {
		case s.cut > 0 && (s.i > maxText || s.depth == 0 || s.depth > 2*maxDepth):
			return s.cut
		case c == '\n':
			s.pretty = s.pretty || s.lines == 0 && s.depth == 1 && s.last == '{'
			s.lines, indent = s.lines+1, 0
		case isSpace(c):
			if indent >= 0 {
				indent++
			}
		default:
			if s.cut == 0 {
				s.column = indent
			}
			if s.depth == 0 && s.begun && s.follows(c, indent) {
				return s.i
			}
			if s.depth > 0 {
				if over := s.weigh(c, indent); over {
					return cmp.Or(s.cut, s.i)
				}
			}
			indent = -1
			s.take(c)
			continue
		}
		s.step()
	}
	if s.swept > 0 && s.place != outside && s.last != ']' {
		return s.i // it is the whole array that was cut short
	}
	return cmp.Or(s.cut, s.i)
}

// follows reports whether c, outside all brackets, starts something new.
func (s *skipper) follows(c byte, indent int) bool {
	inArray := s.place != outside
	switch {
	case c == '}' || c == ',':
		return false
	case c == ']':
		return inArray && !s.stray
	case indent >= 0 && indent <= s.margin:
		return c != '"' || !s.flat
	case s.last == ':' || s.last == ',' && !inArray:
		return false
	case c == '{':
		return s.opensObject()
	default:
		return c != '"' && indent >= 0 || s.last == ',' && !s.stray
	}
}

// weigh notes whether the event may have been cut before c, and reports whether it is plainly over.
func (s *skipper) weigh(c byte, indent int) (over bool) {
	atMargin := indent >= 0 && indent <= s.margin
	isValue := s.last == ':' || s.last == '[' || s.last == ',' && s.arrays&1 == 1
	if s.swept == s.depth && c == ',' && s.place == outside && !s.stray {
		s.cut, s.swept, s.flat = 0, 0, true // no comma follows an event
	}
	if atMargin && s.cut == 0 {
		member := c == '"' || s.pretty && s.lines == 1 && c != '{' && c != ','
		element := c == '{' && isValue && indent < s.margin && s.place != outside
		s.flat = s.flat || member || element
	}
	switch {
	case c == '{' && atMargin && !isValue && !s.flat:
		return true
	case s.cut > 0:
	case c == '{' && !isValue && s.opensObject():
		s.cut = s.i
	case atMargin && !s.flat && c != '}' && c != ']' && c != ',':
		s.cut, s.swept = s.i, s.depth
	}
	return false
}

func (s *skipper) opensObject() bool {
	n := 1
	for s.stray && n < 256 && isSpace(s.peek(n)) {
		n++
	}
	return !s.stray || s.peek(n) == '"'
}

// take moves past the token that starts with c.
func (s *skipper) take(c byte) {
	s.last, s.begun = c, true
	switch {
	case c == '{':
		s.depth, s.arrays = s.depth+1, s.arrays<<1
	case c == '[':
		s.depth, s.arrays = s.depth+1, s.arrays<<1|1
	case c == '}' && s.depth > 0, c == ']' && s.arrays&1 == 1:
		s.depth, s.arrays = s.depth-1, s.arrays>>1
		if s.depth == 0 && (c == '}' || !s.stray) {
			s.cut, s.swept = 0, 0
		}
	case c == '\\' && s.peek(1) == '"':
		s.step()
	case c == '"' && s.opensString():
		s.step()
		s.passLine('"')
		if s.peek(0) != '"' {
			return
		}
	case c == '"':
		s.stray = true
	}
	s.step()
}

// opensString reports whether the quote here has a partner on its line, at which a string can end.
func (s *skipper) opensString() bool {
	n := 1
	for c := s.peek(n); c != '"'; c = s.peek(n) {
		if c == '\n' || n > maxText {
			return n > maxText
		}
		if c == '\\' && s.peek(n+1) != '\n' {
			n++
		}
		n++
	}
	end := n
	for n++; s.peek(n) == ' ' && n < end+256; {
		n++
	}
	return strings.IndexByte(",:}]\r\n\t", s.peek(n)) >= 0 || n > end+1 && strings.IndexByte(`"{[`, s.peek(n)) >= 0
}

// passLine moves to the end of the line, or to an end byte that no backslash precedes.
func (s *skipper) passLine(end byte) {
	for c := s.peek(0); c != '\n' && c != end; c = s.peek(0) {
		if c == '\\' && s.peek(1) != '\n' {
			s.step()
		}
		s.step()
	}
}

// peek returns the byte that is n ahead. The input's end counts as a line's.
func (s *skipper) peek(n int) byte {
	if s.at+s.i+n >= len(s.buf) && !s.need(s.i+n+1) {
		return '\n'
	}
	return s.buf[s.at+s.i+n]
}

// step moves on a byte, and lets go of what will not be read again.
func (s *skipper) step() {
	s.i++
	if s.i > 2*maxText || s.i > readSize && s.cut == 0 {
		s.advance(s.i)
		s.i, s.cut, s.swept = 0, 0, 0
	}
}
