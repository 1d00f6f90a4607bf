package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/internal/testing/testbed"
)

// runWorker is a member of a group, at a home and a relay. It appends each of its steps to one file that
// all workers share, which so has them in their true order.
func runWorker() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	steps, err := os.OpenFile("steps", os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	check(err)
	note := func(step string, n int64) {
		_, err := fmt.Fprintln(steps, os.Getpid(), step, n)
		check(err)
	}
	ctx := context.Background()
	c, err := client.Dial(ctx, client.Config{Home: os.Args[1], Relay: os.Args[2]})
	check(err)
	group, err := c.Join(ctx, "order", "", client.GroupOptions{Name: "packers", Since: time.Hour, Attempts: 1000})
	check(err)
	for {
		note("asks", 0)
		job, err := group.Next(ctx)
		if gap, ok := errors.AsType[*client.Gap](err); ok && gap.Delayed {
			continue
		}
		check(err)
		n := job.Event.Get("n").Int()*2 + job.Event.Get("by").Int()
		note("got", n)
		time.Sleep(rand.N(2 * time.Millisecond))
		check(job.Ack(ctx))
		note("acked", n)
	}
}

// A crew is workers and two publishers, each at one of two addresses.
type crew struct {
	user
	t       *testing.T
	home    string
	at      [2]string
	workers [4]*process
	feeders [2]*process
	fed     atomic.Int64 // to each
	stop    func()
}

func (u user) newCrew(t *testing.T, home string, at [2]string) *crew {
	c := &crew{user: u, t: t, home: home, at: at}
	c.write("steps", "")
	for i := range c.workers {
		c.hire(i) // all make the group at the same moment
	}
	for i := range c.feeders {
		c.feeders[i] = u.start(fmt.Sprint("pub", i), "weir", "pub", "order", "--home", home, "--relay", at[i])
	}
	ctx, cancel := context.WithCancel(t.Context())
	var feeding sync.WaitGroup
	feeding.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			for i, f := range c.feeders {
				fmt.Fprint(f.stdin, orders(i, int(c.fed.Load()), int(c.fed.Load())+1))
			}
			c.fed.Add(1)
		}
	})
	c.stop = func() { cancel(); feeding.Wait() }
	t.Cleanup(feeding.Wait)
	return c
}

func (c *crew) hire(i int) {
	c.workers[i] = c.start(fmt.Sprint("worker", i), "group-worker", c.home, c.at[i%2])
}

func (c *crew) steps() string {
	for _, w := range c.workers {
		select {
		case <-w.exited:
			c.t.Fatal(w)
		default:
		}
	}
	return read(c.t, filepath.Join(c.dir, "steps"))
}

// works waits until a worker at each address has finished another job.
func (c *crew) works() {
	before := len(c.steps())
	for i := range c.at {
		acked := regexp.MustCompile(fmt.Sprintf(`(?m)^(%d|%d) acked`, c.workers[i].cmd.Process.Pid, c.workers[i+2].cmd.Process.Pid))
		await(c.t, acked, func() string { return c.steps()[before:] })
	}
	time.Sleep(rand.N(20 * time.Millisecond))
}

func (c *crew) replace(i int) {
	c.workers[i].kill()
	c.hire(i)
}

// settle fails unless every job is done, and none went to a worker that asked after its ack had returned.
func (c *crew) settle(operator *member) (jobs, repeats int) {
	c.stop()
	for _, f := range c.feeders {
		f.stdin.Close()
		f.finish(0)
	}
	jobs = 2 * int(c.fed.Load())
	var got map[int]bool
	await(c.t, regexp.MustCompile(`^0 jobs are not done`), func() string {
		got, repeats = c.judge()
		return fmt.Sprint(jobs-len(got), " jobs are not done")
	})
	c.eventually(operator, `/packers +0 waiting, 0 in flight, 0 set aside`, "status")
	_, repeats = c.judge()
	return jobs, repeats
}

func (c *crew) judge() (got map[int]bool, repeats int) {
	got = map[int]bool{}
	askedAt, ackedAt := map[int]int{}, map[int]int{}
	steps := c.steps()
	for i, line := range strings.Split(steps[:strings.LastIndexByte(steps, '\n')], "\n") {
		var (
			worker, n int
			step      string
		)
		_, err := fmt.Sscan(line, &worker, &step, &n)
		must(c.t, err)
		acked, wasAcked := ackedAt[n]
		switch {
		case step == "asks":
			askedAt[worker] = i
		case step == "acked" && !wasAcked:
			ackedAt[n] = i
		case step == "got" && wasAcked && acked < askedAt[worker]:
			c.t.Fatalf("job %d was acknowledged at step %d, and came back at step %d", n, acked, i)
		case step == "got" && got[n]:
			repeats++
		case step == "got":
			got[n] = true
		}
	}
	return got, repeats
}

func TestAGroupDoesEveryJobAsWorkersAndRelaysAreKilled(t *testing.T) {
	testbed.Long(t)
	t.Parallel()
	u := newUser(t)
	u.write("retain.toml", retainingPolicy)
	u.run("weir", "init", "--home", "r0")
	u.run("weir", "issue", "r1", "--home", "r0", "--role", "relay", "--out", "r1")
	relays := []*member{{home: "r0", operator: "r0", address: reserve(t, 60)}, {home: "r1", operator: "r0", address: reserve(t, 61)}}
	serve := func(i int) { u.serve(relays[i], "--policy", "retain.toml", "--peer", relays[1-i].address) }
	serve(0)
	serve(1)
	c := u.newCrew(t, "r0", [2]string{relays[0].address, relays[1].address})
	for round := range *kills {
		c.works()
		c.replace(rand.N(len(c.workers)))
		c.works()
		relays[round%2].kill()
		serve(round % 2)
	}
	jobs, repeats := c.settle(relays[0])
	if repeats > *kills*(1+len(c.workers)) {
		t.Errorf("%d jobs were repeated, which is more than were in flight at the kills", repeats)
	}
	t.Logf("%d kills of a worker and as many of a relay: %d jobs, and %d repeats", *kills, jobs, repeats)
}

func TestAGroupGoesOnAsTheProcessesOfAClusterAreKilled(t *testing.T) {
	testbed.Long(t)
	t.Parallel()
	s := newCluster(t, 1, 64, "")
	a, b := s.joinBoth() // the first one serves the groups
	far := &member{home: "far", operator: "p0", address: reserve(t, 62)}
	s.run("weir", "issue", "far", "--home", "p0", "--role", "relay", "--out", "far")
	s.serve(far, "--policy", "retain.toml", "--peer", a.address, "--peer", b.address)
	s.as("p0", b, "sub", "order", "--group", "packers", "--create").finish(0)
	c := s.newCrew(t, "p0", [2]string{b.address + "," + a.address, far.address})
	for round := range max(1, *kills/3) {
		c.works()
		s.members[round%2].kill()
		c.works()
		s.join(s.members[round%2])
	}
	jobs, repeats := c.settle(a)
	t.Logf("%d jobs, and %d repeats", jobs, repeats)
}
