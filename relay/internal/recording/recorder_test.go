package recording

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/admission"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantLosses(t *testing.T, dir string, lost int64) {
	t.Helper()
	in, err := Open(dir)
	check(t, err)
	defer in.Close()
	result, err := Replay(in, policies.Default(), false)
	check(t, err)
	warnings := result.Warnings
	if want := fmt.Sprintf("missing here: %d", lost); len(warnings) == 0 || !strings.HasSuffix(warnings[0], want) {
		t.Errorf("got the warnings %q, want %q", warnings, want)
	}
}

func TestAStalledWriterCostsRecordsAndNoTime(t *testing.T) {
	var log bytes.Buffer
	dir := t.TempDir()
	r, err := NewRecorder(dir, 0, slog.New(slog.NewTextHandler(&log, nil)))
	check(t, err)
	for range bulkRoom/recordCost + 100 {
		r.Refused(admission.Report{Refusal: wire.Refuse(wire.Schema, "no")})
	}
	// A connection still has room, until its own records use that up.
	tap := r.Connect(time.Now(), netip.IPv6Loopback())
	for range (queueRoom-bulkRoom)/recordCost - 1 + 7 {
		tap.Ended([16]byte{})
	}
	tap.Close(time.Now())
	waiting := r.queue.Drain(nil)
	if last := waiting[len(waiting)-1]; r.queued.Load() > queueRoom+recordCost || last.Op != opClose {
		t.Errorf("the queue has %d bytes, and ends with %+v", r.queued.Load(), last)
	}
	for _, rec := range waiting {
		r.queue.Push(rec)
	}

	check(t, r.During(func() error { return nil }))
	if r.Lost() != 107 || !strings.Contains(log.String(), "slower than the traffic") {
		t.Errorf("%d records are lost, and the log has %q", r.Lost(), &log)
	}
	wantLosses(t, dir, 107)
}

// A trap holds up whoever first logs to it, until it is opened.
type trap struct {
	slog.Handler
	sprung atomic.Bool
	opened chan struct{}
}

func (h *trap) Handle(ctx context.Context, r slog.Record) error {
	if !h.sprung.Swap(true) {
		<-h.opened
	}
	return h.Handler.Handle(ctx, r)
}

func TestAStalledWriterDelaysAShutdownOnlyBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		stall := &trap{Handler: slog.NewTextHandler(&log, nil), opened: make(chan struct{})}
		r, err := NewRecorder(t.TempDir(), 0, slog.New(stall))
		check(t, err)
		r.dropped.Add(1) // which the writer logs
		began := time.Now()
		check(t, r.During(func() error { return nil }))
		if time.Since(began) != lastWrite || !strings.Contains(log.String(), "last records are lost") {
			t.Errorf("after %v, the log has %q", time.Since(began), &log)
		}
		close(stall.opened)
		synctest.Wait()
	})
}

func TestRecordingOutlastsAFailingDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		dir := t.TempDir()
		f, err := openFolder(dir, MinSize)
		check(t, err)
		defer f.close()
		w := &writer{folder: f, log: slog.New(slog.NewTextHandler(&log, nil)), total: new(atomic.Int64), conns: map[uint64]*written{}}
		connect := func(conn uint64) {
			w.write([]*record{{Op: opConnect, Time: time.Now(), Conn: conn, Address: netip.IPv6Loopback()}}, 0)
		}
		connect(1)
		check(t, f.file.Close()) // every write now fails
		connect(2)
		connect(3)
		time.Sleep(retryAfter)
		connect(4)

		if n := strings.Count(log.String(), "\n"); n != 1 || !strings.Contains(log.String(), "the recording is paused") {
			t.Errorf("the log has %q", &log)
		}
		text, err := os.ReadFile(segment{number: 2}.path(dir))
		check(t, err)
		if n := bytes.Count(text, []byte(`"op":"connect"`)); n != 4 {
			t.Errorf("the next segment has %d of the 4 connections", n)
		}
		wantLosses(t, dir, 2)
	})
}

func TestAFolderTakesOneRelay(t *testing.T) {
	dir := t.TempDir()
	r, err := NewRecorder(dir, 0, slog.New(slog.DiscardHandler))
	check(t, err)
	err = r.During(func() error {
		_, err := NewRecorder(dir, 0, nil)
		return err
	})
	if err == nil || !strings.Contains(err.Error(), "another relay records") {
		t.Errorf("got %v", err)
	}
}
