package journal_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
)

func TestALogThatACursorHasNoRoomForIsAGap(t *testing.T) {
	s := newBed(t, retaining)
	s.publish("order", 0, 1)
	var full wire.Cursor
	for i := range wire.MaxPositions {
		full.Positions = append(full.Positions, wire.Position{Log: wire.LogID{byte(i), byte(i >> 8)}})
	}
	h, _ := testbed.OpenHome(t, s.readerHome)
	file, _, err := h.OpenCursor("full", "order")
	check(t, err)
	check(t, errors.Join(file.Save(full), file.Close()))

	if _, err := s.follow("full", "").Next(testbed.Context(t)); !errors.Is(err, client.ErrGap) || !strings.Contains(err.Error(), "room for") {
		t.Errorf("got %v", err)
	}
}
