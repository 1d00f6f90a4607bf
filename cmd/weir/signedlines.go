package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/internal/textfile"
)

const (
	maxSigned = 16 << 20 // bytes of a match, with the space before it
	maxObject = 4 << 20  // checking one can take twenty times as much
)

var (
	errSignedTooLong = errors.New("it is longer than 4 MiB for an object, or 16 MiB for a match")
	errNoObject      = errors.New("not a JSON object")
)

// uncheckedNames leaves repeated names to whoever checks an object, since finding them takes memory.
var uncheckedNames = jsontext.AllowDuplicateNames(true)

// A signedObject is an object in what `weir sub --signed` printed. Its text lasts until the next is read.
type signedObject struct {
	line int // on which it starts, or the match that it is in
	text jsontext.Value
}

// signedObjects reads objects however they have been saved or respaced. After a badInput error,
// which is about one line, it goes on from the next. Any other error ends it.
func signedObjects(in io.Reader) iter.Seq2[signedObject, error] {
	return func(yield func(signedObject, error) bool) {
		lines := &lineReader{rest: bufio.NewReader(textfile.Decode(in))}
		dec := jsontext.NewDecoder(lines, uncheckedNames)
		for dec.PeekKind() != 0 || len(bytes.TrimSpace(dec.UnreadBuffer())) > 0 {
			line := lines.at(unread(dec))
			value, err := dec.ReadValue()
			lines.taken = 0
			if err == nil {
				err = checkObjects(value)
			}
			if err == nil {
				for text := range elements(value) {
					if !yield(signedObject{line, text}, nil) {
						return
					}
				}
				continue
			}
			err = unreadable(line, err)
			if _, bad := errors.AsType[badInput](err); !yield(signedObject{line: line}, err) || !bad {
				return
			}
			lines.resumeAfter(line, dec.UnreadBuffer())
			dec.Reset(lines, uncheckedNames)
		}
		if _, err := dec.ReadValue(); !errors.Is(err, io.EOF) {
			yield(signedObject{}, unreadable(lines.at(nil), err))
		}
	}
}

func unread(dec *jsontext.Decoder) []byte { return bytes.TrimLeft(dec.UnreadBuffer(), " \t\r\n") }

// A lineReader counts the line breaks that a decoder has read, and takes back what it has not used.
type lineReader struct {
	returned []byte // is read first
	rest     *bufio.Reader
	breaks   int
	taken    int // bytes since the last value
}

func (r *lineReader) Read(b []byte) (n int, err error) {
	if r.taken > maxSigned {
		return 0, errSignedTooLong
	}
	b = b[:min(len(b), bufferSize)] // what is read ahead counts towards the bound
	if n = copy(b, r.returned); n > 0 {
		r.returned = r.returned[n:]
	} else {
		n, err = r.rest.Read(b)
	}
	r.taken += n
	r.breaks += bytes.Count(b[:n], []byte{'\n'})
	return n, err
}

// at returns the line on which the decoder's unread text starts.
func (r *lineReader) at(unread []byte) int { return 1 + r.breaks - bytes.Count(unread, []byte{'\n'}) }

// resumeAfter has a new decoder go on from the old one's unread text, less what is left of a line.
func (r *lineReader) resumeAfter(line int, unread []byte) {
	r.breaks = r.at(unread) - 1
	r.returned = slices.Concat(unread, r.returned)
	for one := make([]byte, 1); r.breaks < line; r.taken = 0 {
		if _, err := r.Read(one); err != nil {
			return
		}
	}
}

// elements yields those of a valid array, such as a pattern's match, or else the value itself.
func elements(value jsontext.Value) iter.Seq[jsontext.Value] {
	return func(yield func(jsontext.Value) bool) {
		if value.Kind() != '[' {
			yield(value)
			return
		}
		dec := jsontext.NewDecoder(bytes.NewBuffer(value), uncheckedNames)
		_, _ = dec.ReadToken()
		for text, err := dec.ReadValue(); err == nil && yield(text); {
			text, err = dec.ReadValue()
		}
	}
}

func checkObjects(value jsontext.Value) error {
	err := errNoObject
	for text := range elements(value) {
		switch {
		case text.Kind() != '{':
			return errNoObject
		case len(text) > maxObject:
			return errSignedTooLong
		}
		err = nil
	}
	return err
}

// unreadable explains why no object could be read on a line.
func unreadable(line int, err error) error {
	cause := errNoObject.Error()
	if errors.Is(err, errSignedTooLong) {
		cause = errSignedTooLong.Error()
	} else if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		cause = fmt.Sprintf("invalid JSON: %v", syntax.Err)
	} else if !errors.Is(err, errNoObject) {
		return err
	}
	return badInputf("line %d: %s; give the lines as `weir sub --signed` printed them", line, cause)
}
