package filter

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/width"

	"github.com/weir-relay/weir/internal/textfile"
)

// A SyntaxError says where and why [Parse] refused a filter. A filter that is
// beyond a limit gets one too.
type SyntaxError struct {
	Line, Column int    // from 1; the column counts characters
	Cause        string // what is wrong
	Fix          string // what to do about it

	at            int    // in bytes
	before, after string // the source line on either side of the fault
}

// Error returns one line, which gives the line number only if it is not 1.
func (e *SyntaxError) Error() string {
	message := fmt.Sprintf("column %d: %s; %s", e.Column, e.Cause, e.Fix)
	if e.Line > 1 {
		return fmt.Sprintf("line %d, %s", e.Line, message)
	}
	return message
}

// Caret returns two lines that are safe to print: the source around the fault,
// and a caret under it. There is no final newline.
func (e *SyntaxError) Caret() string {
	return e.before + e.after + "\n" + strings.Repeat(" ", displayWidth(e.before)) + "^"
}

// Within returns e as a fault in a longer text, in which the filter starts at the given byte.
func (e *SyntaxError) Within(text string, start int) *SyntaxError {
	return newSyntaxError(text, start+e.at, e.Cause, e.Fix)
}

func newSyntaxError(text string, at int, cause, fix string) *SyntaxError {
	before := text[strings.LastIndexByte(text[:at], '\n')+1 : at]
	after, _, _ := strings.Cut(text[at:], "\n")
	e := &SyntaxError{
		Line:   1 + strings.Count(text[:at], "\n"),
		Column: 1 + utf8.RuneCountInString(before),
		Cause:  printable(cause),
		Fix:    printable(fix),
		at:     at,
		after:  printable(shorten(strings.TrimSuffix(after, "\r"))),
	}
	if runes := []rune(before); len(runes) > excerpt {
		before = "..." + string(runes[len(runes)-excerpt:])
	}
	e.before = printable(before)
	return e
}

// excerpt is the most characters of source that an error repeats in one place.
const excerpt = 36

func shorten(s string) string {
	if short := fmt.Sprintf("%.*s", excerpt, s); len(short) < len(s) {
		return short + "..."
	}
	return s
}

// printable keeps tabs and the like as spaces, which are common in a filter.
func printable(s string) string {
	return textfile.Printable(strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) {
			return ' '
		}
		return r
	}, s))
}

// displayWidth returns how wide s is on a terminal.
func displayWidth(s string) int {
	n := 0
	for _, r := range s {
		if k := width.LookupRune(r).Kind(); k == width.EastAsianWide || k == width.EastAsianFullwidth {
			n += 2
		} else if !unicode.Is(unicode.Mn, r) {
			n++
		}
	}
	return n
}
