package main

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// retainingRing starts relays in a cycle. The first two retain quakes.
func retainingRing(t *testing.T, size, firstHost int) (u user, ring []*member, serve func(int)) {
	u = newUser(t)
	u.run("weir", "init", "--home", "r0")
	for i := range size {
		ring = append(ring, &member{home: fmt.Sprint("r", i), operator: "r0", address: reserve(t, firstHost+i)})
		if i > 0 {
			u.run("weir", "issue", ring[i].home, "--home", "r0", "--role", "relay", "--out", ring[i].home)
		}
	}
	u.write("retain.toml", "[[type]]\nname = 'quake'\nretain = '1h'\n")
	serve = func(i int) {
		policy := "default"
		if i < 2 {
			policy = "retain.toml"
		}
		u.serve(ring[i], "--policy", policy, "--peer", ring[(i+1)%size].address)
	}
	for i := range ring {
		serve(i)
	}
	for _, m := range ring {
		await(t, regexp.MustCompile(`^(.*"state":"up".*\n){2}$`), func() string { return u.manage(m, "peers", "--json") })
	}
	return u, ring, serve
}

func (u user) enter(at *member, lines []string) {
	u.write("in.json", strings.Join(lines, ""))
	u.manage(at, "pub", "quake", "in.json")
}

// resume reads count events of the durable subscription at a relay, and fails on a gap.
func (u user) resume(at *member, count int) []string {
	p := u.start("sub", "weir", "sub", "quake", "mag >= 4.3", "--durable", "pager", "--count", fmt.Sprint(count), "--home", "r0", "--relay", at.address)
	p.finish(0)
	if strings.Contains(p.stderr(), "gap") {
		u.t.Fatalf("%v", p)
	}
	return slices.Collect(strings.Lines(p.stdout()))
}

func (u user) expectNothingMore(at *member) {
	if more := u.manage(at, "sub", "quake", "mag >= 4.3", "--durable", "pager", "--idle", "700ms"); more != "" {
		u.t.Fatalf("there was more: %.200s", more)
	}
}

func among(lines, some []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return !slices.Contains(some, line) })
}

func TestADurableSubscriberHopsBetweenRelays(t *testing.T) {
	t.Parallel()
	u, ring, serve := retainingRing(t, 3, 21)
	u.expectNothingMore(ring[2])
	all, strong := quakes(9000)
	u.enter(ring[0], all[:3000])
	u.enter(ring[1], all[3000:6000])
	var got []string
	for _, at := range []int{2, 0, 1, 2} {
		got = append(got, u.resume(ring[at], 30)...)
	}

	// What has entered at a relay that is away comes once it is back.
	u.enter(ring[1], all[6000:])
	must(t, ring[1].cmd.Process.Kill())
	<-ring[1].exited
	got = append(got, u.resume(ring[2], len(among(strong, all[:3000]))-len(among(got, all[:3000])))...)
	serve(1)
	got = append(got, u.resume(ring[0], len(strong)-len(got))...)
	u.expectNothingMore(ring[2])
	for _, entered := range [][]string{all[:3000], all[3000:]} {
		if got, want := among(got, entered), among(strong, entered); !slices.Equal(got, want) {
			t.Errorf("got %d of one relay's events, want %d in their order", len(got), len(want))
		}
	}
}

func TestStoredEventsGetPastARelayThatPassesNothingOn(t *testing.T) {
	if testing.Short() {
		t.Skip("too long for -short")
	}
	t.Parallel()
	u, ring, _ := retainingRing(t, 4, 31)
	u.expectNothingMore(ring[2])
	all, strong := quakes(2000)
	u.enter(ring[0], all)
	// The way from r0 to r2 is through one of these two.
	var got []string
	for _, between := range []*member{ring[1], ring[3]} {
		must(t, between.cmd.Process.Signal(syscall.SIGSTOP))
		got = append(got, u.resume(ring[2], len(strong)/2)...)
		must(t, between.cmd.Process.Signal(syscall.SIGCONT))
	}
	if !slices.Equal(got, strong[:len(strong)/2*2]) {
		t.Errorf("got %d events, want %d in their order", len(got), len(strong)/2*2)
	}
}

func TestClientsFailOver(t *testing.T) {
	t.Parallel()
	u, ring, serve := retainingRing(t, 3, 41)
	both := ring[0].address + "," + ring[1].address
	sub := u.start("sub", "weir", "sub", "quake", "--durable", "all", "--home", "r0", "--relay", both)
	sub.await(subscribed)
	pub := u.start("pub", "weir", "pub", "quake", "--home", "r0", "--relay", both)
	all, _ := quakes(2000)
	send := func(lines []string) {
		_, err := io.WriteString(pub.stdin, strings.Join(lines, ""))
		must(t, err)
	}
	send(all[:1000])
	await(t, regexp.MustCompile(regexp.QuoteMeta(all[999])), sub.stdout)
	must(t, ring[0].cmd.Process.Kill())
	<-ring[0].exited
	send(all[1000:])
	pub.stdin.Close()
	pub.finish(0)
	await(t, regexp.MustCompile(regexp.QuoteMeta(all[1999])), sub.stdout)
	if got := sub.stdout(); got != strings.Join(all, "") || strings.Contains(sub.stderr(), "gap") {
		t.Errorf("got %d events, want 2000 in their order: %v", strings.Count(got, "\n"), sub)
	}
	u.run("weir", "status", "--home", "r0", "--relay", both)

	// The stream is now in two logs, and its later part is the nearer.
	serve(0)
	late := u.run("weir", "sub", "quake", "--since", "1h", "--count", "2000", "--home", "r0", "--relay", ring[1].address)
	if got := slices.Sorted(strings.Lines(late)); !slices.Equal(got, slices.Sorted(slices.Values(all))) {
		t.Errorf("read back, the %d events are not those that were sent", len(got))
	}
}
