package main

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/client/pattern"
	"github.com/weir-relay/weir/event"
)

const (
	breach      = `(alarm = 'failed login' AND attempts > 2) FOLLOWED BY (operation = 'file change') WITHIN 1h BY host`
	patternKeys = 100_000
	// patternEvents are timed, after one that opens each key. They give half as many matches.
	patternEvents = 1_000_000
	patternRate   = 200_000 // by which the matcher's clock moves
)

// breaches returns a failed login for each host, and then pairs of events for hosts in a
// scattered order: a file change that ends a match, and a failed login that opens the next.
func breaches(hosts int) ([]event.Event, error) {
	const login = `{"host":"host-%07d","alarm":"failed login","attempts":3,"user":"svc-backup","source":"192.0.2.17"}`
	const change = `{"host":"host-%07d","operation":"file change","path":"/etc/ssh/sshd_config","user":"svc-backup"}`
	events := make([]event.Event, hosts+patternEvents)
	for i := range events {
		format, host := login, i
		if n := i - hosts; n >= 0 {
			format, host = []string{change, login}[n%2], n/2*7919%hosts
		}
		if err := events[i].UnmarshalJSON(fmt.Appendf(nil, format, host)); err != nil {
			return nil, err
		}
	}
	return events, nil
}

// pattern measures a pattern from publisher to match, and then its matcher alone, also with
// ten times the keys.
func (b *bench) pattern() ([]row, error) {
	rows := []row{{Case: "pattern", Unit: "events/s, over 100,000 open keys"}}
	for _, keys := range []int{patternKeys, 10 * patternKeys} {
		events, err := breaches(keys)
		if err != nil {
			return nil, err
		}
		trials := []trial{func() ([]float64, error) { return runMatcher(events, keys) }}
		if keys == patternKeys {
			trials = append(trials, b.against("weir", func(s *server) ([]float64, error) { return b.runWatch(s, events) }))
		}
		figures, err := b.alternate(min(b.rounds, 3), trials...)
		if err != nil {
			return nil, err
		}
		if keys == patternKeys {
			rows[0].Weir = figures[1][0]
		}
		rows = append(rows,
			row{Case: fmt.Sprint("pattern-", keys), Weir: figures[0][0], Unit: "ns/event"},
			row{Case: fmt.Sprint("pattern-memory-", keys), Weir: figures[0][1], Unit: "B/key"})
	}
	return rows, nil
}

// runMatcher holds what a [client.Watch] would.
func runMatcher(events []event.Event, keys int) ([]float64, error) {
	p, err := pattern.Parse(breach, eventType)
	if err != nil {
		return nil, err
	}
	before, matches := heapInUse(), 0
	m := pattern.NewMatcher[client.Message](p, pattern.Options{Tolerance: pattern.DefaultTolerance, Memory: 2 << 30})
	var now int64
	feed := func(events []event.Event) {
		for _, e := range events {
			now += int64(time.Second / patternRate)
			m.Add(&pattern.Input{Event: e, Type: eventType, Time: now}, func() (client.Message, int) {
				own, _ := event.Decode(bytes.Clone(e.Bytes())) // it is valid
				return client.Message{Event: own}, len(own.Bytes())
			})
			for m.Next(now) != nil {
				matches++
			}
		}
		for m.Next(pattern.End) != nil {
			matches++
		}
	}
	feed(events[:keys])
	start := time.Now()
	feed(events[keys:])
	took, held := time.Since(start), heapInUse()-before
	if matches != patternEvents/2 || m.Open() != keys || m.Lost() {
		return nil, fmt.Errorf("%d matches, %d open keys and the losses %v", matches, m.Open(), m.Losses())
	}
	return []float64{float64(took) / patternEvents, float64(held) / float64(keys)}, nil
}

// runWatch has the default options, and counts the time from the first event to the last
// match, so the wait for disorder is in it. Any gap fails the run.
func (b *bench) runWatch(s *server, events []event.Event) ([]float64, error) {
	ctx, cancel := context.WithTimeout(b.ctx, 2*time.Minute)
	defer cancel()
	cfg := client.Config{Relay: s.address}
	pub, err := b.org.dial(ctx, cfg, false)
	if err != nil {
		return nil, err
	}
	defer pub.Close()
	sub, err := b.org.dial(ctx, cfg, true)
	if err != nil {
		return nil, err
	}
	defer sub.Close()
	// The publisher stays only so far ahead, since a relay drops what a subscriber leaves unread.
	ahead := semaphore.NewWeighted(100_000)
	w, err := sub.Watch(ctx, eventType, breach, client.WatchOptions{OnEvents: func(n int) { ahead.Release(int64(n)) }})
	if err != nil {
		return nil, err
	}
	start := time.Now()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		for _, e := range events {
			if err := ahead.Acquire(ctx, 1); err != nil {
				return err
			}
			if _, err := pub.Send(ctx, eventType, e); err != nil {
				return err
			}
		}
		return pub.Flush(ctx)
	})
	group.Go(func() error {
		matches := 0
		for _, err := range w.All(ctx) {
			if matches++; err != nil || matches == patternEvents/2 {
				return err
			}
		}
		return client.ErrClosed
	})
	err = group.Wait()
	return []float64{float64(len(events)) / time.Since(start).Seconds()}, err
}
