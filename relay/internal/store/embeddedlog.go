package store

import (
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// duplicateWindow is the least that NATS takes. At a start it reads every message within it.
const duplicateWindow = 100 * time.Millisecond

// An embeddedLog is what all handles of one log share.
type embeddedLog struct {
	reader atomic.Pointer[jetstream.Stream] // on the connection for reads

	appending sync.Mutex
	confirmed uint64     // the number of the last entry that this process has appended
	sureIn    *serverRun // in which no other can have followed it
}

func (e *embedded) logNamed(name string) *embeddedLog {
	l, _ := e.logs.LoadOrStore(name, new(embeddedLog))
	return l.(*embeddedLog)
}

// append has the server check an entry's number only if that is in doubt, since it stores the
// header that asks for it.
func (e *embedded) append(to *Log, seq uint64, m *nats.Msg) error {
	s, l, run := to.store, e.logNamed(to.name), e.run.Load()
	l.appending.Lock()
	defer l.appending.Unlock()
	follows := l.confirmed > 0 && seq == l.confirmed+1
	var options []jetstream.PublishOpt
	if !follows || l.sureIn != run {
		options = append(options, jetstream.WithExpectLastSequence(seq-1))
	}
	l.sureIn = nil
	got, err := s.publish(m, options...)
	if follows && errors.Is(err, ErrConflict) {
		if err := to.padTo(l.confirmed); err != nil {
			return err
		}
		got, err = s.publish(m, options...)
	}
	if err != nil {
		return err
	}
	if got != seq {
		return s.explain("write to", ErrConflict)
	}
	l.confirmed, l.sureIn = seq, run
	return nil
}

// padTo puts empty messages where a restart of the server found a log's end damaged, since this
// process counts on those numbers.
func (l *Log) padTo(last uint64) error {
	span, err := l.store.span(l.name)
	for seq := span.Last; err == nil && seq < last; {
		seq, err = l.store.publish(&nats.Msg{Subject: l.subject}, jetstream.WithExpectLastSequence(seq))
	}
	return err
}

// get is the only way to read an embedded log, since it checks the block first.
func (e *embedded) get(ctx context.Context, name string, seq uint64) (*jetstream.RawStreamMsg, error) {
	if err := e.run.Load().old.checkRange(name, seq, seq); err != nil {
		return nil, err
	}
	l := e.logNamed(name)
	if l.reader.Load() == nil {
		stream, err := e.reads.Stream(ctx, name)
		if err != nil {
			return nil, err
		}
		l.reader.Store(&stream)
	}
	m, err := (*l.reader.Load()).GetMsg(ctx, seq)
	if err == nil && len(m.Data) == 0 {
		return nil, jetstream.ErrMsgNotFound
	}
	return m, err
}

// beforeTrim checks the blocks that NATS may load to remove their entries.
func (e *embedded) beforeTrim(name string) error {
	if err := e.run.Load().old.checkRange(name, 0, math.MaxUint64); err != nil {
		return explain("check", e.dir, err)
	}
	return nil
}
