package store

import (
	"errors"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

func awaitHealth(t *testing.T, s *Store) {
	t.Helper()
	for end := time.Now().Add(time.Minute); s.Failure() != nil; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatal(s.Failure())
		}
	}
}

func TestManyReadersOverflowNothing(t *testing.T) {
	s := open(t, t.TempDir())
	l := openLog(t, s)
	check(t, l.Append(1, make([]byte, MaxEntry)))
	var readers sync.WaitGroup
	for range 400 {
		readers.Go(func() {
			if _, err := l.Get(1); err != nil {
				t.Error(err)
			}
		})
	}
	check(t, errors.Join(s.Put("a", nil), l.Append(2, []byte("x"))))
	readers.Wait()
	if n := s.embedded.run.Load().server.(*server.Server).NumSlowConsumers(); n > 0 {
		t.Errorf("%d connections overflowed", n)
	}
}

func TestStoreOutlivesItsServer(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	l := openLog(t, s)
	seq := uint64(1)
	check(t, l.Append(seq, []byte("entry")))
	for name, fail := range map[string]func(*server.Server){
		"server":    (*server.Server).Shutdown,
		"JetStream": func(n *server.Server) { check(t, n.ShutdownJetStream()) },
		"connection": func(n *server.Server) {
			conn := s.embedded.conns[0]
			lost := conn.StatusChanged(nats.RECONNECTING)
			id, err := conn.GetClientID()
			check(t, errors.Join(err, n.DisconnectClientByID(id)))
			<-lost
		},
		"server and log": func(n *server.Server) {
			s.mu.Lock() // keeps the restart waiting
			defer s.mu.Unlock()
			n.Shutdown()
			check(t, os.Truncate(firstBlock(dir, logPrefix+"a"), 10))
		},
	} {
		t.Log(name)
		fail(s.embedded.run.Load().server.(*server.Server))
		awaitHealth(t, s)
		seq++
		check(t, errors.Join(s.Put("a", nil), l.Append(seq, []byte("entry"))))
		_, err := l.Get(seq)
		check(t, err)
	}
}
