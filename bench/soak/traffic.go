package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/cmd/weir/demo"
	"github.com/weir-relay/weir/internal/admin"
)

// A client stays on one connection for a random time, around one of these means.
const (
	reconnectEvery = 3 * time.Minute
	resumeEvery    = 30 * time.Second
)

const (
	joinAtOnce = 50
	// mostAtOnce bounds what a publisher that is behind sends in one go.
	mostAtOnce = 100
)

// traffic is all clients but the attackers. Each has an identity and a goroutine of its own.
type traffic struct {
	mesh   *mesh
	counts counts

	ledger                    demo.Ledger // of the parcels
	readings, orders, notices checklist

	life, posting    context.Context // life also ends if a client fails
	end, stopPosting context.CancelFunc
	group            *errgroup.Group
	connected        chan struct{}
	began            time.Time // when all were connected
	publishing       sync.WaitGroup
}

// A role is what some of the clients do.
type role struct {
	count  int
	who    string
	terms  admin.Terms // with only a name for devices, whose identities the relays hold
	rate   float64     // the events a second that they publish together
	behave func(*member) error
}

// A member is one client. It calls ready whenever it is in place, which waits until all are.
type member struct {
	client.Config
	number int // within its role
	random *rand.Rand
	ready  func()
	// due returns how many events to send now in order to keep the member's rate, and counts them as sent.
	due func() int
}

func newTraffic(ctx context.Context, m *mesh) *traffic {
	t := &traffic{mesh: m, connected: make(chan struct{})}
	ctx, t.end = context.WithCancel(ctx)
	t.group, t.life = errgroup.WithContext(ctx)
	t.posting, t.stopPosting = context.WithCancel(t.life)
	return t
}

// connect starts the durable subscribers first, since every parcel is due to them.
func (t *traffic) connect(clients int, rate float64) error {
	const durable = 2 * relays
	couriers, meters := clients*15/100, clients/10
	devices, err := addDevices(t, meters)
	if err != nil {
		return err
	}
	parcels, orders := []string{demo.Type}, []string{orderType}
	for _, r := range []role{
		{durable, "durable subscribers", admin.Terms{Name: "archive", Subscribe: parcels, Wide: true}, 0, t.follow},
		{couriers, "couriers", admin.Terms{Name: "courier", Publish: parcels, Rate: 1000}, parcelShare * rate, t.publish},
		{clients - couriers - durable, "live subscribers", admin.Terms{Name: "shop", Subscribe: parcels}, 0, t.subscribe},
		{meterReaders, "MQTT readers", admin.Terms{Name: "reader"}, 0, devices.read},
		{meters, "MQTT meters", admin.Terms{Name: "meter"}, readingShare * rate, devices.measure},
		{groups, "worker groups", admin.Terms{Name: "packer", Subscribe: orders, Wide: true}, 0, t.runGroup},
		{relays, "publishers of orders", admin.Terms{Name: "till", Publish: orders, Rate: 1000}, orderShare * rate, t.order},
		{1, "reader of strangers' notices", admin.Terms{Name: "board", Subscribe: []string{noticeType}, Wide: true}, 0, t.readNotices},
	} {
		fmt.Printf("Connecting %d %s.\n", r.count, r.who)
		var joining errgroup.Group
		joining.SetLimit(joinAtOnce)
		for number := range r.count {
			joining.Go(func() error { return t.join(r, number) })
		}
		if err := joining.Wait(); err != nil {
			return err
		}
	}
	t.began = time.Now()
	close(t.connected)
	t.start("a stranger", true, t.reviewStrangers)
	return nil
}

// join returns once the new client is in place.
func (t *traffic) join(r role, number int) (err error) {
	m := &member{number: number, random: rand.New(rand.NewPCG(uint64(number), uint64(r.count)))}
	m.Relay, m.Notify = t.mesh.nodes[number%relays].Address, func(err error) {
		if err != nil {
			t.counts[refusalsWaitedOut].Add(1)
		}
	}
	r.terms.Name += fmt.Sprint("-", number)
	if r.terms.Publish != nil || r.terms.Subscribe != nil {
		if m.Identity, err = t.mesh.org.Issue(r.terms); err != nil {
			return err
		}
	}
	ready, sent := make(chan struct{}), 0
	m.ready = sync.OnceFunc(func() {
		close(ready)
		select {
		case <-t.connected:
		case <-t.life.Done():
		}
	})
	m.due = func() int {
		if t.life.Err() != nil { // began may not be set
			return 0
		}
		count := min(int(time.Since(t.began).Seconds()*r.rate/float64(r.count))-sent, mostAtOnce)
		sent += count
		return count
	}
	t.start(r.terms.Name, r.rate > 0, func() error { return r.behave(m) })
	select {
	case <-ready:
		return nil
	case <-t.life.Done():
		return errors.New("not all clients could connect")
	}
}

// start runs a client. One that publishes must return once t.posting ends.
func (t *traffic) start(name string, publishes bool, run func() error) {
	if publishes {
		t.publishing.Add(1)
	}
	t.group.Go(func() error {
		if publishes {
			defer t.publishing.Done()
		}
		if err := run(); err != nil && t.life.Err() == nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		return nil
	})
}

func (m *member) around(mean time.Duration) time.Duration {
	return time.Duration(m.random.ExpFloat64() * float64(mean))
}

// reconnecting runs stay on one connection after another, each for a random time, until ctx ends.
func (t *traffic) reconnecting(ctx context.Context, m *member, mean time.Duration, stay func(context.Context, *client.Client) error) error {
	for ctx.Err() == nil {
		dialling, cancel := context.WithTimeout(t.life, stepTimeout)
		conn, err := client.Dial(dialling, m.Config)
		cancel()
		if err != nil {
			return err
		}
		t.counts[connections].Add(1)
		visit, cancel := context.WithTimeout(ctx, m.around(mean))
		err = stay(visit, conn)
		cancel()
		if err := errors.Join(err, conn.Close()); err != nil {
			return err
		}
	}
	return nil
}

// finish stops the publishers, and returns for how long they were to publish.
func (t *traffic) finish() time.Duration {
	ran := time.Since(t.began)
	t.stopPosting()
	t.publishing.Wait()
	return ran
}

// reportDeliveries lets the readers catch up, and fails if an acknowledged event has not reached them.
func (t *traffic) reportDeliveries() (err error) {
	ctx, cancel := context.WithTimeout(t.life, 2*stepTimeout)
	defer cancel()
	tally := t.ledger.Settle(ctx)
	fmt.Printf("\nParcels: %d acknowledged; %d of %d durable deliveries, %d repeated or out of order, %d gaps.\n",
		tally.Published, tally.Arrived, tally.Due, tally.Disordered, tally.Gaps)
	if !tally.Whole() {
		err = fmt.Errorf("parcels did not all arrive once and in order: %+v", tally)
	}
	return errors.Join(err,
		t.readings.report(ctx, "Readings of QoS 1", 0),
		t.orders.report(ctx, "Orders", 0),
		t.notices.report(ctx, "Strangers' notices", t.counts[noticesDiscarded].Load()))
}

// leave returns the first failure of any client.
func (t *traffic) leave() error {
	t.end()
	return t.group.Wait()
}
