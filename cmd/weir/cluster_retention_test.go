package main

import (
	"regexp"
	"syscall"
	"testing"
)

func TestTheProcessesOfAClusterShareRetention(t *testing.T) {
	t.Parallel()
	s := newCluster(t, 1, 240, "")
	a, b := s.members[0], s.members[1]
	s.write("one.json", orders(0, 0, 1))
	s.write("retain.toml", "")
	s.join(a)
	s.serve(b, "--nats", s.urls[0])
	retain := func(age, want string) {
		s.write("retain.toml", `type = [{name = "tick", retain = "`+age+`"}]`)
		must(t, a.cmd.Process.Signal(syscall.SIGHUP))
		for _, m := range s.members {
			s.eventually(m, `tick +`+want+`\b.* `+want, "type", "retention")
		}
	}

	retain("2h", "2h")
	s.as("p0", b, "sub", "tick", "--durable", "desk", "--idle", "10ms").finish(0)
	s.as("p0", b, "pub", "tick", "one.json").finish(0)
	s.as("p0", a, "sub", "tick", "--durable", "desk", "--count", "1").expect(0, `^subscribed.*\n$`)

	// What one process takes while retention is ended is a gap at the other.
	retain("0", "nothing")
	s.as("p0", b, "pub", "tick", "one.json").finish(0)
	b.kill()
	s.members = s.members[:1]
	retain("1h", "1h")
	s.as("p0", a, "sub", "tick", "--durable", "desk").await(regexp.MustCompile(`gap.*without storing`))
}
