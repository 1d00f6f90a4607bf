package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/event"
)

const (
	// keeping is the server that has keepingPolicy.
	keeping       = "weir-keeping"
	keepingPolicy = `type = [{name = "` + eventType + `", key = ["station"]}]`

	loneWriters = 100
	keyMatches  = 10
	keyQueries  = 200
)

func stationName(n int) string { return fmt.Sprintf("st-%07d", n) }

// stationValue returns the value of the nth key, which has about eventSize bytes.
func stationValue(n int) (event.Event, error) {
	return event.ParseJSON(fmt.Appendf(nil, `{"station":%q,"river":"river-%03d","level":%d.25,"flow":%d,"rising":%t,"status":"normal","time":"2026-03-01T12:00:00Z"}`,
		stationName(n), n%500, n%9, n%1000, n%3 == 0))
}

func (b *bench) current() ([]row, error) {
	weirSide := func(write func(*server, int) error) trial {
		return b.onNewDisk(keeping, func(s *server) ([]float64, error) {
			if err := write(s, b.values); err != nil {
				return nil, err
			}
			return b.medianRate(func() error { return b.readValues(s) })
		})
	}
	// A round takes long to write, and so reads several times.
	sides, err := b.alternate(min(b.rounds, 3), weirSide(b.writeBursts), weirSide(b.writeLone), b.onNewDisk(jetStream, b.readBucket))
	if err != nil {
		return nil, err
	}
	fastest := slices.Max(sides[2])
	return []row{
		higherIsBetter("current", "values/s", sides[0][0], fastest),
		higherIsBetter("current-lone", "values/s", sides[1][0], fastest),
		higherIsBetter("current-watch", "values/s", sides[0][0], sides[2][0]),
	}, nil
}

// medianRate returns how many of b.values a second read takes.
func (b *bench) medianRate(read func() error) ([]float64, error) {
	rates, err := b.alternate(min(b.rounds, 3), func() ([]float64, error) {
		start := time.Now()
		err := read()
		return []float64{float64(b.values) / time.Since(start).Seconds()}, err
	})
	if err != nil {
		return nil, err
	}
	return rates[0], nil
}

// writeValues gives a value to every nth key below a count, from a first, as a new publisher.
func (b *bench) writeValues(s *server, first, nth, count int, lone bool) error {
	c, err := b.org.dial(b.ctx, client.Config{Relay: s.address}, false)
	if err != nil {
		return err
	}
	defer c.Close()
	for n := first; n < count; n += nth {
		e, err := stationValue(n)
		if err == nil {
			_, err = c.Send(b.ctx, eventType, e)
		}
		if err == nil && lone {
			err = c.Flush(b.ctx)
		}
		if err != nil {
			return err
		}
	}
	return c.Flush(b.ctx)
}

func (b *bench) writeBursts(s *server, count int) error { return b.writeValues(s, 0, 1, count, false) }

func (b *bench) writeLone(s *server, count int) error {
	var writers errgroup.Group
	for first := range loneWriters {
		writers.Go(func() error { return b.writeValues(s, first, loneWriters, count, true) })
	}
	return writers.Wait()
}

// readValues connects anew, so that it has verified nothing before.
func (b *bench) readValues(s *server) error {
	c, err := b.org.dial(b.ctx, client.Config{Relay: s.address}, true)
	if err != nil {
		return err
	}
	defer c.Close()
	values, err := c.ReadValues(b.ctx, eventType, "", client.SpamMark)
	if err != nil {
		return err
	}
	for read := 0; ; read++ {
		if _, err := values.Next(b.ctx); errors.Is(err, io.EOF) {
			return b.wantAllValues(read)
		} else if err != nil {
			return err
		}
	}
}

func (b *bench) wantAllValues(read int) error {
	if read != b.values {
		return fmt.Errorf("%d of %d values were read", read, b.values)
	}
	return nil
}

// currentKey measures a search by key among few and many values, and the memory that they take.
func (b *bench) currentKey() ([]row, error) {
	few, many := b.values/10, b.values*10
	var sizes []trial
	for _, count := range []int{few, b.values, many} {
		sizes = append(sizes, b.onNewDisk(keeping, func(s *server) ([]float64, error) {
			memory, err := s.rise("memory", func() error { return b.writeBursts(s, count) })
			if err != nil {
				return nil, err
			}
			took, err := b.searchKeys(s, count)
			return []float64{float64(took) / float64(time.Microsecond), memory / float64(count)}, err
		}))
	}
	sides, err := b.alternate(min(b.rounds, 3), sizes...)
	if err != nil {
		return nil, err
	}
	return []row{
		lowerIsBetter("current-key", "µs", sides[2][0], sides[0][0]),
		{Case: fmt.Sprint("current-memory-", b.values), Weir: sides[1][1], Unit: "B"},
		{Case: fmt.Sprint("current-memory-", many), Weir: sides[2][1], Unit: "B"},
	}, nil
}

// searchKeys returns the median time to get some keys that lie far apart, and are others each time.
func (b *bench) searchKeys(s *server, count int) (time.Duration, error) {
	c, err := b.org.dial(b.ctx, client.Config{Relay: s.address}, true)
	if err != nil {
		return 0, err
	}
	defer c.Close()
	var times []time.Duration
	for query := range keyQueries {
		var names []string
		for i := range keyMatches {
			names = append(names, stationName((i*count/keyMatches+query*7919)%count))
		}
		start := time.Now()
		values, err := c.Get(b.ctx, eventType, "station IN ('"+strings.Join(names, "', '")+"')")
		times = append(times, time.Since(start))
		if err != nil {
			return 0, err
		}
		if len(values) != keyMatches {
			return 0, fmt.Errorf("%d values match %d keys", len(values), keyMatches)
		}
	}
	slices.Sort(times)
	return times[len(times)/2], nil
}
