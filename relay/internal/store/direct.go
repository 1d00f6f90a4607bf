package store

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// This file reads a log on an outside cluster. Any replica answers a direct request, with the bytes
// as they are. The leader's answer is in base64, which a leaf node's link refuses past [MaxBatch].

const (
	// A range ends with the entry that brings it to rangeBytes.
	rangeBytes   = 128 << 10
	rangeEntries = 256
	// replicaTime is how long a replica has to answer before the leader is asked.
	replicaTime = 2 * time.Second
)

// Range returns the entry seq and some that follow it, up to last, for one round trip. It returns
// [ErrMissing] if there is no entry seq.
func (l *Log) Range(seq, last uint64) ([][]byte, error) {
	s := l.store
	if s.Bus == nil {
		entry, err := l.Get(seq)
		if err != nil {
			return nil, err
		}
		return [][]byte{entry}, nil
	}
	s.logReads <- struct{}{}
	defer func() { <-s.logReads }()
	var entries [][]byte
	err := s.do(context.Background(), "read", func(ctx context.Context) (err error) {
		entries = l.askReplica(ctx, seq, min(last-seq+1, rangeEntries))
		if len(entries) == 0 { // the replica may be behind
			entries, err = l.askLeader(ctx, seq)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	for i, sealed := range entries {
		if entries[i], err = s.sealer.open(sealed, associatedData(l.subject, seq+uint64(i))); err != nil {
			entries = entries[:i]
			break
		}
	}
	if len(entries) == 0 {
		return nil, ErrMissing
	}
	return entries, nil
}

// askReplica returns up to count entries from seq on, and stops at the first that does not come.
func (l *Log) askReplica(ctx context.Context, seq, count uint64) (entries [][]byte) {
	ctx, cancel := context.WithTimeout(ctx, replicaTime)
	defer cancel()
	conn, subject := l.store.Bus.conn, jetstream.DefaultAPIPrefix+"DIRECT.GET."+l.name
	isNext := func(m *nats.Msg) bool {
		return m.Header.Get(jetstream.SequenceHeader) == strconv.FormatUint(seq+uint64(len(entries)), 10)
	}
	if count == 1 { // this needs no subscription, which every server would be told of
		if m, err := conn.RequestWithContext(ctx, subject, fmt.Appendf(nil, `{"seq":%d}`, seq)); err == nil && isNext(m) {
			return [][]byte{m.Data}
		}
		return nil
	}
	answers, err := l.store.Bus.ask(subject, fmt.Appendf(nil, `{"seq":%d,"batch":%d,"max_bytes":%d}`, seq, count, rangeBytes))
	if err != nil {
		return nil
	}
	defer func() { _ = answers.Unsubscribe() }()
	for {
		m, err := answers.NextMsgWithContext(ctx)
		if err != nil || !isNext(m) {
			return entries
		}
		entries = append(entries, m.Data)
		if m.Header.Get("Nats-Num-Pending") == "" { // a server before 2.11 sends only one
			return entries
		}
	}
}

// askLeader returns the entry seq, if there is one. The client library would ask a replica.
func (l *Log) askLeader(ctx context.Context, seq uint64) ([][]byte, error) {
	subject := jetstream.DefaultAPIPrefix + "STREAM.MSG.GET." + l.name
	m, err := l.store.Bus.conn.RequestWithContext(ctx, subject, fmt.Appendf(nil, `{"seq":%d}`, seq))
	if err != nil {
		return nil, err
	}
	var answer struct {
		Error   *jetstream.APIError `json:"error"`
		Message struct {
			Data []byte `json:"data"`
		} `json:"message"`
	}
	switch err := json.Unmarshal(m.Data, &answer); {
	case err != nil:
		return nil, err
	case answer.Error == nil:
		return [][]byte{answer.Message.Data}, nil
	case errors.Is(answer.Error, jetstream.ErrMsgNotFound):
		return nil, nil
	default:
		return nil, answer.Error
	}
}
