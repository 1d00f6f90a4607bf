package store

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"

	"github.com/weir-relay/weir/identity/home"
)

// OpenHome opens a home's store, which is on the servers if they have a URL, and else embedded.
// It loads any backup that `weir restore` has left in the home.
func OpenHome(h *home.Home, servers Servers, log *slog.Logger) (*Store, error) {
	self, err := h.RelayIdentity() // a home that cannot run a relay is to get no store
	if err != nil {
		return nil, err
	}
	var s *Store
	if servers.URL != "" {
		s, err = Join(servers, self.Key, h.StoreDir(), h.RestorePath(), log)
	} else {
		s, err = Open(h.StoreDir())
	}
	if err != nil {
		return nil, err
	}
	for _, lost := range s.damage {
		log.Warn("dropped what a crash cut short or the disk damaged; subscribers are told of any gap", "lost", lost)
	}
	if !exists(h.RestorePath()) {
		return s, nil
	}
	if servers.URL == "" {
		err = s.restore(h.RestorePath())
	}
	if err == nil {
		err = os.Remove(h.RestorePath())
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) { // processes may share a home
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// exists reports true if it cannot tell, so that the cause shows when the file is opened.
func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}
