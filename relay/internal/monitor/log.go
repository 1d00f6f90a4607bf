package monitor

import (
	"context"
	"log/slog"
	"sync"

	"golang.org/x/time/rate"
)

// Each kind of line may come logBurst times at once, then once a second.
const logBurst = 10

// limitedHandler keeps spam from flooding the log. Lines are of one kind if their
// message and their "reason" agree; both come from a small set of constants.
type limitedHandler struct {
	slog.Handler
	kinds *logKinds
}

type logKinds struct {
	mu    sync.Mutex
	kinds map[logKey]*logKind
}

type logKey struct{ message, reason string }

type logKind struct {
	limiter    *rate.Limiter
	suppressed int
}

func limitLog(log *slog.Logger) *slog.Logger {
	return slog.New(limitedHandler{log.Handler(), &logKinds{kinds: map[logKey]*logKind{}}})
}

func (h limitedHandler) Handle(ctx context.Context, r slog.Record) error {
	key := logKey{message: r.Message}
	r.Attrs(func(a slog.Attr) bool {
		if a.Key == "reason" {
			key.reason = a.Value.String()
		}
		return key.reason == ""
	})
	suppressed, ok := h.kinds.allow(key)
	if !ok {
		return nil
	}
	if suppressed > 0 {
		r.AddAttrs(slog.Int("suppressed", suppressed))
	}
	return h.Handler.Handle(ctx, r)
}

// allow also returns how many lines of the kind were dropped since its last.
func (l *logKinds) allow(key logKey) (suppressed int, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	kind := l.kinds[key]
	if kind == nil {
		kind = &logKind{limiter: rate.NewLimiter(1, logBurst)}
		l.kinds[key] = kind
	}
	if !kind.limiter.Allow() {
		kind.suppressed++
		return 0, false
	}
	suppressed, kind.suppressed = kind.suppressed, 0
	return suppressed, true
}

func (h limitedHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return limitedHandler{h.Handler.WithAttrs(attrs), h.kinds}
}

func (h limitedHandler) WithGroup(name string) slog.Handler {
	return limitedHandler{h.Handler.WithGroup(name), h.kinds}
}
