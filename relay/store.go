package relay

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"time"

	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/records"
	"github.com/weir-relay/weir/relay/internal/store"
)

// openStore also loads what a restore has left in the home.
func openStore(h *home.Home, cluster NATS, log *slog.Logger) (*store.Store, error) {
	self, err := h.RelayIdentity() // a home that cannot run a relay is to get no store
	if err != nil {
		return nil, err
	}
	var (
		s        *store.Store
		restored bool
	)
	if cluster.URL != "" {
		unread := store.IsEmbedded(h.StoreDir())
		s, err = store.Join(store.Servers(cluster), self.Key, h.StoreDir(), log, func(s *store.Store) (err error) {
			unread = false
			if restored, err = s.Restore(time.Now(), h.RestorePath()); restored || err != nil {
				return err
			}
			moved, err := s.Adopt(h.StoreDir())
			if moved && err == nil {
				log.Info("moved the store onto the NATS cluster")
			}
			return err
		})
		if unread && err == nil {
			log.Warn("the NATS cluster already has this relay's store, so the home's own was not loaded; repeat any change that only it had")
		}
	} else if s, err = store.Open(h.StoreDir()); err == nil {
		if restored, err = s.Restore(time.Now(), h.RestorePath()); err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	if err != nil {
		return nil, err
	}
	switch err := os.Remove(h.RestorePath()); {
	case err == nil && !restored:
		log.Warn("the NATS cluster already has this relay's store, so the backup's was not loaded")
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// apply takes in what the site's other processes have stored.
func (r *Relay) apply(records []records.Record) {
	now := time.Now()
	r.defence.Apply(records)
	for _, record := range records {
		r.catalog.Apply(now, record)
	}
}
