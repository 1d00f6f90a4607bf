package main

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestTheProcessesOfAClusterShareCurrentValues(t *testing.T) {
	t.Parallel()
	s := newCluster(t, 1, 210, "")
	s.write("retain.toml", `type = [{name = "gauge", key = ["station"]}]`)
	a, b := s.joinBoth()
	s.run("weir", "issue", "other", "--home", "p0", "--out", "other", "--publish", "gauge")
	publish := func(home string, at *member, lines string, flags ...string) {
		s.write("in.json", lines)
		s.as(home, at, append([]string{"pub", "gauge", "in.json"}, flags...)...).finish(0)
	}
	wantValues := func(want ...string) {
		t.Helper()
		for _, m := range s.members {
			if got := slices.Sorted(strings.FieldsSeq(s.manage(m, "get", "gauge"))); !slices.Equal(got, want) {
				t.Fatalf("%s has %v, want %v", m.home, got, want)
			}
		}
	}
	const a1, a2, b1, b2, b3 = `{"station":"a","n":1}`, `{"station":"a","n":2}`, `{"station":"b","n":1}`, `{"station":"b","n":2}`, `{"station":"b","n":3}`

	publish("p0", a, a1+b1)
	publish("other", b, a2)
	publish("p0", b, b2)
	wantValues(a2, b2)
	sub := s.as("p0", a, "sub", "gauge", "station = 'b'", "--current", "--count", "2")
	sub.await(regexp.MustCompile(`caught up`))
	publish("p0", b, b3)
	if sub.finish(0); sub.stdout() != b2+"\n"+b3+"\n" {
		t.Errorf("got\n%s%v", sub.stdout(), sub)
	}

	publish("other", a, `{"station":"a"}`, "--delete")
	wantValues(a1, b3)
	a.kill()
	b.kill()
	s.joinBoth()
	wantValues(a1, b3)
}
