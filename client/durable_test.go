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
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/internal/rawclient"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
)

// followFrom also returns the cursor that the subscription sends.
func (m *marker) followFrom(filterText string, from client.From) (*client.Subscription, *wire.Cursor) {
	sub := approving(m, func() (*client.Subscription, error) { return m.client.Follow(m.t.Context(), "quake", filterText, from) })
	m.SkipOthers = true // pings
	fetch, err := wire.ParseMessage[wire.Fetch](m.Next(wire.KindFetch))
	tb.Check(m.t, err)
	return sub, fetch.From
}

// placeLogs tells where logs start, for a cursor that has only Since.
func (m *marker) placeLogs(cursor *wire.Cursor, logs ...byte) {
	for _, log := range logs {
		m.Send((&wire.Stored{Subject: m.subject, Position: wire.Position{Log: wire.LogID{log}, Stamp: cursor.Since, Event: wire.WholeBatch}}).Append(nil))
	}
}

func (m *marker) outOfReach() {
	m.Send(wire.AppendMessage(nil, wire.KindGap, &wire.Gap{Subject: m.subject, Cause: *wire.Defer(wire.Unavailable, 0, "east is away")}))
}

// take reads up to most events, and passes over delays.
func (m *marker) take(sub *client.Subscription, most int) (got []int64) {
	ctx, cancel := context.WithTimeout(m.t.Context(), time.Second)
	defer cancel()
	for len(got) < most {
		message, err := sub.Next(ctx)
		if gap, _ := errors.AsType[*client.Gap](err); gap != nil && gap.Delayed {
			continue
		} else if ctx.Err() != nil {
			break
		}
		tb.Check(m.t, err)
		got = append(got, message.Event.Get("n").Int())
	}
	return got
}

func (m *marker) historyPath() string { return filepath.Join(m.home, "cursors", "d.history") }

// The stream goes to log 1, then 2, then 1 again, and each move repeats some events. This relay
// sends its logs from the start each time.
func TestEachEventComesOnceHoweverTheRunsAreCut(t *testing.T) {
	logs := map[byte][][2]int{1: {{0, 10}, {10, 20}, {35, 45}, {45, 60}}, 2: {{10, 15}, {15, 30}, {30, 45}}}
	const filterText = "n NOT IN (3, 12, 13, 17, 25, 36, 40)"
	for seed := range uint64(16) {
		withMarker(t, func(t *testing.T, m *marker) {
			random, from, start := rand.New(rand.NewPCG(seed, 0)), client.From{}, time.Now().UnixNano()
			if seed%2 == 0 {
				from.Durable = "d"
			}
			var got []int64
			for done := false; !done; m.pass(10 * time.Minute) {
				sub, cursor := m.followFrom(filterText, from)
				m.placeLogs(cursor, 1, 2)
				reached := [][]byte{{1, 2}, {2, 1}, {1}, {2}}[random.IntN(4)]
				if len(reached) == 1 {
					m.outOfReach()
				}
				for _, log := range reached {
					for i, events := range logs[log] {
						at := wire.Position{Log: wire.LogID{log}, Stamp: start + int64(i)}
						m.Send((&wire.Stored{Subject: m.subject, Position: at, Packet: m.packet(events[0], events[1])}).Append(nil))
						at.Event = wire.WholeBatch
						m.Send((&wire.Stored{Subject: m.subject, Position: at}).Append(nil))
					}
				}
				more := m.take(sub, 1+random.IntN(15))
				got, done = append(got, more...), len(more) == 0 && len(reached) == 2
				tb.Check(t, sub.Ack())
				if from.Durable == "" {
					from.Position = sub.Position()
				}
				m.take(sub, random.IntN(5)) // these are not acknowledged
				tb.Check(t, sub.Close())
			}
			if slices.Sort(got); len(got) != 53 || len(slices.Compact(slices.Clone(got))) != 53 {
				t.Errorf("seed %d: got %v", seed, got)
			}
		})
	}
}

