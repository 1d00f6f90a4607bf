package store

import (
	"context"
	"math"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	everything = math.MaxUint64
	readAhead  = 4 * MaxValue
)

// read visits what remains of a stream's last n messages, in order. The timeout is
// for each step, so a large store is not an error. The caller holds s.mu.
func (s *Store) read(name string, n uint64, visit func(m jetstream.Msg, seq uint64)) error {
	if s.release == nil {
		return ErrClosed
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	stream, err := s.js.Stream(ctx, name)
	if err != nil {
		return err
	}
	state := stream.CachedInfo().State
	if n == 0 || state.Msgs == 0 {
		return nil
	}
	consumer, err := stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
		DeliverPolicy:     jetstream.DeliverByStartSequencePolicy,
		OptStartSeq:       state.LastSeq - min(n, state.LastSeq) + 1,
		AckPolicy:         jetstream.AckNonePolicy,
		MemoryStorage:     true, // so that a full disk can still be read
		Replicas:          1,
		InactiveThreshold: 2 * timeout,
	})
	if err != nil {
		return err
	}
	defer s.dropConsumer(name, consumer.CachedInfo().Name)
	return readUntil(consumer, state.LastSeq, visit)
}

func readUntil(consumer jetstream.Consumer, last uint64, visit func(jetstream.Msg, uint64)) error {
	messages, err := consumer.Messages(jetstream.PullMaxBytes(readAhead))
	if err != nil {
		return err
	}
	defer messages.Stop()
	for count := uint64(1); ; count++ {
		m, err := messages.Next(jetstream.NextMaxWait(timeout))
		if err != nil {
			return err
		}
		at, err := m.Metadata()
		if err != nil {
			return err
		}
		if at.Sequence.Consumer != count {
			return errSkipped
		}
		if at.Sequence.Stream <= last {
			visit(m, at.Sequence.Stream)
		}
		if at.Sequence.Stream >= last {
			return nil
		}
	}
}

func (s *Store) dropConsumer(stream, name string) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	_ = s.js.DeleteConsumer(ctx, stream, name) // the server drops an idle one anyway
}
