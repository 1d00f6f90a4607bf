// Package varint reads the varints of weir's formats, and reads and writes the
// strings that follow a varint length. Only a number's shortest spelling is
// valid, so that signed bytes have a single encoding.
package varint

import "encoding/binary"

// Cut reads the number that starts b. On failure nothing is left, so of several
// reads in a row only the last needs checking.
func Cut(b []byte) (n uint64, rest []byte, ok bool) {
	n, width := binary.Uvarint(b)
	if width <= 0 || width > 1 && b[width-1] == 0 {
		return 0, nil, false
	}
	return n, b[width:], true
}

// CutString reads a length and that many bytes, which share b. It fails as [Cut] does.
func CutString(b []byte) (s, rest []byte, ok bool) {
	n, b, ok := Cut(b)
	if !ok || n > uint64(len(b)) {
		return nil, nil, false
	}
	return b[:n], b[n:], true
}

// StringAt returns the string at s[i] and its end. It is for bytes that [CutString]
// has accepted: it checks nothing, which keeps it small enough to be inlined.
func StringAt(s string, i int) (string, int) {
	n := int(s[i])
	for shift := 7; s[i] >= 0x80; shift += 7 {
		i++
		n += (int(s[i]) - 1) << shift // the 1 cancels the previous byte's top bit
	}
	return s[i+1:][:n], i + 1 + n
}

// AppendString appends the length of s, and then s.
func AppendString[S string | []byte](dst []byte, s S) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(s))), s...)
}
