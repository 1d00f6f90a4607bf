// Package logqueue keeps a log whose reader has stalled or gone from holding up a program.
package logqueue

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

const (
	// room is how many lines may wait. A further one pushes out the oldest, so that the last
	// lines before an exit are kept.
	room = 1024
	// stalled is how long one line may take before nobody waits for the reader.
	stalled = 2 * time.Second
	// flushLimit bounds the wait for a reader that is only slow.
	flushLimit = 5 * time.Second
)

// A Queue writes lines in order, from a goroutine that runs while there are any.
// It is safe for concurrent use.
type Queue struct {
	out slog.Handler

	mu      sync.Mutex
	lines   []func() error
	began   time.Time     // when the write under way did
	idle    chan struct{} // closed when the goroutine ends; nil while there is none
	dropped int64
	told    int64 // how many of those the log has been told of
}

// For returns the queue that log writes through, or else a new one that writes to log.
func For(log *slog.Logger) *Queue {
	if h, ok := log.Handler().(handler); ok {
		return h.queue
	}
	return &Queue{out: log.Handler()}
}

// Logger returns a logger that writes through q. Values are formatted later, so they must not change.
func (q *Queue) Logger() *slog.Logger { return slog.New(handler{q.out, q}) }

// Add queues the writing of a line, and never waits.
func (q *Queue) Add(write func() error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.lines) == room {
		q.lines = q.lines[1:]
		q.dropped++
	}
	q.lines = append(q.lines, write)
	if q.idle == nil {
		q.idle, q.began = make(chan struct{}), time.Now()
		go q.run()
	}
}

func (q *Queue) run() {
	for {
		write, untold := q.next()
		if write == nil {
			return
		}
		if untold > 0 && q.tell(untold) != nil {
			untold = 0
		}
		err := write()
		q.mu.Lock()
		q.told += untold
		if err != nil {
			q.dropped++
		}
		q.mu.Unlock()
	}
}

// next returns nil once no line is left, and the goroutine must then end.
func (q *Queue) next() (write func() error, untold int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.lines) == 0 {
		close(q.idle)
		q.lines, q.idle = nil, nil
		return nil, 0
	}
	write, q.lines, q.began = q.lines[0], q.lines[1:], time.Now()
	return write, q.dropped - q.told
}

func (q *Queue) tell(dropped int64) error {
	r := slog.NewRecord(time.Now(), slog.LevelWarn, "dropped log lines, since their reader was slow or gone", 0)
	r.AddAttrs(slog.Int64("dropped", dropped))
	return q.out.Handle(context.Background(), r)
}

// Dropped returns how many lines found no room, or failed to be written.
func (q *Queue) Dropped() int64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.dropped
}

// Flush waits until all is written. It gives up on a reader that has stalled, since
// a write cannot be cancelled.
func (q *Queue) Flush() {
	for end := time.Now().Add(flushLimit); ; {
		q.mu.Lock()
		idle, patience := q.idle, min(time.Until(end), stalled-time.Since(q.began))
		q.mu.Unlock()
		if idle == nil || patience <= 0 {
			return
		}
		select {
		case <-idle:
			return
		case <-time.After(patience):
		}
	}
}

// Pace is for a caller whose lines matter more than its speed. It waits a moment for the line
// just added, unless the reader is behind already.
func (q *Queue) Pace() {
	q.mu.Lock()
	idle, behind := q.idle, len(q.lines) > 1
	q.mu.Unlock()
	if idle == nil || behind {
		return
	}
	select {
	case <-idle:
	case <-time.After(stalled / 8):
	}
}

type handler struct {
	slog.Handler
	queue *Queue
}

func (h handler) Handle(ctx context.Context, r slog.Record) error {
	r = r.Clone()
	h.queue.Add(func() error { return h.Handler.Handle(context.WithoutCancel(ctx), r) })
	return nil
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return handler{h.Handler.WithAttrs(attrs), h.queue}
}

func (h handler) WithGroup(name string) slog.Handler {
	return handler{h.Handler.WithGroup(name), h.queue}
}
