package main

import (
	"context"
	"errors"
	"io"
	"log"
	"log/slog"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/internal/logqueue"
)

// This file keeps the readers of a long-running command's output from holding it up.

// flushGrace is how long a signal waits for whoever reads the output.
const flushGrace = 5 * time.Second

var (
	stderr errorStream
	// stdout is for results, which are never dropped. See [untilSignal].
	stdout io.Writer = os.Stdout

	stderrFile = unkillable(os.Stderr)

	errOutputStalled = errors.New("interrupted while nothing read the output, whose last lines are lost")
)

// An errorStream is standard error. A short command waits for its reader, which may be a pager.
type errorStream struct {
	queue atomic.Pointer[logqueue.Queue] // nil until it is detached
}

// detach makes every later write go through a queue, and returns a logger that shares it.
// The options of the first call hold.
func (s *errorStream) detach(asJSON bool, level slog.Level) *slog.Logger {
	options := &slog.HandlerOptions{Level: level}
	var out slog.Handler = slog.NewTextHandler(stderrFile, options)
	if asJSON {
		out = slog.NewJSONHandler(stderrFile, options)
	}
	s.queue.CompareAndSwap(nil, logqueue.For(slog.New(out)))
	logger := s.queue.Load().Logger()
	// net/http complains through the standard logger.
	log.SetFlags(0)
	log.SetOutput(slog.NewLogLogger(logger.Handler(), slog.LevelWarn).Writer())
	return logger
}

func (s *errorStream) print(text string) {
	write := func() error {
		_, err := stderrFile.WriteString(text)
		return err
	}
	if queue := s.queue.Load(); queue != nil {
		queue.Add(write)
		queue.Pace()
	} else {
		_ = write() // there is nowhere to say so
	}
}

// exit ends the program once its last lines are out, or their reader has stalled.
func exit(status int) {
	if queue := stderr.queue.Load(); queue != nil {
		queue.Flush()
	}
	os.Exit(status)
}

// A gracedWriter gives up on a write that lasts for flushGrace after its context has ended.
// The write itself cannot be cancelled, so it may go on until the exit.
type gracedWriter struct {
	ctx     context.Context
	out     io.Writer
	stalled atomic.Bool
}

func (w *gracedWriter) Write(p []byte) (int, error) {
	if w.stalled.Load() {
		return 0, errOutputStalled
	}
	p, written := slices.Clone(p), make(chan error, 1)
	go func() {
		_, err := w.out.Write(p)
		written <- err
	}()
	var err error
	select {
	case err = <-written:
	case <-w.ctx.Done():
		select {
		case err = <-written:
		case <-time.After(flushGrace):
			w.stalled.Store(true)
			err = errOutputStalled
		}
	}
	if err != nil {
		return 0, err
	}
	return len(p), nil
}
