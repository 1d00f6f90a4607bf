package logqueue

import (
	"io"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// A reader takes nothing until it is back, or fails while it is gone.
type reader struct {
	back chan struct{}
	gone bool
	text strings.Builder
}

func (r *reader) Write(p []byte) (int, error) {
	<-r.back
	if r.gone {
		return 0, io.ErrClosedPipe
	}
	return r.text.Write(p)
}

func TestAStalledReaderLosesTheOldestLines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &reader{back: make(chan struct{})}
		q := For(slog.New(slog.NewTextHandler(r, nil)))
		q.Logger().Info("first")
		synctest.Wait()
		for n := range room + 7 {
			q.Logger().Info("line", "n", n)
		}
		began := time.Now()
		q.Pace()
		q.Flush()
		q.Flush()
		if q.Dropped() != 7 || time.Since(began) != stalled {
			t.Errorf("dropped %d lines, and waited %v", q.Dropped(), time.Since(began))
		}

		close(r.back)
		synctest.Wait()
		lines := strings.Split(strings.TrimSpace(r.text.String()), "\n")
		if len(lines) != room+2 || !strings.HasSuffix(lines[1], "dropped=7") || !strings.HasSuffix(lines[2], "n=7") {
			t.Errorf("%d lines, which start with %q", len(lines), lines[:3])
		}
	})
}

func TestAReaderThatWasGoneIsToldWhatItMissed(t *testing.T) {
	r := &reader{back: make(chan struct{}), gone: true}
	close(r.back)
	q := For(slog.New(slog.NewTextHandler(r, nil)))
	for range 3 {
		q.Logger().Info("unheard")
	}
	q.Flush()
	r.gone = false
	q.Logger().Info("heard")
	q.Logger().Info("heard")
	q.Flush()
	if text := r.text.String(); q.Dropped() != 3 || strings.Count(text, "dropped=") != 1 || !strings.Contains(text, "dropped=3") {
		t.Errorf("dropped %d lines, and wrote:\n%s", q.Dropped(), text)
	}
}
