package main

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
)

func TestClusterSharesWhatItKnows(t *testing.T) {
	t.Parallel()
	s := newCluster(t, 1, 50, "")
	a, b := s.joinBoth()
	s.write("one.json", orders(0, 0, 1))
	s.eventually(a, `process +`+b.address, "status")

	token := s.manage(a, "invite", "sensor", "--publish", "tick", "--uses", "3")
	var racers []*process
	for i := range 10 {
		name := fmt.Sprint("twin", i/2) // each is asked of both processes
		racers = append(racers, s.as(fmt.Sprint("racer", i), s.members[i%2], "enroll", token, "--name", name, "--timeout", "50s"))
	}
	var enrolled []string
	for i, p := range racers {
		if p.status() == 0 {
			if i%2 == 1 && racers[i-1].status() == 0 {
				t.Errorf("two racers are called twin%d", i/2)
			}
			enrolled = append(enrolled, fmt.Sprint("racer", i))
		} else {
			p.expect(exitRefused, "spent|is taken")
		}
	}
	if len(enrolled) != 3 {
		t.Fatalf("a token for three enrolled %v", enrolled)
	}

	for _, m := range s.members {
		sub := s.as("p0", m, "sub", "tick", "--count", "2")
		sub.await(subscribed)
		s.as(enrolled[0], a, "pub", "tick", "one.json").finish(0)
		s.as(enrolled[0], b, "pub", "tick", "one.json").finish(0)
		sub.expect(0, `^subscribed.*\n$`)
	}

	id := func(home string) string { return strings.TrimSpace(s.run("weir", "id", "--home", home)) }
	for i, order := range []struct{ command, reason string }{{"revoke", "revoked"}, {"ban", "listed"}} {
		pub := s.as(enrolled[i], b, "pub", "tick")
		sub := s.as("p0", a, "sub", "tick", "--count", "1")
		sub.await(subscribed)
		fmt.Fprintln(pub.stdin, "{}")
		sub.finish(0)
		s.eventually(a, `tick +here +`+id(enrolled[i]), "type", "sources", "tick")
		s.manage(a, order.command, id(enrolled[i]))
		s.eventually(b, order.reason, "refusals")
		s.as(enrolled[i], b, "pub", "tick", "one.json").expect(exitRefused, order.reason)
	}
	s.manage(b, "unban", id(enrolled[1]))
	s.eventually(a, `"listings":0`, "status", "--json")
	s.as(enrolled[1], a, "pub", "tick", "one.json").finish(0)

	s.run("weir", "init", "--home", "partner")
	s.write("partner.pem", s.run("weir", "trust", "export", "--home", "partner"))
	s.manage(a, "trust", "add", "partner.pem", "--types", "tick", "--name", "partner")
	s.eventually(b, "partner", "trust", "list")
	s.manage(b, "trust", "remove", "partner")
	s.eventually(a, `"trusted_roots":0`, "status", "--json")
	if audit := s.manage(b, "audit"); !strings.Contains(audit, "revoke") {
		t.Errorf("the other process's change is not in the audit log:\n%s", audit)
	}

	s.start("other", "weir", "relay", "--home", "partner", "--nats", s.urls[0]).expect(1, "copy of one home")
	b.kill()
	s.start("alone", "weir", "relay", "--home", b.home).expect(1, "name that with --nats")
}

func TestListsAreTheSameAcrossACluster(t *testing.T) {
	t.Parallel()
	s := newCluster(t, 1, 60, "")
	a, b := s.joinBoth()
	var addresses []string
	for i := range 60_000 {
		addresses = append(addresses, fmt.Sprintf("10.%d.%d.%d", i/500, i%500/2, i%2*100+1))
	}
	s.write("big.txt", strings.Join(addresses, "\n"))
	s.write("small.txt", "192.0.2.1\n")
	// The bans outnumber the edits after which a list is written whole, and each process reuses the other's parts.
	var bans []*process
	for i := range 70 {
		bans = append(bans, s.start(fmt.Sprint("ban", i), "weir", "ban", fmt.Sprint("198.51.100.", 2*i), "--home", "p0", "--relay", s.members[i%2].address, "--timeout", "50s"))
		switch {
		case i == 10:
			s.manage(a, "list", "import", "big.txt", "--name", "feed")
		case i == 40:
			s.manage(b, "list", "import", "small.txt", "--name", "feed", "--replace")
		case i%3 == 0:
			bans[i].finish(0)
		}
	}
	for _, p := range bans {
		p.finish(0)
	}
	check := func() {
		for _, m := range s.members {
			s.eventually(m, `"listings":71,`, "status", "--json")
		}
		if here, there := s.manage(a, "list", "export"), s.manage(b, "list", "export"); len(here) != len(there) {
			t.Errorf("one process lists\n%s\nand the other\n%s", here, there)
		}
	}
	check()
	b.kill()
	s.join(b)
	check()
}

