package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/cmd/weir/load"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/relay"
)

const (
	// clusterNode is one of three NATS servers, and clusterProcess one of two processes of a relay on them.
	clusterNode    = "cluster-node"
	clusterProcess = "cluster-process"
	nodes          = 3
)

// A clusterLoad is one way to publish. Its name is also that of its type and its stream.
type clusterLoad struct {
	name       string
	publishers int // who take turns at the processes, or the servers
	awaited    bool
	catchUp    string // the case that reads it back, if any
}

var clusterLoads = []clusterLoad{
	{"cluster-durable", 2, false, "cluster-catch-up"},
	{"cluster-lone", 1, true, "cluster-catch-up-lone"},
	{"cluster-lone-awaited", 100, true, ""},
}

// A cluster is the servers that both sides share, and the relay's processes.
type cluster struct {
	*bench
	nodes, processes []*server
	events           []event.Event
}

func (b *bench) cluster() (rows []row, err error) {
	c := &cluster{bench: b}
	defer func() { err = errors.Join(err, c.stop()) }()
	if err := c.launch(); err != nil {
		return nil, err
	}
	for _, l := range clusterLoads {
		var inWeir, inJetStream atomic.Int64
		sides, err := b.alternate(b.rounds, c.publishing(l, c.publisherAt(c.processes...), &inWeir), c.publishing(l, c.jetPublisher, &inJetStream))
		if err != nil {
			return nil, err
		}
		rows = append(rows, higherIsBetter(l.name, "acks/s", sides[0][0], sides[1][0]))
		if l.catchUp == "" {
			continue
		}
		sides, err = b.alternate(1, c.reading(l, c.readWeir, inWeir.Load()), c.reading(l, c.readJetStream, inJetStream.Load()))
		if err != nil {
			return nil, err
		}
		rows = append(rows, higherIsBetter(l.catchUp, "events/s", sides[0][0], sides[1][0]))
	}
	return rows, nil
}

func (c *cluster) launch() (err error) {
	if c.events, err = load.Events(0, eventSize); err != nil {
		return err
	}
	var routes, urls []string
	for range nodes {
		ln, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		routes = append(routes, "nats://"+ln.Addr().String())
		ln.Close()
	}
	for n := range nodes {
		s, err := c.start(clusterNode, strconv.Itoa(n), strings.Join(routes, ","))
		if err != nil {
			return err
		}
		c.nodes, urls = append(c.nodes, s), append(urls, "tls://"+s.address)
	}
	claims := identity.Claims{Name: clusterProcess, Roles: []identity.Role{identity.RoleRelay}, Subscribe: []identity.Grant{{Type: event.AnyType}}, Expires: time.Now().Add(time.Hour)}
	if _, err := c.org.saveHome(claims); err != nil {
		return err
	}
	for n := range 2 {
		s, err := c.start(clusterProcess, urls[n])
		if err != nil {
			return err
		}
		c.processes = append(c.processes, s)
	}
	return nil
}

func (c *cluster) stop() (err error) {
	for _, s := range slices.Concat(c.processes, c.nodes) {
		err = errors.Join(err, s.stop())
	}
	return errors.Join(err, os.RemoveAll(filepath.Join(c.org.Dir, clusterNode)))
}

// A publisher sends an event, and waits for its ack if the load says so. flush waits for all.
type publisher struct {
	send  func(event.Event) error
	flush func() error
	close func()
}

// A connector makes a load's nth publisher.
type connector func(l clusterLoad, n int) (publisher, error)

// publishing makes a trial that adds the events which it has stored to a total.
func (c *cluster) publishing(l clusterLoad, connect connector, total *atomic.Int64) trial {
	return func() (figures []float64, _ error) {
		err := withPublishers(l, connect, func(all []publisher) error {
			start, before := time.Now(), total.Load()
			err := c.publishAll(all, total)
			figures = []float64{float64(total.Load()-before) / time.Since(start).Seconds()}
			return err
		})
		return figures, err
	}
}

func withPublishers(l clusterLoad, connect connector, work func([]publisher) error) error {
	var all []publisher
	for n := range l.publishers {
		p, err := connect(l, n)
		if err != nil {
			return err
		}
		defer p.close()
		all = append(all, p)
	}
	return work(all)
}

// publishAll publishes for the length of a run, and adds the events to a total.
func (c *cluster) publishAll(all []publisher, total *atomic.Int64) error {
	var running errgroup.Group
	start := time.Now()
	for _, p := range all {
		running.Go(func() (err error) {
			sent := 0
			for ; err == nil && time.Since(start) < c.duration; sent++ {
				err = p.send(c.events[sent%len(c.events)])
			}
			total.Add(int64(sent))
			return errors.Join(err, p.flush())
		})
	}
	return running.Wait()
}

