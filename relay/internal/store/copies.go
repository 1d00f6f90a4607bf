package store

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// This file gives every stream on an outside cluster one number of copies. The records' number
// is the store's, so that what a process was once told at its start changes nothing later.

const (
	defaultCopies = 3
	// These are the most that is reserved, in an account where every stream must have a size.
	maxRecordBytes, maxAuditBytes = 1 << 30, 64 << 20
	// listenTime is enough to hear from every other process that runs.
	listenTime = 1500 * time.Millisecond
)

// create makes the records or the audit log, in a form that the servers and the account allow.
func (s *Store) create(ctx context.Context, config jetstream.StreamConfig) (jetstream.Stream, error) {
	if s.Bus == nil {
		return s.js.CreateStream(ctx, config)
	}
	// Through a leaf node, only a refusal shows whether the servers behind it are a cluster.
	config.Replicas = cmp.Or(s.replicas, defaultCopies)
	for {
		stream, err := s.js.CreateStream(ctx, config)
		switch {
		case hasCode(err, errCodeLoneServer, errCodeNoTier) && s.replicas == 0 && config.Replicas > 1:
			config.Replicas, config.MaxBytes = 1, 0
		case hasCode(err, errCodeNeedsSize) && config.MaxBytes == 0:
			r, err := s.roomFor(ctx, config.Replicas)
			if err != nil {
				return nil, err
			}
			if config.Name == recordStream {
				config.MaxBytes = max(1, min(r.all/8, r.perStream, maxRecordBytes))
				config.Discard = jetstream.DiscardNew // to drop the oldest would forget revocations
			} else {
				config.MaxBytes = max(1, min(s.records.CachedInfo().Config.MaxBytes/4, maxAuditBytes))
			}
		case lacksRoom(err) && config.MaxBytes > minLogSize:
			config.MaxBytes /= 7 // and so leaves the logs some of a small server
		default:
			return stream, err
		}
	}
}

// streams describes those of the store, by name.
func (s *Store) streams() (map[string]*jetstream.StreamInfo, error) {
	all := map[string]*jetstream.StreamInfo{}
	return all, s.do(context.Background(), "read", func(ctx context.Context) error {
		list := s.js.ListStreams(ctx)
		for info := range list.Info() {
			if name := info.Config.Name; isLog(name) || name == recordStream || name == auditStream || name == leaseStream {
				all[name] = info
			}
		}
		return list.Err()
	})
}

// copies returns how many each stream is to have.
func (s *Store) copies() (int, error) {
	info, err := s.describe(recordStream)
	if err != nil {
		return 0, err
	}
	return info.Config.Replicas, nil
}

// settleCopies is for a start. Without --nats-replicas, all streams get as many as any has.
func (s *Store) settleCopies() error {
	streams, err := s.streams()
	if err != nil {
		return err
	}
	most, even := 0, true
	for _, info := range streams {
		most = max(most, info.Config.Replicas)
	}
	copies := cmp.Or(s.replicas, most)
	if copies < most && s.Bus.hearsOthers(listenTime) {
		s.warn("copies", fmt.Sprintf("the store keeps its %d copies, although this process has --nats-replicas %d; correct that, or to lower them stop every other process first", most, copies))
		copies = most
	}
	for _, info := range streams {
		even = even && settled(info.Config, copies) == nil
	}
	if even {
		return nil
	}
	if err := s.scale(copies); err != nil {
		return err
	}
	if copies < most {
		s.warn("copies", fmt.Sprintf("--nats-replicas has lowered the store's copies from %d to %d; if that was not meant, start again with --nats-replicas %[1]d", most, copies))
	}
	// The leases come last, since the cluster lock is among them.
	return s.settle(streams[leaseStream], copies)
}

// scale sets the copies of the streams that hold data.
func (s *Store) scale(copies int) error {
	_, err := s.lock.enter()
	defer s.lock.leave()
	if err != nil {
		return err
	}
	p, err := s.newPlan(nil, copies)
	if err == nil {
		err = s.fit(p) // an account is charged for each copy
	}
	if err != nil {
		return err
	}
	streams, err := s.streams()
	for name, info := range streams {
		if err == nil && name != leaseStream {
			err = s.settle(info, copies)
		}
	}
	return err
}

func (s *Store) settle(info *jetstream.StreamInfo, copies int) error {
	if info == nil { // it has no leader to describe it
		return s.explain("open", jetstream.ErrNoStreamResponse)
	}
	config := settled(info.Config, copies)
	if config == nil {
		return nil
	}
	return s.do(context.Background(), "set the copies of", func(ctx context.Context) error {
		_, err := s.js.UpdateStream(ctx, *config)
		return err
	})
}

// settled returns the settings that a stream should have, or nil if it has them.
func settled(config jetstream.StreamConfig, copies int) *jetstream.StreamConfig {
	direct := config.AllowDirect || isLog(config.Name)
	if config.Replicas == copies && config.AllowDirect == direct {
		return nil
	}
	config.Replicas, config.AllowDirect = copies, direct
	return &config
}
