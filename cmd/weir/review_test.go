package main

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

const (
	advertCount   = 60
	holdingPolicy = "[[type]]\nname = 'order'\nretain = '24h'\n"
)

// holdAdverts has a new stranger publish adverts of the retained type, and returns how many are held.
func (u user) holdAdverts(at *member, home string) int {
	var adverts strings.Builder
	for n := range advertCount {
		fmt.Fprintf(&adverts, `{"n":%d,"room":%d,"text":"cheap watches tonight at bargain.example"}`+"\n", n, n*n*7919%1000)
	}
	u.write("adverts.jsonl", adverts.String())
	u.as(home, at, "enroll", u.manage(at, "invite", home, "--publish", "order", "--uses", "5")).finish(0)
	u.as(home, at, "pub", "order", "adverts.jsonl").expect(0, "held")
	return u.heldAt(at)
}

func (u user) heldAt(at *member) int {
	list := u.manage(at, "spam", "list", "--json")
	found := regexp.MustCompile(`"held":([1-9]\d*)`).FindStringSubmatch(list)
	if found == nil {
		u.t.Fatalf("nothing is held:\n%s", list)
	}
	held, _ := strconv.Atoi(found[1])
	return held
}

// wantOnce publishes a last event, and checks that each subscriber printed so many different ones before it.
func (u user) wantOnce(at *member, want map[*process]int) {
	u.write("end.json", `{"end":true}`)
	u.as(at.operator, at, "pub", "order", "end.json").finish(0)
	for sub, count := range want {
		await(u.t, regexp.MustCompile(`"end"`), sub.stdout)
		lines, distinct := strings.Split(strings.TrimSpace(sub.stdout()), "\n"), map[string]bool{}
		for _, line := range lines {
			distinct[line] = true
		}
		if len(lines) != count+1 || len(distinct) != len(lines) {
			u.t.Fatalf("got %d events, of which %d differ, want %d: %v", len(lines)-1, len(distinct)-1, count, sub)
		}
	}
}

func (u user) subscribeToOrders(name string, at *member, flags ...string) *process {
	sub := u.start(name, append([]string{"weir", "sub", "order", "--home", at.operator, "--relay", at.address}, flags...)...)
	sub.await(regexp.MustCompile(`subscribed|following`))
	return sub
}

func TestHeldEventsSurviveAKillAndARestore(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("retain.toml", holdingPolicy)
	u.run("weir", "init", "--home", "p0")
	m := &member{home: "p0", operator: "p0", address: reserve(t, 211)}
	u.serve(m, "--policy", "retain.toml")
	held := u.holdAdverts(m, "guest")
	m.kill()
	u.serve(m, "--policy", "retain.toml")
	for _, args := range [][]string{{"status"}, {"why", "guest-1"}} {
		u.eventually(m, fmt.Sprintf("%d events held.*weir spam", held), args...)
	}
	u.manage(m, "backup", "--out", "weir.age")
	m.kill()

	u.run("weir", "restore", "weir.age", "--home", "restored")
	m.home = "restored"
	u.serve(m)
	if shown := strings.Count(u.manage(m, "spam", "show", "guest"), "\n"); shown != held || u.heldAt(m) != held {
		t.Fatalf("%d of %d held events are left", shown, held)
	}
	live, durable := u.subscribeToOrders("live", m), u.subscribeToOrders("durable", m, "--since", "1h")
	u.manage(m, "spam", "release", "guest")
	u.manage(m, "spam", "release", "guest-1")
	u.wantOnce(m, map[*process]int{live: held, durable: advertCount})
}

func TestAClusterReleasesWhatADeadProcessHeld(t *testing.T) {
	t.Parallel()
	s := newCluster(t, 1, 200, "")
	s.write("retain.toml", holdingPolicy)
	a, b := s.joinBoth()
	want := map[*process]int{}
	for i, flags := range [][]string{nil, {"--spam", "all"}, {"--since", "1h"}} {
		want[s.subscribeToOrders(fmt.Sprint("sub", i), b, flags...)] = advertCount
	}
	held := s.holdAdverts(a, "guest")
	a.kill()
	if left := s.heldAt(b); left != held {
		t.Fatalf("the other process knows of %d of %d held events", left, held)
	}
	s.join(a)
	want[s.subscribeToOrders("late", a)] = held
	s.manage(b, "spam", "release", "guest-1")
	s.eventually(a, `^$`, "spam", "list", "--json")
	s.eventually(a, "released +an admin has trusted it", "why", "guest-1")
	s.wantOnce(b, want)
}
