package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/weir-relay/weir/internal/testing/external"
)

func TestSubscribersGetWhatSQLiteSelects(t *testing.T) {
	t.Parallel()
	external.Program(t, "sqlite3", "sqlite3")
	u := newUser(t)
	quakes := madeUpQuakes(3000)
	must(t, os.WriteFile(filepath.Join(u.dir, "quakes.json"), []byte("["+strings.Join(quakes, ",\n")+"]"), 0o600))
	u.up()
	u.run("weir", "issue", "sensor", "--out", "sensor", "--publish", "quake")
	u.run("weir", "issue", "reader", "--out", "reader", "--subscribe", "quake", "--wide")

	const everything, narrow = 0, 1
	clauses := []string{
		everything: "",
		narrow:     "mag >= 6.5",
		"place LIKE '%Ridge' AND depth < 10",
		"NOT mag < 3 AND depth BETWEEN 5 AND 20.5",
		"mag IS NULL OR net NOT IN ('ab', 'cd')",
		"place LIKE '_km %' AND NOT (felt OR net = 'ef')",
		"place > '9' AND place NOT LIKE '%''s %' AND mag <> 2",
	}
	// Each filter also takes a last event, so that one too many cannot hide behind --count.
	const last = `{"last":true}` + "\n"
	type subscriber struct {
		*process
		front *front
		want  []string
	}
	var subscribers []subscriber
	for i, clause := range clauses {
		s := subscriber{front: u.newFront()}
		for _, row := range selectRows(u, clause) {
			s.want = append(s.want, quakes[row]+"\n")
		}
		if clause != "" {
			if len(s.want) == 0 || len(s.want) == len(quakes) {
				t.Fatalf("%q selects %d events, which proves nothing", clause, len(s.want))
			}
			clause = "(" + clause + ") OR last"
		}
		s.want = append(s.want, last)
		s.process = u.start(fmt.Sprint("sub", i), "weir", "sub", "quake", clause,
			"--home", "reader", "--relay", s.front.address, "--count", strconv.Itoa(len(s.want)))
		s.await(subscribed)
		subscribers = append(subscribers, s)
	}
	u.run("sh", "-c", "echo '"+last+"' | cat quakes.json - | weir pub quake --home sensor")

	for i, s := range subscribers {
		s.finish(0)
		for n, got := range slices.Collect(strings.Lines(s.stdout())) {
			if got != s.want[n] {
				t.Fatalf("event %d of %q is %swant %s", n+1, clauses[i], got, s.want[n])
			}
		}
		if got := strings.Count(s.stdout(), "\n"); got != len(s.want) {
			t.Errorf("%q got %d events, want %d", clauses[i], got, len(s.want))
		}
	}
	// The narrow clause takes about one event in twenty; proofs add to its bytes.
	if part, all := subscribers[narrow].front.delivered.Load(), subscribers[everything].front.delivered.Load(); part > all/2 {
		t.Errorf("the narrow connection carried %d bytes of %d; the relay should do the filtering", part, all)
	}
}

// selectRows returns the positions in quakes.json of the events that SQLite selects.
func selectRows(u user, clause string) (rows []int) {
	query := `PRAGMA case_sensitive_like = ON;
		SELECT key FROM (SELECT key,
			json_extract(value, '$.mag') AS mag, json_extract(value, '$.depth') AS depth,
			json_extract(value, '$.place') AS place, json_extract(value, '$.net') AS net,
			json_extract(value, '$.felt') AS felt
			FROM json_each(CAST(readfile('quakes.json') AS TEXT)))`
	if clause != "" {
		query += " WHERE " + clause
	}
	for field := range strings.FieldsSeq(u.run("sqlite3", "-init", os.DevNull, ":memory:", query+" ORDER BY key")) {
		row, err := strconv.Atoi(field)
		must(u.t, err)
		rows = append(rows, row)
	}
	return rows
}

// madeUpQuakes have values on the clauses' edges, nulls, and missing attributes.
func madeUpQuakes(n int) (quakes []string) {
	r := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	for i := range n {
		mag := fmt.Sprintf(`,"mag":%g`, float64(r.IntN(75)-5)/10)
		if r.IntN(10) == 0 {
			mag = pick("", `,"mag":null`)
		}
		quakes = append(quakes, fmt.Sprintf(`{"n":%d%s,"depth":%g,"place":"%dkm off %s","net":%q%s,"note":%q}`,
			i, mag, float64(r.IntN(80))/2, r.IntN(30),
			pick("Halcyon Ridge", "Halcyon ridge", "Ridge End", "Miller's Ridge", "Île d'Ambre", "青い谷"),
			pick("ab", "cd", "ef", "AB"), pick("", `,"felt":true`, `,"felt":false`), strings.Repeat("~", 100+r.IntN(200))))
	}
	return quakes
}