func TestAnotherFilterGetsTheCopiesThatTheFirstLeftOut(t *testing.T) {
	withMarker(t, func(t *testing.T, m *marker) {
		sub, _ := m.followFrom("n <> 1", client.From{Durable: "d"})
		m.store(1, 0, 0, 3)
		m.expect(sub, "0 2")
		tb.Check(t, errors.Join(sub.Ack(), sub.Close()))
		sub, _ = m.followFrom("n >= 0", client.From{Durable: "d"})
		m.store(2, 0, 0, 4)
		m.expect(sub, "1 3")
	})
}

func TestAPositionOutlastsAFailoverThatStartsASecondLog(t *testing.T) {
	withMarker(t, func(_ *testing.T, m *marker) {
		sub, _ := m.followFrom("", client.From{})
		m.store(1, 0, 0, 3)
		m.expect(sub, "0 1 2")
		sub, _ = m.followFrom("", client.From{Position: sub.Position()})
		m.store(2, 0, 1, 4)
		m.expect(sub, "3")
	})
}

func TestAHistoryCountsOnlyWithItsOwnCursor(t *testing.T) {
	for name, c := range map[string]struct {
		change func(m *marker, cursorPath string, earlier []byte) error
		want   string
	}{
		"as saved":          {func(*marker, string, []byte) error { return nil }, ""},
		"an earlier cursor": {func(_ *marker, path string, earlier []byte) error { return os.WriteFile(path, earlier, 0o600) }, "2 3"},
		"no cursor":         {func(_ *marker, path string, _ []byte) error { return os.Remove(path) }, "0 1 2 3"},
		"cut short":         {func(m *marker, _ string, _ []byte) error { return os.Truncate(m.historyPath(), 30) }, "0 1 2 3"},
		"a released cursor": {func(_ *marker, path string, _ []byte) error {
			return os.WriteFile(path, []byte(`{"format":1,"type":"quake","cursor":{"since":"5"}}`), 0o600)
		}, "0 1 2 3"},
	} {
		t.Run(name, func(t *testing.T) {
			withMarker(t, func(t *testing.T, m *marker) {
				sub, _ := m.followFrom("", client.From{Durable: "d"})
				m.store(1, 0, 0, 4)
				m.take(sub, 2)
				tb.Check(t, sub.Ack())
				path := filepath.Join(m.home, "cursors", "d.json")
				earlier, err := os.ReadFile(path)
				m.take(sub, 2)
				tb.Check(t, errors.Join(err, sub.Ack(), sub.Close(), c.change(m, path, earlier)))
				sub, _ = m.followFrom("", client.From{Durable: "d"})
				m.store(2, 0, 0, 4)
				m.expect(sub, c.want)
			})
		})
	}
}

func TestAnAckWritesOnlyWhatIsNewAndCanMatter(t *testing.T) {
	const streams = 200
	for _, logs := range [][]byte{{1}, {1, 2}} {
		withMarker(t, func(t *testing.T, m *marker) {
			sub, cursor := m.followFrom("", client.From{Durable: "d"})
			m.placeLogs(cursor, logs...)
			if len(logs) > 1 {
				m.outOfReach()
			}
			size := func() int64 {
				tb.Check(t, sub.Ack())
				info, err := os.Stat(m.historyPath())
				if err != nil {
					return 0
				}
				return info.Size()
			}
			for range streams {
				m.stream = header(m.id)
				m.store(1, 0, 0, 1)
			}
			m.pass(15 * time.Minute)
			m.take(sub, streams-1)
			before := size()
			m.take(sub, 1)
			after, position := size(), len(sub.Position())
			if len(logs) == 1 && (after > 0 || position > 50) || len(logs) > 1 && (before < streams || after-before > 30 || position > 1400) {
				t.Errorf("with %d logs, the history grew from %d to %d bytes, and a position has %d", len(logs), before, after, position)
			}
		})
	}
}

