package recording

import (
	"cmp"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/units"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/admission"
)

const (
	defaultSize = 1 << 30
	// MinSize is the least room that a recording can be given.
	MinSize = 64 << 10

	// The queue takes packets and refusals up to bulkRoom bytes. The rest of its room is
	// for what a connection's later records cannot be read without.
	bulkRoom  = 16 << 20
	queueRoom = 24 << 20
	// recordCost is about what a record takes besides its packet or credential.
	recordCost = 512

	// lastWrite is how long a shutdown waits for the disk. A write cannot be cancelled.
	lastWrite = 5 * time.Second
)

// A Recorder writes a recording, and never makes its callers wait for the disk. It is safe
// for concurrent use. The nil Recorder writes nothing.
type Recorder struct {
	dir   string
	size  int64
	log   *slog.Logger
	conns atomic.Uint64
	lost  atomic.Int64
	wake  chan struct{}

	// The queue takes no lock, since every publisher adds to it.
	queue   async.Queue[*record]
	queued  atomic.Int64 // bytes
	dropped atomic.Int64 // since the queue was last taken
}

// NewRecorder returns nil if dir is empty. It keeps at most size bytes there.
func NewRecorder(dir string, size int64, log *slog.Logger) (*Recorder, error) {
	if dir == "" {
		return nil, nil
	}
	size = cmp.Or(size, defaultSize)
	if size < MinSize {
		return nil, fmt.Errorf("%d bytes are too few for a recording; give it at least %s", size, units.FormatSize(MinSize))
	}
	// A relay that may never serve holds no lock, but should fail before it says it is ready.
	f, err := openFolder(dir, size)
	if err != nil {
		return nil, err
	}
	f.close()
	return &Recorder{dir: dir, size: size, log: log, wake: make(chan struct{}, 1)}, nil
}

// During writes while serve runs, and then what is still queued.
func (r *Recorder) During(serve func() error) error {
	if r == nil {
		return serve()
	}
	f, err := openFolder(r.dir, r.size)
	if err != nil {
		return err
	}
	w := &writer{folder: f, log: r.log, total: &r.lost, conns: map[uint64]*written{}}
	done, written := make(chan struct{}), make(chan struct{})
	defer func() {
		close(done)
		select {
		case <-written:
		case <-time.After(lastWrite):
			r.log.Warn("the recording's disk does not answer, so its last records are lost", "folder", r.dir)
		}
	}()
	go func() {
		defer close(written)
		defer f.close()
		for {
			w.write(r.take())
			select {
			case <-r.wake:
			case <-done:
				w.write(r.take())
				return
			}
		}
	}()
	return serve()
}

// Lost returns how many records have not been written.
func (r *Recorder) Lost() int64 {
	if r == nil {
		return 0
	}
	return r.lost.Load()
}

// add queues a record if that leaves the queue within room.
func (r *Recorder) add(rec *record, room int64) bool {
	defer async.Wake(r.wake)
	for {
		used := r.queued.Load()
		if used+rec.cost() > room {
			r.dropped.Add(1)
			return false
		}
		if r.queued.CompareAndSwap(used, used+rec.cost()) {
			r.queue.Push(rec)
			return true
		}
	}
}

func (r *Recorder) take() (records []*record, dropped int64) {
	records = r.queue.Drain(nil)
	for _, rec := range records {
		r.queued.Add(-rec.cost())
	}
	return records, r.dropped.Swap(0)
}

func (r *record) cost() int64 {
	if r.Shown != nil {
		return int64(recordCost + len(r.Shown.Credential))
	}
	return int64(recordCost + len(r.Packet))
}

// Refused records a refusal, unless it could repeat what an admin call or an enrolment said.
func (r *Recorder) Refused(report admission.Report) {
	if r == nil || report.Refusal.Reason == wire.Invalid {
		return
	}
	refused := &refusal{Reason: report.Refusal.Reason, Message: report.Refusal.Message, Observed: report.Observed, Type: report.Type, Events: report.Events}
	if cred := report.Credential; cred != nil {
		refused.ID, refused.Name = cred.ID(), cred.Name()
	}
	r.add(&record{Op: opRefusal, Time: time.Now(), Address: report.Addr, Refusal: refused}, bulkRoom)
}
