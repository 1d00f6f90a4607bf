package client_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/weir-relay/weir/client"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/relay/relaytest"
)

// Each run ends as by a kill: it has been given a match that it does not acknowledge, and its last save is cut short.
func TestADurableWatchGivesEachMatchUntilItIsAcknowledged(t *testing.T) {
	tb.Long(t)
	const rounds, hosts = 12, 3
	ctx, random := tb.Context(t), rand.New(rand.NewPCG(1, 2))
	r := relaytest.Start(t, relaytest.Retain("audit", "disk"))
	c, path := r.Client("app"), filepath.Join(r.Config("app").Home, "cursors", "d.pattern")
	var got, want []string
	for round := range rounds {
		for host := range hosts {
			if round > 0 {
				tb.Check(t, c.Publish(ctx, "disk", tb.Event(`{"host":%d,"n":%d}`, host, round)))
				want = append(want, fmt.Sprint(host, round-1, round))
			}
			tb.Check(t, c.Publish(ctx, "audit", tb.Event(`{"host":%d,"n":%d}`, host, round)))
		}
		toAck := random.IntN(len(want) - len(got) + 1)
		if round == rounds-1 {
			toAck = len(want) - len(got)
		}
		w, err := c.Watch(ctx, "audit", "() FOLLOWED BY disk() WITHIN 1h BY host", client.WatchOptions{Durable: "d", Since: time.Hour, Tolerance: -1})
		tb.Check(t, err)
		if len(got) < len(want) {
			for match, err := range w.All(ctx) {
				tb.Check(t, err)
				if toAck == 0 {
					break
				}
				tb.Check(t, w.Ack())
				got, toAck = append(got, fmt.Sprint(match[0].Event.Get("host"), match[0].Event.Get("n"), match[1].Event.Get("n"))), toAck-1
				if len(got) == len(want) {
					break
				}
			}
		}
		tb.Check(t, w.Close())
		text, err := os.ReadFile(path)
		tb.Check(t, err)
		tb.Check(t, os.WriteFile(path, append(text, `{"place":{"sources":{},"dropped":[1,2,3`...), 0o600))
	}
	if !slices.Equal(got, want) {
		t.Errorf(" got %q\nwant %q", got, want)
	}
}

func TestASilenceThatSpansARestartIsReportedAndStaysSealedOnDisk(t *testing.T) {
	ctx, r := tb.Context(t), relaytest.Start(t, relaytest.Retain("audit"))
	c, key := r.Client("app"), must(age.GenerateX25519Identity())
	sealer := must(c.NewSealer(client.Sealing{Recipients: []age.Recipient{key.Recipient()}, Seal: []string{"station"}}))
	tb.Check(t, c.Publish(ctx, "audit", must(sealer.Seal("audit", tb.Event(`{"station":"secret mill"}`)))))

	first, stop := context.WithCancel(ctx)
	defer stop()
	options := client.WatchOptions{Durable: "d", Since: time.Hour, Opener: client.NewOpener(key), OnEvents: func(int) { stop() }}
	const quiet = "() NOT FOLLOWED BY () WITHIN 10ms BY station"
	for match, err := range must(c.Watch(ctx, "audit", quiet, options)).All(first) {
		if !errors.Is(err, context.Canceled) {
			t.Fatalf("got %v, %v", match, err)
		}
	}
	saved := string(must(os.ReadFile(filepath.Join(r.Config("app").Home, "cursors", "d.pattern"))))
	if !strings.Contains(saved, `"event"`) || strings.Contains(saved, "secret mill") {
		t.Errorf("the file has %s", saved)
	}
	options.Tolerance, options.OnEvents = -1, func(int) { t.Error("the event was read again") }
	for match, err := range must(c.Watch(ctx, "audit", quiet, options)).All(ctx) {
		if err != nil || match[0].Event.Get("station").Text() != "secret mill" {
			t.Fatalf("got %v, %v", match, err)
		}
		break
	}
}
