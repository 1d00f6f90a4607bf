package outbox

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

// A stalledOutput writes nothing until it is resumed, and keeps the gaps that it has encoded.
type stalledOutput struct {
	Output
	resume chan struct{}
	gaps   []string
}

func (s *stalledOutput) Write(b []byte) (int, error) {
	<-s.resume
	return len(b), nil
}

func (*stalledOutput) Credential(*identity.Credential) []byte { return nil }

func (*stalledOutput) AppendDelivery(dst []byte, _ wire.Mark, _ pla.StreamID, _ []byte) []byte {
	return dst
}

func (s *stalledOutput) Gap(gap *wire.Gap) []byte {
	s.gaps = append(s.gaps, fmt.Sprint(gap.Cause.Reason, " ", gap.Events))
	return nil
}

func TestWithheldEventsTakeNoRoomFromOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var quota Quota
		quota.Set(64<<10, 1<<20)
		out := &stalledOutput{resume: make(chan struct{})}
		o := New(&quota, out)
		o.Control([]byte("pong"))
		synctest.Wait()
		for i := range 100_000 {
			o.Withhold(pla.StreamID{}, wire.MarkSweep|wire.MarkHeld, 1)
			if i%1000 == 0 && !o.Deliver(&Delivery{Publisher: new(identity.Credential), Buffer: NewBuffer(1), Events: 1}) {
				t.Fatalf("an event was dropped after %d that were held", i)
			}
		}
		close(out.resume)
		o.Close(nil, true)
		if !slices.Equal(out.gaps, []string{"held 100000"}) || quota.Used() != 0 {
			t.Errorf("the gaps are %q, and %d bytes are still charged", out.gaps, quota.Used())
		}
	})
}

func TestAGapForWithheldEventsFitsItsRoom(t *testing.T) {
	for m := range 256 {
		gap := wire.Gap{Events: math.MaxInt, Cause: *wire.Withheld(wire.Mark(m))}
		if frame := wire.AppendMessage(nil, wire.KindGap, &gap); len(frame) > withheldSize {
			t.Fatalf("%d bytes: %s", len(frame), frame)
		}
	}
}
