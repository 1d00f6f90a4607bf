package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// startDemo gives the demo the user's folder for its temporary files too.
func startDemo(u user, flag string) *process {
	return u.start("demo", "env", "TMPDIR="+u.dir, "WEIR_RELAY=unused", "WEIR_AGE_IDENTITY=unused", "weir", "demo", flag)
}

func wantNothingLeft(t *testing.T, u user) {
	entries, err := os.ReadDir(u.dir)
	must(t, err)
	for _, entry := range entries {
		if ext := filepath.Ext(entry.Name()); ext != ".out" && ext != ".err" {
			t.Errorf("the demo left %s", entry.Name())
		}
	}
}

func TestTheDemoNeedsNothingAndLeavesNothing(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	p := startDemo(u, "--json")
	p.finish(0)
	out := p.stdout()
	if strings.Count(out, `{"step":"attack","attacker":`) != 7 {
		t.Errorf("the demo printed:\n%s", out)
	}
	for _, want := range []string{
		`"attacker":"sweeper",.*"held":1\d\d,.*"reason":"sweep","refusals":0,`,
		`"attacker":"copy-spammer",.*"held":4\d,.*"reason":"repeated-text","refusals":0,`,
		`"step":"warning",.*rising gauge","sent":46,"arrived":46,"marked":0`,
		`"step":"warning",.*towns","sent":40,"arrived":40,`,
		`"step":"result","ok":true,`,
	} {
		if !regexp.MustCompile(want).MatchString(out) {
			t.Errorf("no %s in:\n%s", want, out)
		}
	}
	wantNothingLeft(t, u)
}

func TestAKeptDemoTakesTheCommandsThatItSuggests(t *testing.T) {
	if testing.Short() {
		t.Skip("runs the demo again")
	}
	t.Parallel()
	u := newUser(t)
	p := startDemo(u, "--keep")
	commands := await(t, regexp.MustCompile(`(?s)  export .*weir sub [^\n]*`), p.stdout)[0]
	out := u.run("bash", "-ec", commands+" --count 1")
	for _, want := range []string{"/console/", "black-hole", "throttled", "events held", "river-watch", "bargain.example", `"town":"Turin"`} {
		if !strings.Contains(out, want) {
			t.Errorf("no %q in:\n%s", want, out)
		}
	}
	must(t, p.cmd.Process.Signal(os.Interrupt))
	p.finish(0)
	wantNothingLeft(t, u)
}
