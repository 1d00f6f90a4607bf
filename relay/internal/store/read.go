package store

import (
	"context"

	"github.com/nats-io/nats.go/jetstream"
)

// readAhead is asked for again once half of it is left, so that half must hold the largest message.
const readAhead = 3 << 20

// A visitor reports whether it wants the next message.
type visitor func(m jetstream.Msg, at *jetstream.MsgMetadata) bool

// read visits a stream's messages in order, from the number that first makes of the last one's. The
// timeout is for each step, so a large store is not an error. The caller holds s.mu.
func (s *Store) read(name string, first func(last uint64) uint64, visit visitor) error {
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
	if first(state.LastSeq) > state.LastSeq || state.Msgs == 0 {
		return nil
	}
	consumer, err := stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
		DeliverPolicy:     jetstream.DeliverByStartSequencePolicy,
		OptStartSeq:       first(state.LastSeq),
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

func readUntil(consumer jetstream.Consumer, last uint64, visit visitor) error {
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
		if at.Sequence.Stream > last || !visit(m, at) || at.Sequence.Stream == last {
			return nil
		}
	}
}

func (s *Store) dropConsumer(stream, name string) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	_ = s.js.DeleteConsumer(ctx, stream, name) // the server drops an idle one anyway
}
