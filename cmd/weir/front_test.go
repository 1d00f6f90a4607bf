package main

import (
	"io"
	"net"
	"path/filepath"
	"sync/atomic"

	"github.com/weir-relay/weir/identity/home"
)

// A front is a steady address for a user's relay, which takes a new port each time
// that it starts. While no relay runs, the front hangs up.
type front struct {
	address   string
	delivered atomic.Int64 // bytes from the relay
	stalled   atomic.Pointer[chan struct{}]
}

func (u user) newFront() *front {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	must(u.t, err)
	u.cleanup(func() { ln.Close() })
	f := &front{address: ln.Addr().String()}
	go func() {
		for {
			conn, err := ln.Accept()
			if err != nil {
				return
			}
			go f.forward(conn, filepath.Join(u.dir, ".weir"))
		}
	}()
	return f
}

func (f *front) forward(conn net.Conn, dir string) {
	defer conn.Close()
	h, err := home.Open(dir, home.Lock{})
	if err != nil {
		return
	}
	run := h.LastRun()
	if stopped := run.Policy == ""; stopped {
		return
	}
	relay, err := net.Dial("tcp", run.Address)
	if err != nil {
		return
	}
	// However a copy ends, the other side learns of it by the close.
	go func() {
		_, _ = io.Copy(relay, conn)
		relay.Close()
	}()
	_, _ = io.Copy(io.MultiWriter(f, conn), relay)
}

// stall keeps back what the relay sends. The function that it returns loses all that, with its connections.
func (f *front) stall() (cut func()) {
	over := make(chan struct{})
	f.stalled.Store(&over)
	return func() {
		f.stalled.Store(nil)
		close(over)
	}
}

func (f *front) Write(b []byte) (int, error) {
	if over := f.stalled.Load(); over != nil {
		<-*over
		return 0, net.ErrClosed
	}
	f.delivered.Add(int64(len(b)))
	return len(b), nil
}
