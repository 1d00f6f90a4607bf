package main

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"
)

var listensOn = regexp.MustCompile(`(?m)^ready.* listens on (\S+)`)

func (p *process) status() int {
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.t.Fatalf("still running: %v", p)
	}
	return p.cmd.ProcessState.ExitCode()
}

func TestTwentyKeysRaceForOneToken(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.up()
	token := u.run("weir", "invite", "sensor")
	var racers []*process
	for i := range 20 {
		name := fmt.Sprint("racer", i)
		racers = append(racers, u.start(name, "weir", "enroll", token, "--home", name, "--timeout", "50s"))
	}
	statuses := map[int]int{}
	for _, p := range racers {
		statuses[p.status()]++
		if strings.Contains(p.stderr(), "gave up") {
			t.Errorf("no answer: %v", p)
		}
	}
	if statuses[0] != 1 || statuses[exitRefused] != 19 {
		t.Errorf("the exit statuses are %v, want one success and 19 refusals", statuses)
	}
	if ids := u.run("weir", "ids"); strings.Count(ids, "sensor") != 1 {
		t.Errorf("want one sensor:\n%s", ids)
	}
}

func TestKilledRelayLosesNothingConfirmed(t *testing.T) {
	t.Parallel()
	const rounds, perRound = 4, 3
	u := newUser(t)
	relay, _ := u.up()
	var victims []string
	for round := range rounds {
		tokens := map[string]string{}
		for i := range perRound {
			name := fmt.Sprintf("holder-%d-%d", round, i)
			tokens[name] = u.run("weir", "invite", name)
		}
		enrolling, revoking := map[string]*process{}, map[string]*process{}
		confirmed := make(chan struct{}, 2*perRound)
		start := func(name string, args ...string) *process {
			p := u.start(name, append(args, "--timeout", "2s")...)
			go func() {
				<-p.exited
				confirmed <- struct{}{}
			}()
			return p
		}
		for name, token := range tokens {
			enrolling[name] = start(name, "weir", "enroll", token, "--home", name)
		}
		for _, name := range victims {
			revoking[name] = start(name, "weir", "revoke", name)
		}
		// Counting answers keeps the kill among the requests on a machine of any speed.
		for range rand.N(len(enrolling) + len(revoking)) {
			<-confirmed
		}
		time.Sleep(rand.N(10 * time.Millisecond))
		must(t, relay.cmd.Process.Kill())
		relay.finish(-1)
		for _, p := range enrolling {
			p.status()
		}
		for _, p := range revoking {
			p.status()
		}

		var address string
		relay, address = u.up()
		ids := u.run("weir", "ids")
		wantState := func(name, state string) {
			if !regexp.MustCompile(`(?m)^` + name + ` +` + state).MatchString(ids) {
				t.Errorf("%s is not %s:\n%s", name, state, ids)
			}
		}
		for name, p := range revoking {
			if p.status() == 0 {
				wantState(name, "revoked")
			}
		}
		victims = nil
		for name, p := range enrolling {
			if p.status() == 0 {
				wantState(name, "valid")
				u.start("thief", "weir", "enroll", tokens[name], "--home", "thief", "--relay", address).finish(exitRefused)
			} else {
				// Whether or not the relay had spent the token, its holder gets in.
				u.run("weir", "enroll", tokens[name], "--home", name, "--relay", address)
			}
			victims = append(victims, name)
		}
	}
}
