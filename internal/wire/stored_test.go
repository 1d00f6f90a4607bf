package wire_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/weir-relay/weir/internal/wire"
)

func FuzzStored(f *testing.F) {
	f.Add(bytes.Repeat([]byte{0xfe}, 36))
	f.Add([]byte("a subject, a log, a stamp, an event, and a packet"))
	f.Fuzz(func(t *testing.T, body []byte) {
		if s, err := wire.ParseStored(body); err == nil && !bytes.Equal(s.Append(nil), wire.AppendFrame(nil, wire.KindStored, body)) {
			t.Fatalf("%+v is written otherwise", s)
		}
	})
}

func FuzzFetch(f *testing.F) {
	f.Add([]byte(`{"bytes":9,"from":{"since":"5","positions":[{"log":"AAAAAAAAAAA=","stamp":"7","event":3},{"log":"AQAAAAAAAAA=","stamp":"4","event":4294967295}]}}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		m, err := wire.ParseMessage[wire.Fetch](body)
		if err != nil || m.From == nil || len(m.From.Positions) > wire.MaxPositions {
			return
		}
		// A cursor only moves forward, whatever it is shown.
		c := wire.Cursor{Since: m.From.Since}
		furthest := map[wire.LogID]wire.Position{}
		for _, to := range m.From.Positions {
			was, had := furthest[to.Log]
			further := !had || was.Before(to)
			if further {
				furthest[to.Log] = to
			}
			if moved := c.Advance(to); moved != further || !slices.Contains(c.Positions, furthest[to.Log]) {
				t.Fatalf("from %+v to %+v, it is at %+v", was, to, c.Positions)
			}
		}
	})
}
