package store

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/weir-relay/weir/internal/safefile"
)

var errServerStopped = errors.New("its NATS server has stopped")

// A serverRun is the embedded NATS server, from one start until its stop.
type serverRun struct {
	server   natsServer
	log      quietLog
	healthy  context.Context // ends, with the cause, once it can write no more
	old      oldBlocks
	checking sync.WaitGroup
	isEmpty  bool // it found no record
}

// A natsServer is a [*server.Server]. As an interface, it spares each package above this one from compiling
// that server's generic types again.
type natsServer interface {
	InProcessConn() (net.Conn, error)
	Running() bool
	JetStreamEnabled() bool
	Shutdown()
	WaitForShutdown()
}

// startServer changes no file unless the whole store passes inspection.
func startServer(r repairer, isNew bool) (_ *serverRun, err error) {
	streams, err := inspect(r.dir, isNew, time.Now())
	if err != nil {
		return nil, err
	}
	run := &serverRun{old: oldBlocks{r, map[string][]*oldBlock{}}, isEmpty: streams[0].isEmpty()}
	_ = safefile.MkdirAll(filepath.Join(r.dir, asideFolder)) // while there is room for a folder
	var expected int
	for _, f := range streams {
		if err := r.repair(f, time.Now()); err != nil {
			return nil, err
		}
		if f.settings != nil {
			expected++
		}
		run.old.add(f)
	}
	nats, err := server.NewServer(&server.Options{
		ServerName: "weir",
		DontListen: true,
		NoSigs:     true,
		JetStream:  true,
		StoreDir:   r.dir,
		// A stream of one replica in the default persist mode then syncs before each ack.
		SyncAlways: true,
		// The default is a share of the space that was free at the start.
		JetStreamMaxStore: 1 << 60,
	})
	if err != nil {
		return nil, err
	}
	run.healthy, run.log.fail = context.WithCancelCause(context.Background())
	run.server = nats
	nats.SetLogger(&run.log, false, false)
	nats.Start() // with nothing to listen on, it returns once it is ready or has failed
	// It goes on without a stream that it cannot load, which would then look empty.
	if run.log.fatal.Load() || nats.GlobalAccount().JetStreamUsage().Streams < expected {
		run.stop()
		return nil, run.log.annotate(errors.New("NATS did not load it"))
	}
	run.checking.Go(func() { run.old.checkAll(run.healthy) })
	return run, nil
}

// notice ends healthy if the server has stopped without a word.
func (run *serverRun) notice() {
	if !run.server.Running() || !run.server.JetStreamEnabled() {
		run.log.fail(errServerStopped)
	}
}

func (run *serverRun) stop() {
	run.log.fail(errServerStopped)
	run.checking.Wait()
	run.server.Shutdown()
	run.server.WaitForShutdown()
}

// A quietLog prints nothing. It keeps the server's last complaint, since the log
// is the only place where the server says why it cannot start or load a stream.
type quietLog struct {
	complaint atomic.Pointer[string]
	fatal     atomic.Bool
	fail      context.CancelCauseFunc
}

func (l *quietLog) annotate(err error) error {
	if complaint := l.complaint.Load(); complaint != nil {
		return fmt.Errorf("%w (%s)", err, strings.TrimSpace(*complaint))
	}
	return err
}

// Warnf passes on a failure of the disk. The server does not answer such a write,
// which would otherwise wait out its timeout and never learn why.
func (l *quietLog) Warnf(format string, v ...any) {
	text := fmt.Sprintf(format, v...)
	for _, sign := range []string{"critical write error: ", "Critical write error: ", "disabling JetStream: "} {
		if _, cause, ok := strings.Cut(text, sign); ok {
			l.fail(errors.New(cause))
		}
	}
	// An index that is out of date is normal after a crash.
	if !l.fatal.Load() && !strings.Contains(strings.ToLower(text), "stream state") {
		l.complaint.Store(&text)
	}
}

func (l *quietLog) Errorf(format string, v ...any) { l.Warnf(format, v...) }

func (l *quietLog) Fatalf(format string, v ...any) {
	l.Warnf(format, v...)
	l.fatal.Store(true)
}

func (*quietLog) Noticef(string, ...any) {}
func (*quietLog) Debugf(string, ...any)  {}
func (*quietLog) Tracef(string, ...any)  {}
