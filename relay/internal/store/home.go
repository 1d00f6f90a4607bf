package store

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"

	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/safefile"
)

// markerSuffix names a file beside the store's folder, by which a home knows that it has had one.
const markerSuffix = ".made"

// OpenHome opens a home's store, which is on the servers if they have a URL, and else embedded.
// It loads any backup that `weir restore` has left in the home.
func OpenHome(h *home.Home, servers Servers, log *slog.Logger) (*Store, error) {
	self, err := h.RelayIdentity() // a home that cannot run a relay is to get no store
	if err != nil {
		return nil, err
	}
	removeAbandonedSnapshots(h.StoreDir())
	marker := h.StoreDir() + markerSuffix
	// NATS makes its files as whoever runs it.
	defer h.GiveBack() //nolint:errcheck // closing tries again, and reports it
	var s *Store
	if servers.URL != "" {
		s, err = Join(servers, self.Key, h.StoreDir(), h.RestorePath(), log)
	} else {
		s, err = openEmbedded(h.StoreDir(), log, exists(marker) && !exists(h.RestorePath()))
	}
	if err != nil {
		return nil, err
	}
	release := s.release
	s.release = func() error { return errors.Join(release(), h.GiveBack()) }
	if !exists(marker) {
		if err := safefile.Replace(marker, []byte("This home has had a store. If that is gone, the relay tells its readers of a gap.\n")); err != nil {
			log.Warn("cannot note that this home has a store, and will try at the next start", "error", err)
		}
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

// noteLoss comes before a new store is complete, so that no crash can leave one which does not know.
func (s *Store) noteLoss(log *slog.Logger) error {
	log.Error("this home's store is gone, so the relay starts with an empty one: its stored events, bans, revocations and invites are lost, "+
		"and durable subscribers are told of a gap; restore a backup to get them back", "folder", s.dir)
	return s.setRestored()
}

// exists reports true if it cannot tell, so that the cause shows when the file is opened.
func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}
