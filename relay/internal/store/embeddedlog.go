package store

import (
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// storedSubject replaces the subject that each message of an embedded log would carry on disk.
	storedSubject = "w"
	// duplicateWindow is the least that NATS takes. At a start it reads every message within it.
	duplicateWindow = 100 * time.Millisecond
)

// tuneLog adds what only a log on an embedded server has.
func tuneLog(config *jetstream.StreamConfig) {
	config.SubjectTransform = &jetstream.SubjectTransformConfig{Source: config.Subjects[0], Destination: storedSubject}
	config.Duplicates = duplicateWindow
	config.AllowDirect = true // on a cluster, a replica that is behind would say that an entry is missing
}

// An embeddedLog is what all handles of one log share.
type embeddedLog struct {
	appending sync.Mutex
	next      uint64 // the number that the next entry will get, or 0 if that is in doubt
}

func (s *Store) embeddedLog(name string) *embeddedLog {
	l, _ := s.logs.LoadOrStore(name, new(embeddedLog))
	return l.(*embeddedLog)
}

// append has the server check an entry's number only if that is in doubt, since it stores the
// header that asks for it.
func (l *embeddedLog) append(s *Store, seq uint64, m *nats.Msg) error {
	l.appending.Lock()
	defer l.appending.Unlock()
	var options []jetstream.PublishOpt
	if seq != l.next {
		options = append(options, jetstream.WithExpectLastSequence(seq-1))
	}
	l.next = 0
	got, err := s.publish(m, options...)
	if err != nil {
		return err
	}
	if got != seq {
		return s.explain("write to", ErrConflict)
	}
	l.next = seq + 1
	return nil
}