func TestARunWithoutEventsSavesItsLogs(t *testing.T) {
	for _, finish := range []func(*marker, *client.Subscription){
		func(m *marker, sub *client.Subscription) { m.take(sub, 1) },
		func(m *marker, sub *client.Subscription) { tb.Check(m.t, sub.Ack()) },
	} {
		withMarker(t, func(t *testing.T, m *marker) {
			sub, cursor := m.followFrom("", client.From{Durable: "d"})
			m.placeLogs(cursor, 1, 2)
			synctest.Wait()
			finish(m, sub)
			tb.Check(t, sub.Close())
			if _, cursor = m.followFrom("", client.From{Durable: "d"}); len(cursor.Positions) != 2 {
				t.Errorf("the next run starts at %+v", cursor)
			}
		})
	}
}

func TestNoCursorPassesAGapThatWasNotReturned(t *testing.T) {
	withMarker(t, func(t *testing.T, m *marker) {
		sub, _ := m.followFrom("", client.From{Durable: "d"})
		at := wire.Position{Log: wire.LogID{1}, Stamp: time.Now().UnixNano()}
		packet := rawclient.SignLeaves(m.id.Key, m.stream, []byte("\x00\x04\x01n\x01\xff"), tb.Count(1, 2)[0].Bytes())
		m.Send((&wire.Stored{Subject: m.subject, Position: at, Packet: packet}).Append(nil))
		m.gap(3, "lost")
		m.store(2, 0, 0, 0)
		if _, err := sub.Next(t.Context()); !errors.Is(err, client.ErrSchema) {
			t.Fatalf("got %v before the gap for the first event", err)
		}
		tb.ExpectCount(t, sub, 1, 2)
		tb.Check(t, errors.Join(sub.Ack(), sub.Close()))
		if _, cursor := m.followFrom("", client.From{Durable: "d"}); len(cursor.Positions) != 1 {
			t.Errorf("the next run starts at %+v", cursor)
		}
	})
}

func TestLiveEventsThatWereOvertakenAreAGap(t *testing.T) {
	withMarker(t, func(_ *testing.T, m *marker) {
		sub := m.live(client.SpamMark)
		m.send(0, 3, 6)
		m.send(0, 3, 5)
		m.send(0, 6, 7)
		m.send(0, 0, 4)
		m.expect(sub, "3 4 5 6 replay:0")
	})
}

func TestALossNeverHidesInADelay(t *testing.T) {
	withMarker(t, func(t *testing.T, m *marker) {
		sub, _ := m.followFrom("", client.From{})
		for i := range 20 {
			m.Send(wire.AppendMessage(nil, wire.KindGap, &wire.Gap{Subject: m.subject, Cause: *wire.Defer(wire.Unavailable, 0, "%d", i)}))
		}
		m.Send(wire.AppendMessage(nil, wire.KindGap, &wire.Gap{Subject: m.subject, Events: 2, Cause: *wire.Refuse(wire.Listed, "banned")}))
		synctest.Wait()
		var gaps []string
		for range 9 {
			_, err := sub.Next(t.Context())
			gaps = append(gaps, fmt.Sprint(err))
		}
		if !strings.Contains(gaps[0], "until it is back") || gaps[8] != "gap: 2 events were missed (listed: banned)" {
			t.Errorf("got %q", gaps)
		}
	})
}

func TestCaughtUpFollowsTheBacklogOfEachConnection(t *testing.T) {
	withMarker(t, func(t *testing.T, m *marker) {
		m.catchingUp = true
		sub, _ := m.followFrom("", client.From{})
		check := func(want bool, when string) {
			t.Helper()
			if synctest.Wait(); sub.CaughtUp() != want {
				t.Fatalf("CaughtUp is %t %s", !want, when)
			}
		}
		for n := range 2 {
			m.expect(sub, "")
			check(false, "while the relay scans")
			m.store(1, 0, 2*n, 2*n+2)
			m.Send(wire.AppendFrame(nil, wire.KindCaughtUp, m.subject[:]))
			m.take(sub, 1)
			check(false, "before the last event")
			m.take(sub, 2)
			check(true, "after it")
			m.NetConn().Close()
			check(false, "in an outage")
			m.accept()
			m.approve(m.Next(wire.KindState))
			m.Next(wire.KindFetch)
			m.introduce(m.id)
		}
	})
}
