package varint

import (
	"bytes"
	"strings"
	"testing"
)

func TestOnlyTheShortestSpellingIsRead(t *testing.T) {
	if n, rest, ok := Cut([]byte{0xac, 0x02, 7}); n != 300 || len(rest) != 1 || !ok {
		t.Errorf("300 reads as %d, %v, %v", n, rest, ok)
	}
	for _, b := range []string{"", "\x80", "\x80\x00x", "\xac\x82\x00x", strings.Repeat("\xff", 10) + "\x01"} {
		if n, rest, ok := Cut([]byte(b)); ok || rest != nil {
			t.Errorf("%q reads as %d, and leaves %q", b, n, rest)
		}
	}
}

func FuzzStringsHaveOneEncoding(f *testing.F) {
	for _, size := range []int{0, 1, 127, 128, 16384} {
		f.Add(append(AppendString(nil, make([]byte, size)), 1))
	}
	f.Add([]byte("\x02x"))
	f.Add([]byte("\x81\x00x"))
	f.Fuzz(func(t *testing.T, b []byte) {
		s, rest, ok := CutString(b)
		if !ok {
			return
		}
		if again := append(AppendString(nil, s), rest...); !bytes.Equal(again, b) {
			t.Errorf("%x is written as %x", b, again)
		}
		if unchecked, end := StringAt(string(b), 0); unchecked != string(s) || end != len(b)-len(rest) {
			t.Errorf("StringAt reads %x as %x, up to %d", b, unchecked, end)
		}
	})
}
