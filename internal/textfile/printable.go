package textfile

import (
	"strings"
	"unicode"
)

// Printable keeps text that others chose from steering a terminal or forging a line.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}
