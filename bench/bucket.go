package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// This file is the peer of the current case: a JetStream KV bucket.

const bucket, bucketStream, bucketSubjects = "r", "KV_r", "$KV.r."

// readBucket returns the values a second that a watcher reads, and then those of the other ways to read them all.
func (b *bench) readBucket(s *server) (rates []float64, _ error) {
	ctx, cancel := context.WithTimeout(b.ctx, 10*time.Minute)
	defer cancel()
	connected := func(work func(context.Context, jetstream.JetStream) error) error {
		conn, err := (&natsBus{address: s.address, dir: b.org.Dir}).connect(nats.WriteBufferSize(natsWriteBuffer))
		if err != nil {
			return err
		}
		defer conn.Close()
		js, err := jetstream.New(conn)
		if err != nil {
			return err
		}
		return work(ctx, js)
	}
	if err := connected(b.fillBucket); err != nil {
		return nil, err
	}
	for _, read := range []func(context.Context, jetstream.JetStream) error{b.watchBucket, b.consumeBucket, b.getBucket} {
		rate, err := b.medianRate(func() error { return connected(read) })
		if err != nil {
			return nil, err
		}
		rates = slices.Concat(rates, rate)
	}
	return rates, nil
}

// fillBucket writes as Put does, without waiting for each ack.
func (b *bench) fillBucket(ctx context.Context, js jetstream.JetStream) error {
	if _, err := js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: bucket}); err != nil {
		return err
	}
	for n := range b.values {
		e, err := stationValue(n)
		if err == nil {
			_, err = js.PublishAsync(bucketSubjects+stationName(n), e.Bytes(), jetstream.WithStallWait(time.Minute))
		}
		if err != nil {
			return err
		}
	}
	select {
	case <-js.PublishAsyncComplete():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (b *bench) watchBucket(ctx context.Context, js jetstream.JetStream) error {
	kv, err := js.KeyValue(ctx, bucket)
	if err != nil {
		return err
	}
	watcher, err := kv.WatchAll(ctx)
	if err != nil {
		return err
	}
	read := 0
	for <-watcher.Updates() != nil {
		read++
	}
	return errors.Join(b.wantAllValues(read), watcher.Stop())
}

// consumeBucket reads the whole stream, which has only the last value of each key.
func (b *bench) consumeBucket(ctx context.Context, js jetstream.JetStream) error {
	consumer, err := js.OrderedConsumer(ctx, bucketStream, jetstream.OrderedConsumerConfig{})
	if err != nil {
		return err
	}
	messages, err := consumer.Messages(jetstream.PullMaxMessages(inFlight))
	if err != nil {
		return err
	}
	defer messages.Stop()
	for range b.values {
		if _, err := messages.Next(jetstream.NextContext(ctx)); err != nil {
			return err
		}
	}
	return nil
}

// getBucket reads the stream by direct gets of many messages, which need no consumer.
func (b *bench) getBucket(ctx context.Context, js jetstream.JetStream) error {
	inbox := nats.NewInbox()
	answers, err := js.Conn().SubscribeSync(inbox)
	if err != nil {
		return err
	}
	for read := 0; read < b.values; {
		request := fmt.Appendf(nil, `{"seq":%d,"batch":%d}`, read+1, inFlight)
		if err := js.Conn().PublishRequest("$JS.API.DIRECT.GET."+bucketStream, inbox, request); err != nil {
			return err
		}
		m, err := answers.NextMsgWithContext(ctx)
		for ; err == nil && len(m.Data) > 0; read++ {
			m, err = answers.NextMsgWithContext(ctx)
		}
		if err != nil {
			return err
		}
		if status := m.Header.Get("Status"); status != "204" { // the end of a batch
			return fmt.Errorf("a direct get has the status %q after %d values", status, read)
		}
	}
	return nil
}
