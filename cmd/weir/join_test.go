package main

import (
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weir-relay/weir/internal/testing/testbed"
)

// awaitLinks waits until a relay's links that are up satisfy enough.
func (u user) awaitLinks(t *testing.T, m *member, enough func(purposes map[string]string) bool) {
	await(t, regexp.MustCompile(`^true`), func() string {
		purposes, text := map[string]string{}, u.manage(m, "peers", "--json")
		for _, p := range objects(t, text) {
			if p["state"] == "up" {
				purposes[fmt.Sprint(p["peer"])] = fmt.Sprint(p["purpose"])
			}
		}
		if enough(purposes) {
			return "true"
		}
		time.Sleep(200 * time.Millisecond)
		return text
	})
}

func (u user) serveOnFreePort(m *member, flags ...string) {
	m.address = "127.0.0.1:0"
	u.serve(m, flags...)
	m.address = m.await(listensOn)[1]
}

func TestEightRelaysJoinByOneAddressAndOutliveItsRelay(t *testing.T) {
	testbed.Long(t)
	t.Parallel()
	u := newUser(t)
	first := &member{home: "first", operator: "first"}
	u.run("weir", "init", "--home", "first")
	u.run("weir", "issue", "network", "--home", "first", "--publish", "quake", "--subscribe", "quake", "--wide", "--rate", "100000", "--out", "network")
	u.serveOnFreePort(first)
	var others []*member
	for i := range 7 {
		m := &member{home: fmt.Sprint("r", i), operator: "first"}
		u.run("weir", "issue", m.home, "--home", "first", "--role", "relay", "--out", m.home)
		u.serveOnFreePort(m, "--join", first.address)
		others = append(others, m)
	}
	onRing := func(purposes map[string]string) bool {
		delete(purposes, first.id)
		return strings.Count(fmt.Sprint(purposes), ":ring") == 2
	}
	u.awaitLinks(t, first, func(purposes map[string]string) bool { return len(purposes) > 1 })
	for _, m := range others {
		u.awaitLinks(t, m, func(purposes map[string]string) bool { return len(purposes) > 1 })
	}

	must(t, first.cmd.Process.Kill())
	// This one has only its memory to go by, and comes back at another address.
	must(t, others[0].cmd.Process.Signal(syscall.SIGTERM))
	others[0].finish(0)
	u.serveOnFreePort(others[0], "--join", first.address)
	var subscribers []*process
	for _, m := range others {
		u.awaitLinks(t, m, onRing)
		sub := u.start("sub-"+m.home, "weir", "sub", "quake", "--home", "network", "--relay", m.address)
		sub.await(subscribed)
		subscribers = append(subscribers, sub)
	}

	all, _ := quakes(200)
	pub := u.start("pub", "weir", "pub", "quake", "--home", "network", "--relay", others[0].address)
	_, err := io.WriteString(pub.stdin, strings.Join(all, ""))
	must(t, err)
	for _, sub := range subscribers {
		await(t, regexp.MustCompile(regexp.QuoteMeta(all[len(all)-1])), sub.stdout)
	}
	for i, sub := range subscribers {
		must(t, sub.cmd.Process.Signal(syscall.SIGINT))
		sub.status()
		// The client hides duplicates, so the links' counts must show that there were none.
		received := 0.0
		for _, p := range objects(t, u.manage(others[i], "peers", "--json")) {
			received += p["received"].(float64)
			if p["we_refused"] != nil {
				t.Errorf("%s has refused %v", others[i].home, p["we_refused"])
			}
		}
		if got := sub.stdout(); got != strings.Join(all, "") || i > 0 && int(received) != len(all) {
			t.Errorf("%s received %v events and delivered %d, want %d in their order: %v", others[i].home, received, strings.Count(got, "\n"), len(all), sub)
		}
	}
}

func TestSIGHUPAppliesTheHomesPeers(t *testing.T) {
	testbed.Long(t)
	t.Parallel()
	u := newUser(t)
	near, far := &member{home: "near", operator: "near"}, &member{home: "far", operator: "near"}
	u.run("weir", "init", "--home", "near")
	u.run("weir", "issue", "far", "--home", "near", "--role", "relay", "--out", "far")
	u.serveOnFreePort(near)
	u.serveOnFreePort(far)
	reload := func(peers string) {
		u.write(filepath.Join("far", "settings.toml"), "format = 1\n[serve]\npeer = ["+peers+"]\n")
		must(t, far.cmd.Process.Signal(syscall.SIGHUP))
	}
	reload(`"` + near.address + `"`)
	u.awaitLinks(t, far, func(purposes map[string]string) bool { return purposes[near.id] == "peer" })
	reload(`"no address"`)
	far.await(regexp.MustCompile(`the peers stay as they are`))
	reload("")
	near.await(regexp.MustCompile(`unlinked.*no longer needed`))
	if rows := u.manage(near, "peers", "--json") + u.manage(far, "peers", "--json"); rows != "" {
		t.Errorf("a link that was let go is still shown: %s", rows)
	}
}
