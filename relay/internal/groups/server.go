package groups

import (
	"context"
	"crypto/rand"
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
)

// maxAnswering bounds the requests that a server is answering.
const maxAnswering = 4096

// A server is one process's time of keeping its relay's groups, and the register if that is here.
type server struct {
	*Service
	run         string
	ctx         context.Context
	end         context.CancelFunc
	superseded  atomic.Bool
	announced   atomic.Bool // the store names it as the one that may write
	answering   atomic.Int64
	registering chan struct{}
	keyLocks    [64]chan struct{}
	seed        maphash.Seed
	loaded      chan struct{}
	tasks       sync.WaitGroup
	restored    time.Time // when its store last was, or was lost
	recalled    sync.Map  // the ids of the relays that have registered their groups since

	groupsMu sync.Mutex
	groups   map[string]*group // by key
}

func newServer(ctx context.Context, s *Service) *server {
	sv := &server{Service: s, run: rand.Text(), registering: make(chan struct{}, 1), seed: maphash.MakeSeed(), loaded: make(chan struct{}), groups: map[string]*group{}}
	sv.ctx, sv.end = context.WithCancel(ctx)
	for i := range sv.keyLocks {
		sv.keyLocks[i] = make(chan struct{}, 1)
	}
	return sv
}

// serve returns once the server has ended, and its groups have saved what they can.
func (sv *server) serve() {
	if sv.takeOver() {
		for _, d := range sv.tables.definitions.all() {
			sv.start(d)
		}
		leftovers := sv.leftovers()
		sv.restored = sv.restoredAt()
		close(sv.loaded)
		sv.spawn(sv.recall)
		sv.spawn(sv.keepRegistered)
		sv.spawn(func() { sv.sweep(leftovers...) })
		<-sv.ctx.Done()
	}
	sv.server.Store(nil)
	sv.groupsMu.Lock()
	sv.end()
	sv.groupsMu.Unlock()
	sv.tasks.Wait()
}

// takeOver reads all that an earlier server has written, and keeps that from writing more.
func (sv *server) takeOver() bool {
	unlock, err := sv.setup.Records.Lock()
	defer unlock()
	if err != nil {
		return false
	}
	sv.server.Store(sv)
	return len(sv.tables.server.all()) == 0 || sv.announce() == nil
}

func (sv *server) announce() error {
	if !sv.onCluster() || sv.announced.Load() {
		return nil
	}
	err := sv.tables.server.put("run", &sv.run)
	sv.announced.Store(err == nil)
	return err
}

func (sv *server) supersede() {
	sv.superseded.Store(true)
	sv.end()
}

// write makes a change to the tables, unless another process has begun to serve.
func (sv *server) write(change func() error) *wire.Refusal {
	unlock, err := sv.setup.Records.Lock()
	defer unlock()
	if sv.superseded.Load() {
		return errNoServer
	}
	if err == nil {
		err = sv.announce()
	}
	if err == nil {
		err = change()
	}
	return sv.setup.Records.Refusal(err)
}

// spawn reports false if the server has ended.
func (sv *server) spawn(task func()) bool {
	sv.groupsMu.Lock()
	defer sv.groupsMu.Unlock()
	if sv.ctx.Err() != nil {
		return false
	}
	sv.tasks.Go(task)
	return true
}

// lockKey keeps a group from being made or deleted meanwhile. It returns nil if the server ends first.
func (sv *server) lockKey(key string) (unlock func()) {
	lock := sv.keyLocks[maphash.String(sv.seed, key)%uint64(len(sv.keyLocks))]
	if !async.Acquire(sv.ctx, lock) {
		return nil
	}
	return func() { <-lock }
}

func (sv *server) group(key string) *group {
	sv.groupsMu.Lock()
	defer sv.groupsMu.Unlock()
	return sv.groups[key]
}

func (sv *server) start(d *definition) {
	g := loadGroup(sv, d)
	sv.groupsMu.Lock()
	sv.groups[d.Entry.Key] = g
	sv.groupsMu.Unlock()
	if !sv.spawn(g.run) {
		close(g.stopped)
	}
}
