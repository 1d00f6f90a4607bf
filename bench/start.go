package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/cmd/weir/load"
)

// retainingNamed is the server that retains the types named by its arguments.
const retainingNamed = "weir-retaining-named"

func policyRetaining(types []string) string {
	var text strings.Builder
	for _, name := range types {
		fmt.Fprintf(&text, "[[type]]\nname = %q\nretain = \"24h\"\n", name)
	}
	return text.String()
}

// startTypes measures a first start with few and with many retained types, and a restart once each has events.
func (b *bench) startTypes() (rows []row, _ error) {
	for _, n := range []int{b.retained / 10, b.retained} {
		times, err := b.alternate(min(b.rounds, 3), func() ([]float64, error) { return b.startTwice(n) })
		if err != nil {
			return nil, err
		}
		rows = append(rows,
			row{Case: fmt.Sprint("start-types-", n), Weir: times[0][0], Unit: "s"},
			row{Case: fmt.Sprint("restart-types-", n), Weir: times[0][1], Unit: "s"})
	}
	return rows, nil
}

func (b *bench) startTwice(retained int) (_ []float64, err error) {
	defer func() { err = errors.Join(err, b.removeStore()) }()
	types := []string{eventType}
	for n := 1; n < retained; n++ {
		types = append(types, fmt.Sprintf("%s.site%d", eventType, n))
	}
	s, first, err := b.timeStart(types)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(b.publishToEach(s, types), s.stop()); err != nil {
		return nil, err
	}
	s, second, err := b.timeStart(types)
	if err != nil {
		return nil, err
	}
	return []float64{first, second}, s.stop()
}

// startBacklog measures a start after a kill and after a clean stop, with a backlog and with ten times that.
func (b *bench) startBacklog() (rows []row, err error) {
	defer func() { err = errors.Join(err, b.removeStore()) }()
	stored := 0
	for _, backlog := range []int{b.backlog, 10 * b.backlog} {
		if err := b.storeAndKill(backlog - stored); err != nil {
			return nil, err
		}
		stored = backlog
		for _, after := range []string{"killed", "stopped"} {
			s, seconds, err := b.timeStart([]string{eventType})
			if err == nil {
				err = s.stop()
			}
			if err != nil {
				return nil, err
			}
			rows = append(rows, row{Case: fmt.Sprint("start-", after, "-", backlog), Weir: seconds, Unit: "s"})
		}
	}
	return rows, nil
}

func (b *bench) storeAndKill(events int) error {
	s, err := b.start(retainingNamed, eventType)
	if err != nil {
		return err
	}
	_, err = b.store(s, func(sent int) bool { return sent < events })
	return errors.Join(err, s.kill())
}

// timeStart counts the seconds until a new process has acknowledged a retained event, so that
// work which a relay puts off until its first event counts too.
func (b *bench) timeStart(types []string) (_ *server, seconds float64, _ error) {
	began := time.Now()
	s, err := b.start(retainingNamed, types...)
	if err != nil {
		return nil, 0, err
	}
	if err := b.publishToEach(s, types[:1]); err != nil {
		return nil, 0, errors.Join(err, s.stop())
	}
	return s, time.Since(began).Seconds(), nil
}

func (b *bench) publishToEach(s *server, types []string) error {
	events, err := load.Events(0, eventSize)
	if err != nil {
		return err
	}
	c, err := b.org.dial(b.ctx, client.Config{Relay: s.address}, false)
	if err != nil {
		return err
	}
	defer c.Close()
	for _, name := range types {
		if err := c.Publish(b.ctx, name, events[0]); err != nil {
			return err
		}
	}
	return nil
}
