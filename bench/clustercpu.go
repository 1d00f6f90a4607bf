package main

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"
)

// The first process of the cluster takes all of these loads, and nobody subscribes.
var (
	loneRetained = clusterLoad{name: "cluster-lone", publishers: 1, awaited: true}
	manyRetained = clusterLoad{name: "cluster-lone-awaited", publishers: 100, awaited: true}
	loneLive     = clusterLoad{name: "cluster-live", publishers: 100, awaited: true}
	streamLive   = clusterLoad{name: "cluster-live", publishers: 1}
)

// clusterCPU measures the processor time of an event, without that of its publisher.
//
//	cluster-cpu            both processes of the relay and the three NATS servers; the peer is a relay with an embedded store
//	cluster-cpu-relay      only the two processes; the same peer
//	cluster-cpu-nats       only the NATS servers; the peer is those servers when JetStream's client publishes
//	cluster-cpu-floor      that last figure, which no relay can go below; the peer is the relay with an embedded store
//	cluster-cpu-bystander  the process that has no clients; the peer is the one that takes the events
//
// Those rows have one publisher that waits for each ack. With "-100" there are a hundred.
// The bystander also has rows for a type that is not retained: "-stream" has one publisher that does not
// wait, and "-live" a hundred that do.
func (b *bench) clusterCPU() (rows []row, err error) {
	c := &cluster{bench: b}
	defer func() { err = errors.Join(err, c.stop(), b.removeStore()) }()
	if err := c.launch(); err != nil {
		return nil, err
	}
	embedded, err := b.start(retainingNamed, loneRetained.name, manyRetained.name)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, embedded.stop()) }()
	for _, l := range []clusterLoad{loneRetained, manyRetained} {
		more, err := c.retainedCPU(l, embedded)
		if err != nil {
			return nil, err
		}
		rows = append(rows, more...)
	}
	sides, err := b.alternate(b.rounds, c.cpuOfWeir(streamLive), c.cpuOfWeir(loneLive))
	if err != nil {
		return nil, err
	}
	return append(rows, cpuRow("bystander-stream", sides[0][1], sides[0][0]), cpuRow("bystander-live", sides[1][1], sides[1][0])), nil
}

func cpuRow(name string, weir, peer float64) row {
	return lowerIsBetter("cluster-cpu-"+name, "µs/event", weir, peer)
}

func (c *cluster) retainedCPU(l clusterLoad, embedded *server) ([]row, error) {
	// A type's first events cost more, since each of them goes into every sample of the traffic.
	stream := clusterLoad{name: l.name, publishers: 1}
	if _, err := c.alternate(1, c.publishing(stream, c.publisherAt(c.processes[0]), new(atomic.Int64)), c.publishing(stream, c.publisherAt(embedded), new(atomic.Int64))); err != nil {
		return nil, err
	}
	sides, err := c.alternate(c.rounds, c.cpuOfWeir(l), c.cpuOf(l, c.publisherAt(embedded), embedded), c.cpuOf(l, c.jetPublisher, c.nodes...))
	if err != nil {
		return nil, err
	}
	taker, bystander, nats, alone, floor := sides[0][0], sides[0][1], sum(sides[0][2:]), sides[1][0], sum(sides[2])
	rows := []row{
		lowerIsBetter("cluster-cpu", "µs/event", taker+bystander+nats, alone), cpuRow("relay", taker+bystander, alone),
		cpuRow("nats", nats, floor), cpuRow("floor", floor, alone), cpuRow("bystander", bystander, taker),
	}
	if l == manyRetained {
		for i := range rows {
			rows[i].Case += "-100"
		}
	}
	return rows, nil
}

func sum(figures []float64) (total float64) {
	for _, f := range figures {
		total += f
	}
	return total
}

// cpuOfWeir gives the figures of the processes, and then of the NATS servers.
func (c *cluster) cpuOfWeir(l clusterLoad) trial {
	return c.cpuOf(l, c.publisherAt(c.processes[0]), slices.Concat(c.processes, c.nodes)...)
}

// cpuOf makes a trial that gives each server's microseconds for an event. It leaves out the
// connections and a first run, in which the publishers are new.
func (c *cluster) cpuOf(l clusterLoad, connect connector, servers ...*server) trial {
	return func() (figures []float64, _ error) {
		err := withPublishers(l, connect, func(all []publisher) error {
			var warm, sent atomic.Int64
			if err := c.publishAll(all, &warm); err != nil {
				return err
			}
			before, err := cpuTimes(servers)
			if err == nil {
				err = c.publishAll(all, &sent)
			}
			if err != nil {
				return err
			}
			time.Sleep(settleTime)
			figures, err = cpuTimes(servers)
			for i := range figures {
				figures[i] = (figures[i] - before[i]) / 1e3 / float64(sent.Load())
			}
			return err
		})
		return figures, err
	}
}

// settleTime lets the work that follows an ack count too.
const settleTime = 150 * time.Millisecond

func cpuTimes(servers []*server) (times []float64, _ error) {
	for _, s := range servers {
		t, err := s.ask("cpu")
		if err != nil {
			return nil, err
		}
		times = append(times, t)
	}
	return times, nil
}
