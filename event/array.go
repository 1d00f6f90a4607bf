package event

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/event/layout"
)

// An arrayCoder is pooled, since setting one up costs more than most arrays do.
type arrayCoder struct {
	in  strings.Reader
	out bytes.Buffer
	dec jsontext.Decoder
	enc jsontext.Encoder
}

var arrayCoders = sync.Pool{New: func() any { return new(arrayCoder) }}

// compactArray returns the one spelling of the array that starts s, and how much
// of s it read. The array is a member at the given depth.
func compactArray(s string, depth int) (compact string, read int, err error) {
	if !strings.HasPrefix(s, "[") {
		return "", 0, errEncoding
	}
	if end := flatArrayEnd(s); end > 0 && depth+1 < maxDepth {
		return s[:end], end, nil
	}
	c := arrayCoders.Get().(*arrayCoder)
	defer arrayCoders.Put(c)
	defer c.in.Reset("")
	c.in.Reset(s)
	c.out.Reset()
	dec, enc := &c.dec, &c.enc
	dec.Reset(&c.in)
	enc.Reset(&c.out)
	for {
		token, err := dec.ReadToken()
		if err == nil {
			err = enc.WriteToken(token)
		}
		read = int(dec.InputOffset())
		switch {
		case errors.Is(err, io.ErrUnexpectedEOF):
			return "", read, errShort
		case err != nil:
			return "", read, libraryError(err)
		case depth+dec.StackDepth() >= maxDepth:
			return "", read, errDepth
		case enc.OutputOffset() > MaxSize:
			return "", read, errSize
		case dec.StackDepth() == 0:
			if text := bytes.TrimSuffix(c.out.Bytes(), []byte("\n")); string(text) != s[:read] {
				return string(text), read, nil
			}
			return s[:read], read, nil
		}
	}
}

// flatArrayEnd spares the library the commonest arrays: numbers and plain strings
// with no space between them. For any other array it returns 0.
func flatArrayEnd(s string) int {
	if strings.HasPrefix(s, "[]") {
		return 2
	}
	for i := 1; i < len(s); i++ {
		if s[i] != '"' {
			i = layout.NumberEnd(s, i)
		} else if quote := layout.PlainEnd(s, i+1); quote < len(s) && s[quote] == '"' {
			i = quote + 1
		} else {
			return 0
		}
		switch {
		case i < 0 || i == len(s):
			return 0
		case s[i] == ']':
			return i + 1
		case s[i] != ',':
			return 0
		}
	}
	return 0
}
