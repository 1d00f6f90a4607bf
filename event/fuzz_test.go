package event_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/weir-relay/weir/event"
)

// tokens is the standard library's reading of valid JSON, in order and with
// numbers as spelt.
func tokens(t *testing.T, text []byte) (all []json.Token) {
	t.Helper()
	dec := json.NewDecoder(bytes.NewReader(text))
	dec.UseNumber()
	for {
		token, err := dec.Token()
		if errors.Is(err, io.EOF) {
			return all
		}
		if err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		all = append(all, token)
	}
}

func FuzzParseJSON(f *testing.F) {
	for _, text := range unchanged {
		f.Add([]byte(text))
	}
	for text := range refusedJSON {
		f.Add([]byte(text))
	}
	// These are all the ways in which an event is stricter than JSON.
	stricter := []string{"two members", "duplicate", "UTF-8", "surrogate", "too large", "a JSON object"}
	f.Fuzz(func(t *testing.T, text []byte) {
		e, err := event.ParseJSON(text)
		if err != nil {
			if json.Valid(text) && !slices.ContainsFunc(stricter, func(s string) bool { return strings.Contains(err.Error(), s) }) {
				t.Fatalf("valid JSON is refused: %v", err)
			}
			return
		}
		if !json.Valid(text) {
			t.Fatalf("invalid JSON is accepted as %v", e)
		}
		if !reflect.DeepEqual(tokens(t, text), tokens(t, e.AppendJSON(nil))) {
			t.Fatalf("came back as %v", e)
		}
		if _, err := event.Decode(e.Bytes()); err != nil {
			t.Fatalf("its encoding is refused: %v", err)
		}
	})
}

func FuzzDecode(f *testing.F) {
	for _, text := range unchanged {
		f.Add(parse(f, text).Bytes())
	}
	for _, enc := range refusedEncodings {
		f.Add([]byte(enc))
	}
	f.Add([]byte("\x02\xff\x00" + member(0, number, "a", "1")))
	f.Fuzz(func(t *testing.T, enc []byte) {
		e, err := event.Decode(enc)
		if err != nil {
			return
		}
		again, err := parse(t, e.String()).WithPayload(e.Payload())
		if err != nil || !bytes.Equal(again.Bytes(), enc) {
			t.Fatalf("%v has a second encoding %x, %v", e, again.Bytes(), err)
		}
		for field := range e.All() {
			if got := e.Get(field.Name); got != field.Value() {
				t.Fatalf("%q: Get gives %v and All %v", field.Name, got, field.Value())
			}
		}
	})
}

func FuzzReader(f *testing.F) {
	for _, c := range readerCases {
		f.Add([]byte(c.in))
	}
	f.Fuzz(func(t *testing.T, in []byte) {
		whole, _ := transcript(t, bytes.NewReader(in))
		if dripped, _ := transcript(t, iotest.OneByteReader(bytes.NewReader(in))); !slices.Equal(whole, dripped) {
			t.Fatalf("at once: %q; byte by byte: %q", whole, dripped)
		}
		if e, err := event.ParseJSON(in); err == nil && (len(whole) != 1 || !strings.HasSuffix(whole[0], " "+e.String())) {
			t.Fatalf("ParseJSON gives %v, and the reader %q", e, whole)
		}
	})
}
