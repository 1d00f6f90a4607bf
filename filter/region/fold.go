package region

import (
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/weir-relay/weir/event/layout"
)

// appendFolded appends s with each letter in one of its cases, the same for all that
// [strings.EqualFold] takes as equal. A pattern's wildcards stay as they are.
func appendFolded(dst []byte, s string) []byte {
	for i := 0; i < len(s); i++ {
		switch c := s[i]; {
		case 'a' <= c && c <= 'z':
			dst = append(dst, c-'a'+'A')
		case c < utf8.RuneSelf || c >= anyOne[0]:
			dst = append(dst, c)
		default:
			r, size := utf8.DecodeRuneInString(s[i:])
			least := r
			for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
				least = min(least, other)
			}
			dst, i = utf8.AppendRune(dst, least), i+size-1
		}
	}
	return dst
}

func fold(s string) string { return layout.AsString(appendFolded(make([]byte, 0, len(s)), s)) }

var foldBuffers = sync.Pool{New: func() any { return new([]byte) }}

// matchFolded reports whether s fits p once it is folded.
func (p Pattern) matchFolded(s string) bool {
	buf := foldBuffers.Get().(*[]byte)
	defer foldBuffers.Put(buf)
	*buf = appendFolded((*buf)[:0], s)
	return p.match(layout.AsString(*buf))
}
