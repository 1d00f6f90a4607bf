package main

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
)

// A workload is two publishers, and two durable subscribers that must get each of their events once
// and in order: one that stays, and one that is stopped and started.
type workload struct {
	user
	t              *testing.T
	feeders        [2]feeder
	busy           atomic.Bool
	stop           func()
	steady, fitful *process
	overRuns       headcount
}

func (u user) newWorkload(t *testing.T, home string, publishAt [2]string, followAt string) *workload {
	l := &workload{user: u, t: t}
	l.steady, l.fitful = l.follow("steady", home, followAt), l.follow("fitful", home, followAt)
	var feeding sync.WaitGroup
	stop := make(chan struct{})
	l.stop = sync.OnceFunc(func() { close(stop) })
	t.Cleanup(feeding.Wait)
	for i := range l.feeders {
		l.feeders[i].process = u.start(fmt.Sprint("pub", i), "weir", "pub", "order", "--home", home, "--relay", publishAt[i], "--timeout", "1m")
		feeding.Go(func() { l.feeders[i].feed(i, &l.busy, stop) })
	}
	t.Cleanup(l.stop)
	return l
}

func (l *workload) follow(name, home, at string) *process {
	p := l.start(name, "weir", "sub", "order", "--durable", name, "--home", home, "--relay", at, "--timeout", "1m")
	p.await(subscribed)
	return p
}

func (l *workload) flows() {
	awaitLater(l.steady, 0, &l.feeders[0])
	awaitLater(l.steady, 1, &l.feeders[1])
}

// during does harm while the publishers are at full speed.
func (l *workload) during(harm func()) {
	l.flows()
	l.busy.Store(true)
	l.flows()
	harm()
	l.busy.Store(false)
}

func (l *workload) hop(home, to string) {
	must(l.t, l.fitful.cmd.Process.Signal(syscall.SIGTERM))
	l.fitful.finish(0)
	l.overRuns.addOutput(l.t, l.fitful)
	l.fitful = l.follow("fitful", home, to)
}

func (l *workload) settle() (acknowledged headcount) {
	l.flows()
	l.stop()
	for i := range l.feeders {
		l.feeders[i].finish(0)
		acknowledged[i] = l.feeders[i].fed.Load()
	}
	for p, before := range map[*process]headcount{l.steady: {}, l.fitful: l.overRuns} {
		due := acknowledged[0] + acknowledged[1] - before[0] - before[1]
		await(l.t, regexp.MustCompile(`^true`), func() string { return fmt.Sprint(int64(strings.Count(p.stdout(), "\n")) >= due, p) })
		if before.addOutput(l.t, p); before != acknowledged {
			l.t.Errorf("%v were acknowledged, and %v came: %v", acknowledged, before, p)
		}
	}
	return acknowledged
}

func TestClusterLosesNoEventAsItsPartsAreKilled(t *testing.T) {
	t.Parallel()
	s := newCluster(t, 3, 130, "")
	a, b := s.joinBoth()
	l := s.newWorkload(t, "p0", [2]string{s.addresses(), b.address + "," + a.address}, s.addresses())
	for round := range *kills {
		node, m := round%3, s.members[round%2]
		l.during(s.nodes[node].kill)
		l.during(m.kill)
		l.flows()
		s.startNode(node)
		s.join(m)
		l.hop("p0", m.address+","+s.addresses())
	}
	t.Logf("%d rounds, %v events", *kills, l.settle())
}

func TestHoppingSubscriberLosesNoEventAsRelaysAreKilled(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("retain.toml", retainingPolicy)
	u.run("weir", "init", "--home", "r0")
	var ring []*member
	for i := range 3 {
		if ring = append(ring, &member{home: fmt.Sprint("r", i), operator: "r0", address: reserve(t, 140+i)}); i > 0 {
			u.run("weir", "issue", ring[i].home, "--home", "r0", "--role", "relay", "--out", ring[i].home)
		}
	}
	serve := func(i int) {
		u.serve(ring[i], "--policy", "retain.toml", "--peer", ring[(i+1)%3].address, "--peer", ring[(i+2)%3].address)
	}
	for i := range ring {
		serve(i)
	}
	all := ring[2].address + "," + ring[0].address + "," + ring[1].address
	l := u.newWorkload(t, "r0", [2]string{ring[0].address, ring[1].address}, all)
	for round := range *kills {
		l.during(ring[round%3].kill)
		l.hop("r0", ring[(round+1)%3].address+","+all)
		serve(round % 3)
	}
	t.Logf("%d kills, %v events", *kills, l.settle())
}

func TestClusterIsOneRelayOfAMesh(t *testing.T) {
	t.Parallel()
	s := newCluster(t, 1, 150, "")
	s.joinBoth()
	far := &member{home: "far", operator: "p0", address: reserve(t, 159)}
	s.run("weir", "issue", "far", "--home", "p0", "--role", "relay", "--out", "far")
	s.serve(far, "--policy", "retain.toml", "--peer", s.members[0].address, "--peer", s.members[1].address)
	stored := ""
	for round := range 2 {
		var leader, other *member
		for _, m := range s.members {
			s.eventually(m, `"state":"up"`, "peers", "--json")
			if other == nil && !strings.Contains(s.manage(m, "status"), "these are, which keeps the links") {
				other = m
			} else {
				leader = m
			}
		}
		// Each publisher sends once and leaves.
		for i, way := range [][2]*member{{other, far}, {far, other}} {
			eventType := fmt.Sprintf("order.r%d%d", round, i)
			sub := s.as("p0", way[1], "sub", eventType, "n >= 5", "--count", "5")
			sub.await(subscribed)
			sent := orders(i, 0, 10)
			s.write("ten.json", sent)
			s.manage(way[0], "pub", eventType, "ten.json")
			if sub.finish(0); sub.stdout() != orders(i, 5, 10) {
				t.Errorf("from %s to %s came\n%s", way[0].home, way[1].home, sub.stdout())
			}
			stored += sent
		}
		for _, at := range []*member{other, far} {
			if got := s.manage(at, "sub", "order", "--since", "1h", "--count", fmt.Sprint(strings.Count(stored, "\n"))); len(got) != len(stored) {
				t.Errorf("%s read back\n%s", at.home, got)
			}
		}
		if round == 0 {
			leader.kill()
			s.eventually(other, "these are, which keeps the links", "status")
			s.join(leader)
		}
	}
}

func TestAFrozenProcessOfAClusterLosesTheLinks(t *testing.T) {
	t.Parallel()
	const leads = "these are, which keeps the links"
	s := newCluster(t, 1, 180, "")
	a, b := s.members[0], s.members[1]
	far := &member{home: "far", operator: "p0", address: reserve(t, 189)}
	s.run("weir", "issue", "far", "--home", "p0", "--role", "relay", "--out", "far")
	s.serve(far)
	s.join(a, "--peer", far.address)
	s.eventually(a, leads, "status")
	s.join(b, "--peer", far.address)
	s.eventually(b, `"state":"up"`, "peers", "--json")

	must(t, a.cmd.Process.Signal(syscall.SIGSTOP))
	s.eventually(b, leads, "status")
	must(t, a.cmd.Process.Signal(syscall.SIGCONT))
	s.eventually(a, `"address":"`+a.address+`","links":false`, "status", "--json")

	sub := s.as("p0", far, "sub", "tick", "--count", "1")
	sub.await(subscribed)
	s.eventually(b, `"state":"up"`, "peers", "--json")
	s.write("one.json", orders(0, 0, 1))
	s.manage(a, "pub", "tick", "one.json")
	sub.finish(0)
}
