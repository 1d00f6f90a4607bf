package main

import (
	"fmt"
	"testing"
)

func TestOneOwnerWinsANameAcrossASite(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1, 170, "")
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
