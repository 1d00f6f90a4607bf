package event

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

var errEncoding = errors.New("the event is not in weir's binary form; encode it as docs/wire-format.md says")

// Decode checks that enc is the one valid encoding of an event. The Event shares
// enc, which must not change while the Event or a string from it is in use.
func Decode(enc []byte) (Event, error) {
	if len(enc) > MaxSize {
		return Event{}, errSize
	}
	s := asString(enc)
	_, start := checkedStringAt(s, 0)
	if start < 0 {
		return Event{}, errEncoding
	}
	if err := checkMembers(s[start:]); err != nil {
		return Event{}, err
	}
	return Event{s}, nil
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
		f := Field{tag: s[i]}
		if f.Name, i = checkedStringAt(s, i+1); i < 0 {
			return errEncoding
		}
		if f.text, i = checkedStringAt(s, i); i < 0 || f.depth() > open {
			return errEncoding
		}
		if !validText(f) {
			return textFault(f)
		}
		if !ascii && (!utf8.ValidString(f.Name) || !utf8.ValidString(f.text)) {
			return fmt.Errorf("%.80q is not valid UTF-8; put binary data in the payload", f.Name)
		}
		if d := f.depth(); d > 0 {
			key, ok := strings.CutPrefix(f.Name, previous[:ends[d-1]])
			if !ok || !strings.HasPrefix(key, ".") {
				return errEncoding
			}
		}
		// An object's first member takes over the count of the object itself.
		if !opened || f.depth() < open {
			leaves++
		}
		open, previous, opened = f.depth(), f.Name, f.form() == formObject
		if opened {
			if open+1 == maxDepth {
				return errDepth
			}
			ends[open] = int32(len(f.Name))
			open++
		}
		if leaves > maxAttributes {
			return errCount
		}
		names.add(f.Name)
	}
	return names.check(s)
}

func validText(f Field) bool {
	switch f.form() {
	case formString:
		return true
	case formNumber:
		return numberEnd(f.text, 0) == len(f.text)
	case formArray:
		compact, n, err := compactArray(f.text, f.depth())
		return err == nil && n == len(f.text) && compact == f.text
	case formNull, formFalse, formTrue, formObject:
		return f.text == ""
	default:
		return false
	}
}

// textFault tells an array that is only too deep from text that is misspelt.
func textFault(f Field) error {
	if _, _, err := compactArray(f.text, f.depth()); f.form() == formArray && errors.Is(err, errDepth) {
		return errDepth
	}
	return errEncoding
}

// checkedStringAt is stringAt for untrusted bytes. A negative end means failure.
func checkedStringAt(s string, i int) (_ string, end int) {
	if i >= len(s) {
		return "", -1
	}
	n, width := uint64(s[i]), 1
	if n >= 0x80 {
		// A final zero byte would be a second spelling of a shorter length.
		if n, width = binary.Uvarint(asBytes(s[i:])); width <= 0 || s[i+width-1] == 0 {
			return "", -1
		}
	}
	if i += width; n > uint64(len(s)-i) {
		return "", -1
	}
	return s[i : i+int(n)], i + int(n)
}

func isASCII(s string) bool {
	var all uint64
	b := asBytes(s)
	for ; len(b) >= 8; b = b[8:] {
		all |= binary.LittleEndian.Uint64(b)
	}
	for _, c := range b {
		all |= uint64(c)
	}
	return all&0x8080808080808080 == 0
}
