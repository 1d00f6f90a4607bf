package main

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/client"
)

// showProgress keeps a count of events on a terminal up to date, until stop.
func showProgress(count *atomic.Int64, what string) (stop func()) {
	if !stderrIsTerminal {
		return func() {}
	}
	done := make(chan struct{})
	go func() {
		for shown := int64(0); ; {
			select {
			case <-done:
				return
			case <-time.After(200 * time.Millisecond):
			}
			if n := count.Load(); n != shown {
				shown = n
				fmt.Fprintf(os.Stderr, "%s%s %s", clearLine, events(n), what)
			}
		}
	}()
	return func() {
		done <- struct{}{}
		fmt.Fprint(os.Stderr, clearLine)
	}
}

// retryNotes tells the user what is being waited out, without repeating itself.
type retryNotes struct {
	mu        sync.Mutex
	lastNoted map[string]time.Time // by reason
}

func (r *retryNotes) notify(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	refusal, ok := errors.AsType[*client.Refusal](err)
	switch {
	case !ok && r.lastNoted != nil:
		r.lastNoted = nil
		note("connected")
	case ok && time.Since(r.lastNoted[refusal.Reason]) > 30*time.Second:
		if r.lastNoted == nil {
			r.lastNoted = map[string]time.Time{}
		}
		r.lastNoted[refusal.Reason] = time.Now()
		note("waiting: %v", refusal)
	}
}
