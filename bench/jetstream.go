package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir-relay/weir/cmd/weir/load"
	"github.com/weir-relay/weir/event"
)

const (
	// jetStream is the server that stores messages, and syncs before each ack.
	jetStream = "jetstream"
	// atomicBatch is the most that nats-server takes in one by default.
	atomicBatch = 1000
)

// A jetPublisher sends until a time, and returns how many events that were once all are acknowledged.
type jetPublisher func(ctx context.Context, js jetstream.JetStream, events []event.Event, until time.Time) (int, error)

func (b *bench) storeInJetStream(publish jetPublisher) func(*server) ([]float64, error) {
	return func(s *server) ([]float64, error) {
		events, err := load.Events(0, eventSize)
		if err != nil {
			return nil, err
		}
		conn, err := (&natsBus{address: s.address, dir: b.org.Dir}).connect(nats.WriteBufferSize(natsWriteBuffer))
		if err != nil {
			return nil, err
		}
		defer conn.Close()
		js, err := jetstream.New(conn)
		if err != nil {
			return nil, err
		}
		ctx, cancel := context.WithTimeout(b.ctx, b.duration+time.Minute)
		defer cancel()
		stream, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "r", AllowAtomicPublish: true})
		if err != nil {
			return nil, err
		}
		start := time.Now()
		sent, err := publish(ctx, js, events, start.Add(b.duration))
		if err != nil {
			return nil, err
		}
		rate := float64(sent) / time.Since(start).Seconds()
		info, err := stream.Info(ctx)
		if err == nil && info.State.Msgs != uint64(sent) {
			err = fmt.Errorf("JetStream has %d of %d messages", info.State.Msgs, sent)
		}
		return []float64{rate}, err
	}
}

func publishAsync(ctx context.Context, js jetstream.JetStream, events []event.Event, until time.Time) (sent int, _ error) {
	for ; time.Now().Before(until); sent++ {
		if _, err := js.PublishAsync("r", events[sent%len(events)].Bytes(), jetstream.WithStallWait(time.Minute)); err != nil {
			return 0, err
		}
	}
	select {
	case <-js.PublishAsyncComplete():
		return sent, nil
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

func publishAtomic(ctx context.Context, js jetstream.JetStream, events []event.Event, until time.Time) (sent int, err error) {
	for ; err == nil && (sent%atomicBatch > 0 || time.Now().Before(until)); sent++ {
		m := &nats.Msg{Subject: "r", Data: events[sent%len(events)].Bytes(), Header: nats.Header{
			"Nats-Batch-Id": {strconv.Itoa(sent / atomicBatch)}, "Nats-Batch-Sequence": {strconv.Itoa(sent%atomicBatch + 1)},
		}}
		if (sent+1)%atomicBatch > 0 {
			err = js.Conn().PublishMsg(m)
		} else {
			m.Header.Set("Nats-Batch-Commit", "1")
			_, err = js.PublishMsg(ctx, m)
		}
	}
	return sent, err
}
