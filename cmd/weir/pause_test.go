package main

import (
	"fmt"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/weir-relay/weir/internal/testing/testbed"
)

func (p *process) signal(s syscall.Signal) { must(p.t, p.cmd.Process.Signal(s)) }

func TestAPauseCountsForNeitherTimeoutNorIdle(t *testing.T) {
	testbed.Long(t)
	t.Parallel()
	const limit = 3 * time.Second
	u := newUser(t)
	u.up()
	link := u.newFront()
	watcher := u.start("watcher", "weir", "sub", "quake")
	watcher.await(subscribed)
	pub := u.start("pub", "weir", "pub", "quake", "--relay", link.address, "--timeout", limit.String())
	fmt.Fprintln(pub.stdin, `{"n":1}`)
	await(t, regexp.MustCompile(`"n":1`), watcher.stdout)
	sub := u.start("sub", "weir", "sub", "quake", "n = 3", "--idle", limit.String(), "--count", "1")
	sub.await(subscribed)
	sub.signal(syscall.SIGSTOP)

	cut := link.stall()
	fmt.Fprintln(pub.stdin, `{"n":2}`)
	await(t, regexp.MustCompile(`"n":2`), watcher.stdout)
	pub.signal(syscall.SIGSTOP)
	time.Sleep(limit)
	cut()
	sub.signal(syscall.SIGCONT)
	pub.signal(syscall.SIGCONT)
	fmt.Fprintln(pub.stdin, `{"n":3}`)
	pub.stdin.Close()
	pub.finish(0)
	if sub.finish(0); sub.stdout() == "" {
		t.Error("the subscriber took its pause for idleness")
	}
}

func TestAFrozenRelayIsNoQuietSuccess(t *testing.T) {
	testbed.Long(t)
	t.Parallel()
	u := newUser(t)
	u.write("policy.toml", "connections.keepalive = '1s'\n")
	relay, _ := u.up("--policy", "policy.toml")
	sub := u.start("sub", "weir", "sub", "quake", "--idle", "1s", "--timeout", "1s")
	sub.await(subscribed)
	relay.signal(syscall.SIGSTOP)
	sub.finish(exitRefused)
}
