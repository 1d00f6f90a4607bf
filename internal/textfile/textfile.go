// Package textfile reads text in the forms in which people save it.
package textfile

import (
	"bufio"
	"compress/flate"
	"compress/gzip"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrDamaged is wrapped by the errors of gzip data.
var ErrDamaged = errors.New("the gzip data is damaged or cut short")

// Decode returns the text in r as UTF-8, going by its byte order mark. After the
// first three bytes, text is handed on as it arrives, so r can be a pipe or a terminal.
func Decode(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// Unpack is [Decode] for text that may also be gzipped.
func Unpack(r io.Reader) io.Reader { return Decode(Gunzip(r)) }

// Gunzip returns the contents of r, decompressed if they are gzipped.
func Gunzip(r io.Reader) io.Reader { return &gunzipper{src: bufio.NewReaderSize(r, 64<<10)} }

// A gunzipper looks for the gzip header at its first Read, since looking may block.
type gunzipper struct {
	src      *bufio.Reader
	contents io.Reader
	zipped   bool
	err      error
}

func (g *gunzipper) Read(p []byte) (int, error) {
	if g.contents == nil && g.err == nil {
		g.contents, g.err = g.open()
	}
	if g.err != nil {
		return 0, g.err
	}
	n, err := g.contents.Read(p)
	return n, g.explain(err)
}

func (g *gunzipper) explain(err error) error {
	_, corrupt := errors.AsType[flate.CorruptInputError](err)
	if g.zipped && (corrupt || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, gzip.ErrHeader) || errors.Is(err, gzip.ErrChecksum)) {
		return fmt.Errorf("%w (%w); get the file again", ErrDamaged, err)
	}
	return err
}

func (g *gunzipper) open() (io.Reader, error) {
	if first, err := g.src.Peek(1); err != nil || first[0] != 0x1f {
		return g.src, err
	}
	g.zipped = true
	unzipped, err := gzip.NewReader(g.src)
	return unzipped, g.explain(err)
}
