package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
)

var (
	stopSignals    = []os.Signal{os.Interrupt, syscall.SIGTERM}
	errInterrupted = errors.New("interrupted")
)

// untilSignal is for the commands that have something to finish when they are told
// to stop. A second signal ends the program at once, as the first does elsewhere.
func untilSignal() context.Context {
	ctx, stop := signal.NotifyContext(context.Background(), stopSignals...)
	context.AfterFunc(ctx, stop)
	return ctx
}
