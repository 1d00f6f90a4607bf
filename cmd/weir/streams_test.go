package main

import (
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"
)

func TestOutputWaitsForItsReaderUntilSoonAfterASignal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, signal := context.WithCancel(t.Context())
		reader, pipe := io.Pipe()
		defer reader.Close()
		out := &gracedWriter{ctx: ctx, out: pipe}
		write := func(wantWait time.Duration, want error) {
			t.Helper()
			began := time.Now()
			if _, err := out.Write([]byte("x")); !errors.Is(err, want) || time.Since(began) != wantWait {
				t.Fatalf("got %v after %v, want %v after %v", err, time.Since(began), want, wantWait)
			}
		}
		time.AfterFunc(time.Hour, signal)
		time.AfterFunc(time.Hour+time.Second, func() { _, _ = reader.Read(make([]byte, 1)) })
		write(time.Hour+time.Second, nil)
		write(flushGrace, errOutputStalled)
		write(0, errOutputStalled)
	})
}
