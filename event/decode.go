package event

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/weir-relay/weir/event/layout"
	"github.com/weir-relay/weir/internal/varint"
)

var errEncoding = errors.New("the event is not in weir's binary form; encode it as docs/reference/protocol.md says")

// Decode checks that enc is the one valid encoding of an event. The Event shares
// enc, which must not change while the Event or a string from it is in use.
func Decode(enc []byte) (Event, error) {
	if len(enc) > MaxSize {
		return Event{}, errSize
	}
	_, members, ok := varint.CutString(enc)
	if !ok {
		return Event{}, errEncoding
	}
	if err := checkMembers(layout.AsString(members)); err != nil {
		return Event{}, err
	}
	return Event{layout.AsString(enc)}, nil
}

func checkMembers(s string) error {
	var (
		names    nameSet
		previous string          // the last path, which starts with that of every open object
		ends     [maxDepth]int32 // the length of each open object's path
		open     int
		opened   bool // the last member was an object
		leaves   int
	)
	ascii := isASCII(s)
	for i := 0; i < len(s); {
		var name, text string
		tag := layout.Tag(s[i])
		// Nearly every member has lengths of one byte.
		if rest := s[i+1:]; len(rest) > 1 && rest[0] < 0x80 && int(rest[0])+1 < len(rest) {
			name, i = rest[1:1+rest[0]], i+2+int(rest[0])
		} else if name, i = checkedStringAt(s, i+1); i < 0 {
			return errEncoding
		}
		if rest := s[i:]; len(rest) > 0 && rest[0] < 0x80 && int(rest[0]) < len(rest) {
			text, i = rest[1:1+rest[0]], i+1+int(rest[0])
		} else if text, i = checkedStringAt(s, i); i < 0 {
			return errEncoding
		}
		form, depth := tag.Form(), tag.Depth()
		if form != layout.String && (form != layout.Number || layout.NumberEnd(text, 0) != len(text)) {
			if err := checkText(tag, text); err != nil {
				return err
			}
		}
		if !ascii && (!utf8.ValidString(name) || !utf8.ValidString(text)) {
			return fmt.Errorf("%.80q is not valid UTF-8; put binary data in the payload", name)
		}
		if depth > 0 && (depth > open || !isMemberOf(name, previous[:ends[depth-1]])) {
			return errEncoding
		}
		// An object's first member takes over the count of the object itself.
		if !opened || depth < open {
			leaves++
		}
		open, previous, opened = depth, name, form == layout.Object
		if opened {
			if open+1 == maxDepth {
				return errDepth
			}
			ends[open] = int32(len(name))
			open++
		}
		if leaves > layout.MaxAttributes {
			return errCount
		}
		names.add(name)
	}
	return names.check(s)
}

func isMemberOf(path, object string) bool {
	key, ok := strings.CutPrefix(path, object)
	return ok && strings.HasPrefix(key, ".")
}

// checkText judges a member that is neither a string nor a valid number.
func checkText(t layout.Tag, text string) error {
	switch t.Form() {
	case layout.Null, layout.False, layout.True, layout.Object:
		if text == "" {
			return nil
		}
	case layout.Array:
		compact, n, err := compactArray(text, t.Depth())
		if errors.Is(err, errDepth) || err == nil && n == len(text) && compact == text {
			return err
		}
	}
	return errEncoding
}

// checkedStringAt is [varint.StringAt] for untrusted bytes. A negative end means failure.
func checkedStringAt(s string, i int) (_ string, end int) {
	text, rest, ok := varint.CutString(layout.AsBytes(s[i:]))
	if !ok {
		return "", -1
	}
	return layout.AsString(text), len(s) - len(rest)
}

func isASCII(s string) bool {
	var all uint64
	b := layout.AsBytes(s)
	for ; len(b) >= 8; b = b[8:] {
		all |= binary.LittleEndian.Uint64(b)
	}
	for _, c := range b {
		all |= uint64(c)
	}
	return all&0x8080808080808080 == 0
}