func TestBudgetHoldsAcrossACluster(t *testing.T) {
	t.Parallel()
	const rate, burst, each = 1000, 100, 1500
	s := newCluster(t, 1, 70, "")
	s.joinBoth()
	s.run("weir", "issue", "sensor", "--home", "p0", "--out", "sensor", "--publish", "tick", "--rate", fmt.Sprint(rate), "--burst", fmt.Sprint(burst))
	s.write("many.json", orders(0, 0, each))
	began := time.Now()
	for _, p := range []*process{s.as("sensor", s.members[0], "pub", "tick", "many.json"), s.as("sensor", s.members[1], "pub", "tick", "many.json")} {
		p.finish(0)
	}
	// A slow machine can only lower this.
	share := 2 * each / (burst + rate*time.Since(began).Seconds())
	if t.Logf("%.2f of the budget", share); share > 1.2 {
		t.Errorf("two processes admitted %.2f times the identity's budget", share)
	}
}

func TestClusterWithoutNATSRefusesForNow(t *testing.T) {
	t.Parallel()
	s := newCluster(t, 1, 80, "")
	a, b := s.joinBoth()
	durable := s.as("p0", b, "sub", "order", "--durable", "d", "--count", "20")
	durable.await(subscribed)
	s.write("first.json", orders(0, 0, 10))
	s.manage(a, "pub", "order", "first.json")
	waiting := s.as("p0", a, "pub", "order")

	s.nodes[0].kill()
	a.await(regexp.MustCompile(`lost a NATS server`))
	b.await(regexp.MustCompile(`lost a NATS server`))
	fmt.Fprint(waiting.stdin, orders(0, 10, 20))
	waiting.stdin.Close()
	for _, command := range [][]string{{"pub", "order", "first.json"}, {"pub", "tick", "first.json"}, {"ban", "192.0.2.1"}} {
		s.as("p0", b, append(command, "--timeout", "300ms")...).expect(exitRefused, `unavailable.*lost its NATS cluster`)
	}
	select {
	case <-waiting.exited:
		t.Fatalf("an answer with no cluster: %v", waiting)
	default:
	}

	s.startNode(0)
	waiting.finish(0)
	if durable.finish(0); durable.stdout() != orders(0, 0, 20) || strings.Contains(durable.stderr(), "gap") {
		t.Errorf("got\n%s%v", durable.stdout(), durable)
	}

	// A cluster that has lost the store must not be taken for a new one.
	for _, p := range []*process{a.process, b.process, s.nodes[0]} {
		p.kill()
	}
	must(t, os.RemoveAll(filepath.Join(s.dir, "n0")))
	s.startNode(0)
	s.start("again", "weir", "relay", "--home", a.home, "--nats", s.urls[0]).expect(1, "restore a backup")
}

func TestClusterBelievesNothingThatOthersPutOnNATS(t *testing.T) {
	t.Parallel()
	s := newCluster(t, 1, 90, "")
	a, b := s.joinBoth()
	conn, err := nats.Connect(s.urls[0], nats.NoEcho())
	must(t, err)
	defer conn.Close()
	tap, err := conn.SubscribeSync("weir.>")
	must(t, err)
	must(t, conn.Flush())

	live := s.as("p0", b, "sub", "order", "--count", "2")
	durable := s.as("p1", b, "sub", "order", "--durable", "d", "--count", "2")
	live.await(subscribed)
	durable.await(subscribed)
	s.write("first.json", `{"secret":"marmalade"}`+"\n")
	s.manage(a, "pub", "order", "first.json")
	s.manage(a, "ban", "192.0.2.1", "--reason", "marmalade")
	s.manage(a, "unban", "192.0.2.1")
	s.manage(a, "allow", "192.0.2.2")
	s.manage(a, "allow", "192.0.2.2", "--remove")
	s.eventually(b, `"listings":0,"allowed":0`, "status", "--json")

	// What is played again would bring back a ban and an exemption, and repeat the event.
	var heard []*nats.Msg
	must(t, conn.Flush())
	for n, _, _ := tap.Pending(); len(heard) < n; {
		m, err := tap.NextMsg(patience)
		must(t, err)
		if heard = append(heard, m); strings.Contains(string(m.Data), "marmalade") {
			t.Errorf("NATS can read %s", m.Subject)
		}
	}
	played := map[string]bool{}
	for _, m := range heard {
		if stored := m.Reply != ""; !stored {
			must(t, conn.Publish(m.Subject, m.Data))
		} else if !played[m.Subject] {
			played[m.Subject] = true
			_, err := conn.Request(m.Subject, m.Data, patience)
			must(t, err)
		}
	}
	if !played["weir.record.list.manual"] {
		t.Fatalf("no list among %v", played)
	}
	s.eventually(b, `"listings":0,"allowed":0.*not written by this relay`, "status", "--json")

	s.write("second.json", `{"n":2}`+"\n")
	s.manage(a, "pub", "order", "second.json")
	for _, p := range []*process{live, durable} {
		if p.finish(0); p.stdout() != `{"secret":"marmalade"}`+"\n"+`{"n":2}`+"\n" {
			t.Errorf("got\n%s%v", p.stdout(), p)
		}
	}
}

