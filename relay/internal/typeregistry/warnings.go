package typeregistry

import (
	"iter"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/weir-relay/weir/internal/typerecord"
)

const (
	warnEvery = 24 * time.Hour // of one type
	maxNamed  = 10             // types in one look at the table
)

// warnings tell the log of types that are about to end or have ended, in a bounded number of lines.
type warnings struct {
	log          *slog.Logger
	looks, lines *rate.Limiter
	news         atomic.Bool  // a type that ends soon has come since the last look
	unnamed      atomic.Int64 // types that were lost since then, and got no line
	looked       time.Time    // belongs to Run
}

func newWarnings(log *slog.Logger) *warnings {
	return &warnings{log: log, looks: rate.NewLimiter(rate.Every(30*time.Minute), 32), lines: rate.NewLimiter(rate.Every(time.Minute), 100)}
}

func endsSoon(now time.Time, e *Entry) bool {
	return e.Live(now) && e.End.Sub(now) <= typerecord.Warning
}

func (w *warnings) ended(name string, attrs ...any) {
	w.lost("an owned type has ended, and its schema no longer binds; to have it back, run `weir type create`", append([]any{"type", name}, attrs...)...)
}

func (w *warnings) lost(message string, attrs ...any) {
	if w.lines.Allow() {
		w.log.Warn(message, attrs...)
	} else if w.unnamed.Add(1) == 1 {
		w.news.Store(true)
	}
}

// look names the types that end first, of those that are due a warning.
func (w *warnings) look(now time.Time, all iter.Seq[*Entry]) {
	if !w.news.Load() && now.Sub(w.looked) < time.Hour || !w.looks.AllowN(now, 1) {
		return
	}
	w.news.Store(false)
	w.looked = now
	if n := w.unnamed.Swap(0); n > 0 {
		w.log.Warn("more owned types have ended or no longer count", "types", n)
	}
	var due []*Entry
	for e := range all {
		if endsSoon(now, e) && now.Sub(e.warned) >= warnEvery {
			e.warned, due = now, append(due, e)
		}
	}
	slices.SortFunc(due, func(a, b *Entry) int { return a.End.Compare(b.End) })
	for _, e := range due[:min(len(due), maxNamed)] {
		w.log.Warn("an owned type ends soon, and its schema with it; to keep it, its owner runs `weir type extend "+e.Name+" --end never`",
			"type", e.Name, "owner", e.OwnerName(), "end", e.End)
	}
	if len(due) > maxNamed {
		w.log.Warn("more owned types end soon; list them with `weir type find --ending 30d`", "types", len(due)-maxNamed)
	}
}
