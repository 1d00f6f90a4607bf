package main

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func TestSignedObjectsGoOnAfterAFaultyLine(t *testing.T) {
	t.Parallel()
	for input, want := range map[string]string{
		"":                                    "",
		"{}\n\n[{},{}]\r\n{\n}":               "1 3 3 4",
		"junk {}\n{}":                         "1! 2",
		"{}\n\n\n  junk\n\n{}\n":              "1 4! 6",
		"{\"a\":\n{}\n{}\n":                   "1! 2 3",
		"{\"a\":\"cut\n{}\n{\"a\":[\n{}":      "1! 2 3! 4",
		"7\n[1]\n[\n1\n]\n{}":                 "1! 2! 3! 6",
		"[]\n{}":                              "1! 2",
		"{} }\n{}\n{":                         "1 1! 2 3!",
		strings.Repeat("x", 100_000) + "\n{}": "1! 2",
	} {
		for _, in := range []io.Reader{strings.NewReader(input), iotest.OneByteReader(strings.NewReader(input))} {
			var got []string
			for object, err := range signedObjects(in) {
				if got = append(got, fmt.Sprint(object.line)); err != nil {
					got[len(got)-1] += "!"
				}
			}
			if got := strings.Join(got, " "); got != want {
				t.Errorf("%.40q gave the lines %q, want %q", input, got, want)
			}
		}
	}
}

func TestSignedObjectsAreBounded(t *testing.T) {
	t.Parallel()
	if err := checkObjects([]byte("[{},{" + strings.Repeat(" ", maxObject) + "}]")); !errors.Is(err, errSignedTooLong) {
		t.Error(err)
	}
	for _, start := range []string{`{"a":"`, ""} {
		in := strings.NewReader("{}\n" + start + strings.Repeat(" ", maxSigned+1<<20))
		var last error
		for _, last = range signedObjects(in) {
			if last != nil {
				break
			}
		}
		if last == nil || !strings.HasPrefix(last.Error(), "line 2: it is longer than") || in.Len() == 0 {
			t.Errorf("%q: with %d bytes unread: %v", start, in.Len(), last)
		}
	}
}
