package topology

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/weir-relay/weir/identity"
)

func FuzzParseState(f *testing.F) {
	f.Add(State{Links: []Link{{Peer: identity.ID{1}, Cost: 3, Whole: []string{"*"}, Partly: []string{"tide"}}}, Logs: Logs{1, []Log{{Type: "quake"}}}, Trusts: Trusts{{Root: RootTag{1}, Whole: []string{"*"}}}}.Encode())
	f.Fuzz(func(t *testing.T, body []byte) {
		s, err := ParseState(body)
		if err != nil {
			return
		}
		for _, l := range s.Links {
			if cost := l.costFor(Control); cost < 1 || cost > MaxCost {
				t.Fatalf("a link costs %d", cost)
			}
		}
		if again, err := ParseState(s.Encode()); err != nil || !bytes.Equal(again.Encode(), s.Encode()) {
			t.Fatalf("%+v came back as %+v, %v", s, again, err)
		}
	})
}

func TestLogsThatDoNotFitAreCovered(t *testing.T) {
	for pattern, want := range map[string]string{"quake.n%d": "quake", "n%d": "*"} {
		var logs []Log
		for i := range 5000 {
			logs = append(logs, Log{Type: fmt.Sprintf(pattern, i), Empty: i != 7, Retained: true})
		}
		if got := CoverLogs(logs[:300]); len(got) != 300 {
			t.Errorf("300 logs became %d", len(got))
		}
		s, err := ParseState(State{Logs: Logs{Types: CoverLogs(logs)}}.Encode())
		if err != nil || !slices.Equal(s.Logs.Types, []Log{{Type: want}}) {
			t.Errorf("got %v, %v", s.Logs.Types, err)
		}
	}
}
