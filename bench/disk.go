package main

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/cmd/weir/load"
)

const (
	loneSize   = 95
	loneEvents = 2000
)

func (b *bench) storeDir() string { return filepath.Join(b.org.Dir, "operator", "store") }

// removeStore leaves a home whose relay has never run, so that no reader is told of a loss.
func (b *bench) removeStore() error {
	return errors.Join(os.RemoveAll(b.storeDir()), os.RemoveAll(b.storeDir()+".made"))
}

// disk measures what a lone event adds to the files of the store, beyond its own bytes.
func (b *bench) disk() ([]row, error) {
	one, err := b.loneOverhead(1)
	if err != nil {
		return nil, err
	}
	many, err := b.loneOverhead(100)
	return []row{{Case: "disk", Weir: one, Unit: "B/event"}, {Case: "disk-devices", Weir: many, Unit: "B/event"}}, err
}

func (b *bench) loneOverhead(publishers int) (_ float64, err error) {
	defer func() { err = errors.Join(err, b.removeStore()) }()
	if _, err := b.against(retaining, func(*server) ([]float64, error) { return nil, nil })(); err != nil {
		return 0, err
	}
	empty, err := sizeOf(b.storeDir())
	if err != nil {
		return 0, err
	}
	var own int64
	if _, err := b.against(retaining, func(s *server) (_ []float64, err error) {
		own, err = b.storeLone(s, publishers)
		return nil, err
	})(); err != nil {
		return 0, err
	}
	full, err := sizeOf(b.storeDir())
	return float64(full-empty-own) / loneEvents, err
}

// storeLone has publishers take turns, each after the last one's ack. It returns their events' bytes.
func (b *bench) storeLone(s *server, publishers int) (own int64, _ error) {
	events, err := load.Events(0, loneSize)
	if err != nil {
		return 0, err
	}
	clients := make([]*client.Client, publishers)
	for i := range clients {
		if clients[i], err = b.org.dial(b.ctx, client.Config{Relay: s.address}, false); err != nil {
			return 0, err
		}
		defer clients[i].Close()
	}
	for n := range loneEvents {
		e := events[n%len(events)]
		if err := clients[n%publishers].Publish(b.ctx, eventType, e); err != nil {
			return 0, err
		}
		own += int64(len(e.Bytes()))
	}
	return own, nil
}

func sizeOf(dir string) (size int64, _ error) {
	err := filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			size += info.Size()
		}
		return err
	})
	return size, err
}
