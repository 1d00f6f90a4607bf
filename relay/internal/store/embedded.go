package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// Open opens the store in dir, or makes one, with a NATS server inside this process.
// If the store is already open, here or in another process, the error wraps [ErrInUse].
func Open(dir string) (*Store, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, explain("open", dir, err)
	}
	e := &embedded{lock: flock.New(filepath.Join(dir, "lock"), flock.SetPermissions(0o600))}
	if locked, err := e.lock.TryLock(); err != nil {
		return nil, explain("lock", dir, err)
	} else if !locked {
		return nil, fmt.Errorf("%w: the store in %s is locked; stop that relay, or give this one a home of its own", ErrInUse, dir)
	}
	version, err := checkFormat(dir)
	if err == nil && hasJoined(dir) {
		err = fmt.Errorf("the store of this home is on a NATS cluster, and not in %s; name that with --nats, or restore a backup as a new home", dir)
	}
	if err != nil {
		return nil, errors.Join(err, e.stop())
	}
	damage, err := repair(dir)
	if err != nil {
		return nil, errors.Join(explain("open", dir, err), e.stop())
	}
	s, err := e.start(dir, version)
	if err != nil {
		return nil, errors.Join(explain("open", dir, e.log.annotate(err)), e.stop())
	}
	s.release, s.damage = e.stop, damage
	return s, nil
}

// embedded is a NATS server that only this process can reach.
type embedded struct {
	lock   *flock.Flock
	log    quietLog
	server *server.Server
	conn   *nats.Conn
}

func (e *embedded) start(dir string, version int) (_ *Store, err error) {
	e.server, err = server.NewServer(&server.Options{
		ServerName: "weir",
		DontListen: true,
		NoSigs:     true,
		JetStream:  true,
		StoreDir:   dir,
		// A stream of one replica in the default persist mode then syncs before each ack.
		SyncAlways: true,
		// The default is a share of the space that was free at the start.
		JetStreamMaxStore: 1 << 60,
	})
	if err != nil {
		return nil, err
	}
	writable, stopWrites := context.WithCancelCause(context.Background())
	e.log.stopWrites = stopWrites
	e.server.SetLogger(&e.log, false, false)
	e.server.Start() // with nothing to listen on, it returns once it is ready or has failed
	if e.log.fatal.Load() {
		return nil, errors.New("NATS did not start")
	}
	e.conn, err = nats.Connect("", nats.InProcessServer(e.server), nats.NoReconnect(), nats.Timeout(timeout),
		// The default handler prints. A call that is affected fails by itself.
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	if err != nil {
		return nil, err
	}
	s := &Store{dir: dir, writable: writable}
	err = s.attach(e.conn, version == 0)
	if err == nil && version < formatVersion {
		err = writeFormat(dir)
	}
	return s, err
}

// stop undoes as much as was started.
func (e *embedded) stop() error {
	if e.conn != nil {
		e.conn.Close()
	}
	if e.server != nil {
		e.server.Shutdown()
		e.server.WaitForShutdown()
	}
	return e.lock.Unlock()
}

// A quietLog prints nothing. It keeps the server's first complaint, since the log
// is the only place where the server says why it cannot start or load a stream.
type quietLog struct {
	first      atomic.Pointer[string]
	fatal      atomic.Bool
	stopWrites context.CancelCauseFunc
}

func (l *quietLog) annotate(err error) error {
	if complaint := l.first.Load(); complaint != nil {
		return fmt.Errorf("%w (%s)", err, *complaint)
	}
	return err
}

func (l *quietLog) Warnf(format string, v ...any) {
	l.first.CompareAndSwap(nil, new(fmt.Sprintf(format, v...)))
}

func (l *quietLog) Fatalf(format string, v ...any) {
	l.first.Store(new(fmt.Sprintf(format, v...)))
	l.fatal.Store(true)
}

// Errorf passes on a failure of the disk. The server does not answer such a write,
// which would otherwise wait out its timeout and never learn why.
func (l *quietLog) Errorf(format string, v ...any) {
	l.Warnf(format, v...)
	if _, cause, ok := strings.Cut(fmt.Sprintf(format, v...), "critical write error: "); ok {
		l.stopWrites(errors.New(cause))
	}
}

func (*quietLog) Noticef(string, ...any) {}
func (*quietLog) Debugf(string, ...any)  {}
func (*quietLog) Tracef(string, ...any)  {}
