package text

import (
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/mtibben/confusables"
	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// appendFolded appends s as a reader would take it: in one case, without accents or invisible
// characters, with plain digits and dashes, and with Latin letters in place of those that only look like them.
func appendFolded(dst []byte, s string) []byte {
	start := len(dst)
	for i := range len(s) {
		switch c := s[i]; {
		case c >= utf8.RuneSelf:
			return appendFoldedUnicode(dst[:start], s)
		case 'A' <= c && c <= 'Z':
			dst = append(dst, c-'A'+'a')
		case ' ' <= c && c <= '~':
			dst = append(dst, c)
		case unicode.IsSpace(rune(c)):
			dst = append(dst, ' ')
		}
	}
	return dst
}

var caseFolder = cases.Fold()

func appendFoldedUnicode(dst []byte, s string) []byte {
	latin := latinLookalikes()
	for _, r := range caseFolder.String(norm.NFKD.String(s)) {
		switch {
		case unicode.IsSpace(r):
			dst = append(dst, ' ')
		case int(r) < len(latin) && latin[r] != 0:
			dst = append(dst, latin[r])
		case r == '。': // browsers take it for the dot in a name
			dst = append(dst, '.')
		case unicode.Is(unicode.Dash, r):
			dst = append(dst, '-')
		case unicode.IsDigit(r):
			dst = append(dst, plainDigit(r))
		case !unicode.In(r, unicode.Lm, unicode.Mn, unicode.Me, unicode.Cf, unicode.Cc, unicode.Other_Default_Ignorable_Code_Point):
			dst = utf8.AppendRune(dst, r)
		}
	}
	return dst
}

// plainDigit relies on Unicode having each script's ten digits in a row, from zero.
func plainDigit(r rune) byte {
	zero := r
	for unicode.IsDigit(zero - 1) {
		zero--
	}
	return '0' + byte(r-zero)%10
}

// latinLookalikes has the Latin letter that each letter with a case passes for, or 0.
// Both cases of a letter give the same one, so that its own language still folds.
var latinLookalikes = sync.OnceValue(func() []byte {
	table := make([]byte, 1<<16)
	for r := rune(utf8.RuneSelf); int(r) < len(table); r++ {
		if !unicode.IsUpper(r) && !unicode.IsLower(r) {
			continue
		}
		for _, form := range []rune{unicode.ToUpper(r), r} {
			like := strings.ToLower(confusables.Skeleton(string(form)))
			if len(like) == 1 && isLatin(like[0]) {
				table[r] = like[0]
			}
		}
	}
	return table
})

func isLatin(c byte) bool { return 'a' <= c && c <= 'z' }
func isDigit(c byte) bool { return '0' <= c && c <= '9' }
