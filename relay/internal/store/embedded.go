package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir-relay/weir/internal/safefile"
)

// embedded is a NATS server that only this process can reach. The connections, and so all handles
// of streams, outlast a restart of the server.
type embedded struct {
	dir  string
	log  *slog.Logger
	lock *flock.Flock

	run     atomic.Pointer[serverRun]
	writing atomic.Pointer[serverRun] // the last that was given writes; an earlier one while there is no room
	conns   []*nats.Conn
	reads   jetstream.JetStream // for entries of logs, so that no write queues behind them
	logs    sync.Map            // from a stream's name to its *embeddedLog

	refused atomic.Int64 // the size of the largest write that has failed since the last recovery
	probing sync.Mutex

	stopWatching context.CancelFunc
	watching     sync.WaitGroup
}

// Open opens the store in dir, or makes one, with a NATS server inside this process.
// If the store is already open, here or in another process, the error wraps [ErrInUse].
func Open(dir string, log *slog.Logger) (*Store, error) { return openEmbedded(dir, log, false) }

// openEmbedded notes a loss if a store is expected and there is none.
func openEmbedded(dir string, log *slog.Logger, expected bool) (*Store, error) {
	if err := safefile.MkdirAll(dir); err != nil {
		return nil, explain("open", dir, err)
	}
	e := &embedded{dir: dir, log: log, lock: flock.New(filepath.Join(dir, "lock"), flock.SetPermissions(0o600))}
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
	s := &Store{dir: dir, embedded: e, release: e.stop}
	if err := e.start(s, version == 0); err != nil {
		return nil, errors.Join(explain("open", dir, err), e.stop())
	}
	if expected && version == 0 && e.run.Load().isEmpty {
		if err := s.noteLoss(log); err != nil {
			return nil, errors.Join(err, e.stop())
		}
	}
	if version < formatVersion {
		if err := writeFormat(dir); err != nil {
			return nil, errors.Join(explain("open", dir, err), e.stop())
		}
	}
	s.countKeys()
	var ctx context.Context
	ctx, e.stopWatching = context.WithCancel(context.Background())
	e.watching.Go(func() { e.watch(ctx, s) })
	return s, nil
}

func (e *embedded) start(s *Store, isNew bool) error {
	run, err := startServer(repairer{e.dir, e.log}, isNew)
	if err != nil {
		return err
	}
	e.run.Store(run)
	e.writing.Store(run)
	conn, err := e.connect()
	if err != nil {
		return err
	}
	if err := s.attach(conn, isNew); err != nil {
		return run.log.annotate(err)
	}
	if conn, err = e.connect(); err != nil {
		return err
	}
	e.reads, err = jetstream.New(conn)
	return err
}

func (e *embedded) connect() (*nats.Conn, error) {
	conn, err := nats.Connect("", nats.InProcessServer(e), nats.Timeout(timeout), nats.NoCallbacksAfterClientClose(),
		nats.MaxReconnects(-1), nats.ReconnectWait(reconnectEvery), nats.ReconnectJitter(0, 0),
		nats.ReconnectBufSize(-1), // what cannot be sent now fails now
		nats.DisconnectErrHandler(func(*nats.Conn, error) { e.run.Load().notice() }),
		// The default handler prints. A call that is affected fails by itself.
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	if err == nil {
		e.conns = append(e.conns, conn)
	}
	return conn, err
}

// InProcessConn connects to the server that runs now.
func (e *embedded) InProcessConn() (net.Conn, error) { return e.run.Load().server.InProcessConn() }

// beforeClose must be called without the store's lock, which a restart takes.
func (e *embedded) beforeClose(s *Store) {
	e.stopWatching()
	e.watching.Wait()
	s.countKeys()
}

// stop undoes as much as was started.
func (e *embedded) stop() error {
	for _, conn := range e.conns {
		conn.Close()
	}
	if run := e.run.Load(); run != nil {
		run.stop()
	}
	return e.lock.Unlock()
}

// countKeys lets a later start tell that a file of records is gone.
func (s *Store) countKeys() {
	if s.embedded.run.Load().healthy.Err() != nil {
		return // the server may count a write that failed
	}
	_ = s.do(context.Background(), "read", func(ctx context.Context) error {
		stream, err := s.js.Stream(ctx, recordStream)
		if err == nil {
			highWaterIn(s.dir, recordKeys).set(stream.CachedInfo().State.NumSubjects)
		}
		return err
	})
}