// publisherAt returns a connector whose publishers take turns at some relays.
func (c *cluster) publisherAt(relays ...*server) connector {
	return func(l clusterLoad, n int) (publisher, error) { return c.weirPublisher(l, relays[n%len(relays)]) }
}

func (c *cluster) weirPublisher(l clusterLoad, at *server) (publisher, error) {
	conn, err := c.org.dialType(c.ctx, at, l.name)
	send := func(e event.Event) error {
		if l.awaited {
			return conn.Publish(c.ctx, l.name, e)
		}
		_, err := conn.Send(c.ctx, l.name, e)
		return err
	}
	return publisher{send, func() error { return conn.Flush(c.ctx) }, func() { conn.Close() }}, err
}

func (c *cluster) jetStream(n int) (jetstream.JetStream, error) {
	conn, err := (&natsBus{address: c.nodes[n%len(c.processes)].address, dir: c.org.Dir}).connect(nats.WriteBufferSize(natsWriteBuffer))
	if err != nil {
		return nil, err
	}
	return jetstream.New(conn, jetstream.WithDefaultTimeout(time.Minute))
}

func (c *cluster) jetPublisher(l clusterLoad, n int) (publisher, error) {
	js, err := c.jetStream(n)
	if err == nil && n == 0 {
		_, err = js.CreateStream(c.ctx, jetstream.StreamConfig{Name: l.name, Replicas: nodes})
	}
	send := func(e event.Event) (err error) {
		if l.awaited {
			_, err = js.Publish(c.ctx, l.name, e.Bytes())
		} else {
			_, err = js.PublishAsync(l.name, e.Bytes(), jetstream.WithStallWait(time.Minute))
		}
		return err
	}
	flush := func() error {
		select {
		case <-js.PublishAsyncComplete():
			return nil
		case <-time.After(time.Minute):
			return errors.New("JetStream has not acknowledged every message")
		}
	}
	return publisher{send, flush, func() { js.Conn().Close() }}, err
}

// reading makes a trial that reads what was stored, up to the backlog.
func (c *cluster) reading(l clusterLoad, read func(context.Context, string, int) error, stored int64) trial {
	return func() ([]float64, error) {
		ctx, cancel := context.WithTimeout(c.ctx, time.Minute)
		defer cancel()
		start, count := time.Now(), min(int(stored), c.backlog)
		err := read(ctx, l.name, count)
		return []float64{float64(count) / time.Since(start).Seconds()}, err
	}
}

func (c *cluster) readWeir(ctx context.Context, name string, count int) error {
	conn, err := c.org.dialType(ctx, c.processes[1], name)
	if err != nil {
		return err
	}
	defer conn.Close()
	sub, err := conn.Follow(ctx, name, load.Filter, client.From{Since: time.Hour})
	for n := 0; err == nil && n < count; n++ {
		_, err = sub.Next(ctx)
	}
	return err
}

func (c *cluster) readJetStream(ctx context.Context, name string, count int) error {
	js, err := c.jetStream(1)
	if err != nil {
		return err
	}
	defer js.Conn().Close()
	consumer, err := js.OrderedConsumer(ctx, name, jetstream.OrderedConsumerConfig{})
	if err != nil {
		return err
	}
	messages, err := consumer.Messages(jetstream.PullMaxMessages(4096))
	if err != nil {
		return err
	}
	defer messages.Stop()
	for n := 0; err == nil && n < count; n++ {
		_, err = messages.Next(jetstream.NextContext(ctx))
	}
	return err
}

// serveNode takes the organisation's folder, the node's number and the routes of all.
func serveNode(dir, number, routes string) error {
	n, err := strconv.Atoi(number)
	if err != nil {
		return err
	}
	urls := natsserver.RoutesFromStr(routes)
	port, err := strconv.Atoi(urls[n].Port())
	if err != nil {
		return err
	}
	return serveNATS(dir, natsserver.Options{
		ServerName: fmt.Sprint("n", n), JetStream: true, StoreDir: filepath.Join(dir, clusterNode, number),
		Routes: urls, Cluster: natsserver.ClusterOpts{Name: "bench", Host: "127.0.0.1", Port: port},
	})
}

func serveProcess(dir, url string) error {
	var types []string
	for _, l := range clusterLoads {
		types = append(types, l.name)
	}
	servers := relay.NATS{URL: url, CA: filepath.Join(dir, certificateFile)}
	return serveRelay(relay.Config{Home: filepath.Join(dir, clusterProcess), NATS: servers}, policyRetaining(types))
}
