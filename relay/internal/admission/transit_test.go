package admission_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/rawclient"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/topology"
)

// An openLink carries everything of one publisher.
type openLink struct {
	publisher *identity.Credential
	forwarded []int // positions of packets
	refused   int   // events
}

func (l *openLink) Publisher([32]byte) *identity.Credential      { return l.publisher }
func (*openLink) OnReversePath(time.Time, *admission.Burst) bool { return true }
func (*openLink) Arrived(time.Time, *admission.Burst)            {}
func (l *openLink) Forward(position int)                         { l.forwarded = append(l.forwarded, position) }
func (l *openLink) CountRefusal(_ *wire.Refusal, _ topology.RootTag, _ string, events int) {
	l.refused += events
}

func (l *openLink) Carries(eventType string) (admission.SharedGrant, bool) {
	return admission.SharedGrantOf(l.publisher, l.publisher, eventType)
}

func TestForwardedEventsAreHeldToTheSchemaInItsMode(t *testing.T) {
	for mode, want := range map[policies.Mode]struct {
		admitted          string
		reported, refused int
	}{
		policies.Enforce: {"[1 3]", 2, 2},
		policies.Observe: {"[0 1 2 3]", 2, 0},
		policies.Off:     {"[0 1 2 3]", 0, 0},
	} {
		f := newFixture(t, fmt.Sprintf("schema.mode = %q\n%s", mode, gridType))
		id, bursts := f.anyone(), make([]admission.Burst, 1)
		link, b := &openLink{publisher: id.Credential}, &bursts[0]
		bad, good := tb.Event(`{"n":100}`), tb.Event(`{"n":1}`)
		tb.Check(t, b.Parse(rawclient.Sign(id.Key, rawclient.Header(id, identity.ID{2}, "grid"), bad, good, bad, good)))
		wantReason(t, f.Neighbour(address, f.anyone().Credential, link).Transit(f.now, bursts, link), "")
		if fmt.Sprint(b.Positions) != want.admitted || len(b.Admitted) != len(b.Positions) || len(link.forwarded) != 1 || link.refused != want.refused {
			t.Errorf("%s: the leaves %v were admitted, and %d refused", mode, b.Positions, link.refused)
		}
		reported := 0
		for _, r := range f.reports {
			if r.Refusal.Reason == wire.Schema && r.Observed == (mode == policies.Observe) {
				reported += r.Events
			}
		}
		if reported != want.reported || len(f.reports) > 1 {
			t.Errorf("%s: the reports are %+v", mode, f.reports)
		}
	}
}
