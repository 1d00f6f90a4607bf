package client_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/identity"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/pla"
)

const goneQuiet = "() NOT FOLLOWED BY () WITHIN 10s BY station"

// An alarmLog is what a watch has yielded: the "n" of each match with the second it came in, and the gaps.
type alarmLog struct {
	t       *testing.T
	end     context.CancelFunc
	reading sync.WaitGroup
	alarms  []string
	gaps    []error
}

// logAlarms reads a watch, and pauses after each match.
func logAlarms(t *testing.T, cfg client.Config, pattern string, options client.WatchOptions, pause time.Duration) *alarmLog {
	ctx, cancel := context.WithCancel(t.Context())
	w, err := tb.Dial(t, cfg).Watch(ctx, "audit", pattern, options)
	tb.Check(t, err)
	l, began := &alarmLog{t: t, end: cancel}, time.Now()
	l.reading.Go(func() {
		for match, err := range w.All(ctx) {
			if err == nil {
				l.alarms = append(l.alarms, fmt.Sprint(match[0].Event.Get("n"), "@", int(time.Since(began).Seconds())))
				time.Sleep(pause)
			} else if errors.Is(err, client.ErrGap) {
				l.gaps = append(l.gaps, err)
			}
		}
	})
	return l
}

func (l *alarmLog) expect(want ...string) {
	l.t.Helper()
	l.end()
	l.reading.Wait()
	if !slices.Equal(l.alarms, want) {
		l.t.Errorf("got %v, want %v; the gaps are %v", l.alarms, want, l.gaps)
	}
}

func analyst(b *tb.Bed) client.Config {
	return b.Config(b.Issue("analyst", tb.Subscribe("*"), tb.Wide), "")
}

// readings publishes one every 5 seconds, with n as the second, and returns at the end.
func readings(t *testing.T, c *client.Client, station string, first, end int) {
	for n := first; n < end; n += 5 {
		_, err := c.Send(t.Context(), "audit", tb.Event(`{"station":%q,"n":%d}`, station, n))
		tb.Check(t, err)
		time.Sleep(5 * time.Second)
	}
}

func TestEachSilenceIsReportedOnceOnTheClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := tb.Start(t, tb.Memory(), "")
		c, cfg := b.Dial(b.Issue("gauge", tb.Publish("audit"))), analyst(b)
		prompt := logAlarms(t, cfg, goneQuiet, client.WatchOptions{}, 0)
		slow := logAlarms(t, cfg, goneQuiet, client.WatchOptions{}, 100*time.Second)
		early := logAlarms(t, cfg, goneQuiet, client.WatchOptions{Until: time.Now().Add(114 * time.Second)}, 0)
		late := logAlarms(t, cfg, goneQuiet, client.WatchOptions{Until: time.Now().Add(116 * time.Second)}, 0)
		readings(t, c, "mill", 0, 30)
		time.Sleep(30 * time.Second)
		readings(t, c, "mill", 60, 110)
		time.Sleep(5 * time.Minute)
		prompt.expect("25@37", "105@117")
		slow.expect("25@37", "105@137")
		early.expect("25@37")
		late.expect("25@37", "105@116")
	})
}

func TestAPublisherWithANewKeyHasNotGoneQuiet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := tb.Start(t, tb.Memory(), "")
		first := b.Issue("gauge", tb.Publish("audit"))
		rotated := b.Issue("gauge", tb.Publish("audit"), func(c *identity.Claims) { c.FirstID = first.Credential.ID() })
		l := logAlarms(t, analyst(b), "() NOT FOLLOWED BY () WITHIN 10s BY $publisher", client.WatchOptions{}, 0)
		readings(t, b.Dial(first), "mill", 0, 10)
		readings(t, b.Dial(rotated), "mill", 10, 30)
		readings(t, b.Dial(b.Issue("gauge", tb.Publish("audit"))), "namesake", 30, 60)
		l.expect("25@37")
	})
}

func TestWrongClocksRaiseAndHideNoAlarm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := tb.Start(t, tb.Memory(), "")
		r, cfg := b.Raw(b.Issue("gauge", tb.Publish("audit")), "audit"), analyst(b)
		signed := logAlarms(t, cfg, goneQuiet, client.WatchOptions{}, 0)
		claimed := logAlarms(t, cfg, goneQuiet, client.WatchOptions{Time: "t"}, 0)
		for n := range 60 {
			for station, skew := range []time.Duration{0, -25 * time.Second, 25 * time.Second, 0} {
				if station == 3 && n > 20 {
					continue
				}
				h := r.Header("audit")
				h.Time, h.Stream = time.Now().Add(skew), pla.StreamID{byte(station), byte(n)}
				if ack := r.Publish(h, tb.Event(`{"station":%d,"n":%d,"t":%d}`, station, n, time.Now().Add(skew*1e6).Unix())); ack.Stop != nil {
					t.Fatal(ack.Stop)
				}
			}
			time.Sleep(time.Second)
		}
		signed.expect("20@32")
		claimed.expect("20@32")
	})
}

func TestAnOutageStartsASilenceAnewOrMakesItDoubtful(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := tb.Start(t, tb.Memory(), "")
		c, cfg := b.Dial(b.Issue("gauge", tb.Publish("audit"))), analyst(b)
		quiet := logAlarms(t, cfg, goneQuiet, client.WatchOptions{}, 0)
		unanswered := logAlarms(t, cfg, "(station = 'dead') NOT FOLLOWED BY (ok) WITHIN 10s", client.WatchOptions{}, 0)
		tb.Check(t, c.Publish(t.Context(), "audit", tb.Event(`{"station":"dead","n":-1}`)))
		readings(t, c, "mill", 0, 5)
		b.Stop()
		time.Sleep(55 * time.Second)
		b.Run("")
		readings(t, c, "mill", 60, 120)
		unanswered.end()
		unanswered.reading.Wait()
		if len(unanswered.alarms) != 1 || !errors.Is(errors.Join(unanswered.gaps...), client.ErrDoubtful) {
			t.Errorf("got %v; the gaps are %v", unanswered.alarms, unanswered.gaps)
		}
		quiet.end()
		quiet.reading.Wait()
		if len(quiet.alarms) != 1 || quiet.alarms[0] < "-1@75" || quiet.alarms[0] > "-1@80" {
			t.Errorf("got %v, want the dead station a window after the outage", quiet.alarms)
		}
	})
}

// A stallingConn reads nothing for a time, as a process does that is paused.
type stallingConn struct {
	net.Conn
	until *atomic.Int64
}

func (c stallingConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	time.Sleep(time.Until(time.Unix(0, c.until.Load())))
	return n, err
}

func TestEventsThatWaitAtTheRelayAreNoSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := tb.Start(t, tb.Memory(), "")
		c, cfg := b.Dial(b.Issue("gauge", tb.Publish("audit"))), analyst(b)
		var until atomic.Int64
		dial := cfg.Dial
		cfg.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dial(ctx, network, address)
			return stallingConn{conn, &until}, err
		}
		l := logAlarms(t, cfg, "() NOT FOLLOWED BY () WITHIN 6s BY station", client.WatchOptions{Tolerance: -1}, 0)
		readings(t, c, "mill", 0, 10)
		until.Store(time.Now().Add(8 * time.Second).UnixNano())
		readings(t, c, "mill", 10, 40)
		time.Sleep(time.Minute)
		l.expect("35@41")
	})
}
