package recording

import (
	"iter"
	"time"

	"github.com/weir-relay/weir/internal/wire"
)

// A Fate is what became of one line of a plain trace. relay.Fate describes the fields.
type Fate struct {
	Outcome string
	Delay   float64
	Suspect string
	Reason  string
}

// A decision is what the gate made of one event. Its fate also depends on when the trace ends.
type decision struct {
	at      time.Time
	refused wire.Reason
	mark    wire.Mark
	hold    *hold
}

var delivered decision

// kept shares one decision among the many lines that are simply delivered.
func (d decision) kept() *decision {
	if d.refused == "" && d.mark == 0 && d.hold == nil {
		return &delivered
	}
	return new(d)
}

func fatesOf(decisions []*decision, end time.Time) iter.Seq[Fate] {
	return func(yield func(Fate) bool) {
		for _, d := range decisions {
			if !yield(d.fate(end)) {
				return
			}
		}
	}
}

func (d decision) fate(end time.Time) Fate {
	f := Fate{Outcome: "delivered", Suspect: d.mark.Suspect(), Reason: string(d.refused)}
	switch {
	case d.refused != "":
		f.Outcome = "refused"
	case d.hold == nil && f.Suspect != "":
		f.Outcome = "marked"
	case d.hold == nil:
	case d.hold.until.After(end):
		f.Outcome, f.Delay = "held", max(0, end.Sub(d.at).Seconds())
	case d.hold.releases:
		f.Delay = d.hold.until.Sub(d.at).Seconds()
	default:
		f.Outcome, f.Delay = "held", d.hold.until.Sub(d.at).Seconds()
	}
	return f
}