func TestAnEmbeddedRelayMovesOntoACluster(t *testing.T) {
	t.Parallel()
	for i, way := range []string{"backup", "in place"} {
		t.Run(way, func(t *testing.T) {
			s := newCluster(t, 1, 100+10*i, "")
			a, b := s.members[0], s.members[1]
			s.serve(a, "--policy", "retain.toml")
			s.run("weir", "issue", "reader", "--home", "p0", "--out", "reader", "--subscribe", "order", "--wide")
			s.as("reader", a, "sub", "order", "--durable", "d", "--idle", "1ms").finish(0)
			// These take more than one page of a backup.
			var sent strings.Builder
			for n := range 60 {
				fmt.Fprintf(&sent, `{"n":%d,"pad":%q}`+"\n", n, strings.Repeat("x", 100_000))
			}
			s.write("sent.json", sent.String())
			s.manage(a, "pub", "order", "sent.json")
			first := s.as("reader", a, "sub", "order", "--durable", "d", "--count", "25")
			first.finish(0)
			got := first.stdout()
			token := s.manage(a, "invite", "sensor")
			s.manage(a, "ban", "192.0.2.1")
			s.manage(a, "backup", "--out", "backup.age")
			must(t, a.cmd.Process.Signal(syscall.SIGTERM))
			a.finish(0)

			if way == "backup" {
				for _, m := range s.members {
					m.home += "-restored"
					s.run("weir", "restore", "backup.age", "--home", m.home)
				}
			}
			if way == "in place" {
				s.serve(b) // which makes a store of its own
				b.kill()
			}
			s.join(a)
			s.manage(a, "ban", "192.0.2.3")
			if s.join(b); strings.Contains(a.stderr(), "not loaded") || !strings.Contains(b.stderr(), "not loaded") {
				t.Errorf("only the second is to say that its store is unread: %v%v", a, b)
			}
			s.eventually(b, `"listings":2`, "status", "--json")
			if enrolling := s.as("sensor", b, "enroll", token); way == "backup" {
				enrolling.expect(exitRefused, "restored from a backup")
			} else {
				enrolling.finish(0)
			}
			s.write("later.json", orders(0, 60, 61))
			s.manage(a, "pub", "order", "later.json")
			rest := s.as("reader", b, "sub", "order", "--durable", "d", "--count", "36")
			if rest.finish(0); got+rest.stdout() != sent.String()+orders(0, 60, 61) {
				t.Errorf("%d events before the move and %d after, want 61", strings.Count(got, "\n"), strings.Count(rest.stdout(), "\n"))
			}
			// Nothing shows whether the relay took more after the backup.
			if strings.Contains(rest.stderr(), "gap") != (way == "backup") {
				t.Errorf("%v", rest)
			}
		})
	}
}

func TestTheDeployScriptRunsACluster(t *testing.T) {
	t.Parallel()
	script, err := filepath.Abs("../../deploy/local-site.sh")
	must(t, err)
	u := newUser(t)
	host, _, _ := net.SplitHostPort(reserve(t, 120))
	p := u.start("cluster", "env", "HOST="+host, "PORT=17460", script, "a cluster")
	t.Cleanup(func() {
		_ = p.cmd.Process.Signal(syscall.SIGTERM) // killing it would leave its processes
		p.finish(0)
	})
	addresses := strings.Split(p.await(regexp.MustCompile(`WEIR_RELAY=(\S+)`))[1], ",")
	sub := u.start("sub", "weir", "sub", "tick", "--count", "1", "--home", "a cluster/home", "--relay", addresses[0])
	sub.await(subscribed)
	u.write("one.json", orders(0, 0, 1))
	u.run("weir", "pub", "tick", "one.json", "--home", "a cluster/home", "--relay", addresses[1])
	sub.finish(0)
	if status := u.run("weir", "status", "--home", "a cluster/home", "--relay", addresses[1]); strings.Contains(status, "sync") {
		t.Errorf("the relay cannot confirm that the nodes sync:\n%s", status)
	}
}

func TestOneOwnerWinsANameAcrossACluster(t *testing.T) {
	t.Parallel()
	s := newCluster(t, 1, 170, "")
	s.joinBoth()
	s.write("any.json", "{}")
	owners := []string{"ann", "bob"}
	for _, name := range owners {
		s.run("weir", "issue", name, "--home", "p0", "--out", name, "--publish", "tick")
	}
	var races [12][2]*process
	for n := range races {
		for i, name := range owners {
			races[n][i] = s.start(fmt.Sprint(name, n), "weir", "type", "create", "any.json", "--name", fmt.Sprint("tick.t", n),
				"--home", name, "--relay", s.members[i].address, "--timeout", "50s")
		}
	}
	for n, race := range races {
		winner := min(race[0].status(), 1)
		race[winner].finish(0)
		race[1-winner].expect(exitRefused, `belongs to "`+owners[winner])
		for _, m := range s.members {
			s.eventually(m, fmt.Sprintf(`tick\.t%d +%s`, n, owners[winner]), "type", "find")
		}
	}
}
