// Package textfile reads text in the forms in which people save it.
package textfile

import (
	"bufio"
	"compress/gzip"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns the text in r as UTF-8, going by its byte order mark. Text with no mark
// is handed on as it arrives, so r can be a pipe or a terminal.
func Decode(r io.Reader) io.Reader {
	return &reader{src: r, choose: func(in io.Reader, first byte) (io.Reader, error) {
		if first < 0xef { // no mark starts lower, and the decoder waits for three bytes
			return in, nil
		}
		return transform.NewReader(in, unicode.BOMOverride(transform.Nop)), nil
	}}
}

// Unpack is [Decode] for text that may also be gzipped.
func Unpack(r io.Reader) io.Reader {
	return Decode(&reader{src: r, choose: func(in io.Reader, first byte) (io.Reader, error) {
		if first != 0x1f {
			return in, nil
		}
		unzipped, err := gzip.NewReader(in)
		if err != nil {
			return nil, fmt.Errorf("the gzip data is damaged: %w", err)
		}
		return unzipped, nil
	}})
}

// A reader lets the first byte of src choose how to read it.
type reader struct {
	src    io.Reader
	choose func(in io.Reader, first byte) (io.Reader, error) // nil once it has
	err    error
}

func (r *reader) Read(p []byte) (int, error) {
	if r.choose != nil {
		in := bufio.NewReader(r.src)
		var first []byte
		if first, r.err = in.Peek(1); r.err == nil {
			r.src, r.err = r.choose(in, first[0])
		}
		r.choose = nil
	}
	if r.err != nil {
		return 0, r.err
	}
	return r.src.Read(p)
}
