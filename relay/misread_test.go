package relay_test

import (
	"testing"

	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
)

func TestAnOlderClientIsToldOfWhatItMayDrop(t *testing.T) {
	inMarkBed(t, retainingChat, func(b *markBed) {
		const filterText = "x <> 5 OR t > TIMESTAMP '1999-01-01T00:00:00Z'"
		const told = "0 1 2 3 invalid×0 4 invalid×0 5 invalid×0 6 invalid×0 7 invalid×0 8"
		old, present := b.subscribe(false, wire.OpSet, wire.SpamMark, filterText), b.subscribe(true, wire.OpSet, wire.SpamMark, filterText)
		for n, members := range []string{
			`"x":9223372036854775807`, `"x":0.30000000000000004,"y":-122.123456789012345`, `"t":"2026-03-01 10:00:00.5z"`, `"x":1e3,"u":"20260301T10Z"`,
			`"x":-122.123456789012345`, `"x":18446744073709551615`, `"x":1e999`, `"t":"2026-03-01T10:00:00.5+0800"`, `"t":"2016-12-31T23:59:60Z"`,
		} {
			b.sendEvents(0, n, tb.Event(`{"n":%d,%s}`, n, members))
		}
		old.expect(told)
		present.expect("0 1 2 3 4 5 6 7 8")
		stored := b.subscribe(false, wire.OpFollow, wire.SpamMark, filterText)
		stored.cursor = wholeLog()
		stored.Send(wire.AppendMessage(nil, wire.KindFetch, &wire.Fetch{Subject: stored.id, From: stored.cursor, Bytes: 1 << 20}))
		stored.expect(told)
	})
}
