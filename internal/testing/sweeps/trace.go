// Package sweeps makes up sweeps, spam, subscribers and honest jobs that look like abuse, for
// tests and for measuring floodwatch.
package sweeps

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/textfile"
)

// A Line is one event of a trace.
type Line struct {
	Time      time.Time   `json:"time"`
	Publisher string      `json:"publisher"`
	Invite    string      `json:"invite,omitempty"`
	Type      string      `json:"type"`
	Event     event.Event `json:"event"`
	Payload   string      `json:"payload,omitempty"`
	Advert    bool        `json:"-"` // it is one of the adverts of a [Spam]
}

// ReadFile reads a trace of JSON lines, gzipped or not.
func ReadFile(path string) ([]Line, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	var trace []Line
	for in := jsontext.NewDecoder(textfile.Unpack(f)); ; {
		var l Line
		if err := json.UnmarshalDecode(in, &l); errors.Is(err, io.EOF) {
			return trace, nil
		} else if err != nil {
			return nil, fmt.Errorf("line %d: %w", len(trace)+1, err)
		}
		trace = append(trace, l)
	}
}

// Write writes a trace as [ReadFile] reads it.
func Write(w io.Writer, trace []Line) error {
	out := jsontext.NewEncoder(w)
	for i := range trace {
		if err := json.MarshalEncode(out, &trace[i]); err != nil {
			return err
		}
	}
	return nil
}

// Merge returns the lines of all traces in the order of their times.
func Merge(traces ...[]Line) []Line {
	all := slices.Concat(traces...)
	slices.SortStableFunc(all, func(a, b Line) int { return a.Time.Compare(b.Time) })
	return all
}

// usualGap is the time between events of the median publisher.
func usualGap(trace []Line) time.Duration {
	times := map[string][]time.Time{}
	for _, l := range trace {
		times[l.Publisher] = append(times[l.Publisher], l.Time)
	}
	var gaps []time.Duration
	for _, t := range times {
		if span := t[len(t)-1].Sub(t[0]); span > 0 {
			gaps = append(gaps, span/time.Duration(len(t)-1))
		}
	}
	if len(gaps) == 0 {
		return time.Second
	}
	slices.Sort(gaps)
	return gaps[len(gaps)/2]
}

// attributes returns a copy of an event's attributes.
func attributes(e event.Event) map[string]event.Value {
	attrs := map[string]event.Value{}
	for f := range e.All() {
		if v := f.Value(); v.Kind() != event.KindNone {
			attrs[f.Name] = v
		}
	}
	return attrs
}
