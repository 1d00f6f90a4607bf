package filter_test

import (
	"fmt"
	"testing"

	"github.com/weir-relay/weir/filter"
)

func TestConditions(t *testing.T) {
	for text, want := range map[string]string{
		"":                                      "[]",
		"$issuer = 'a' AND 1 = 1 AND 2 IS NULL": "[]",
		"NOT (a AND NOT b) OR TRUE":             "[{a true true false false} {b true true false false}]",
		`-1 < "a b" AND c != 'x'`:               `[{a b -1 false false false} {c "x" true false false}]`,
		"a NOT BETWEEN 1 AND 2 AND 3 IN (b, c)": "[{a 1 false false false} {a 2 false false false} {b 3 true false false} {c 3 true false false}]",
		"(a NOT IN (1)) AND b IS NOT NULL":      "[{a 1 true false false} {b null false false false}]",
		"'x' NOT IN a AND b[1].c = $publisher":  `[{a "x" true false true} {b[1].c "$publisher" false true false}]`,

		"a LIKE 'x!%' ESCAPE '!' OR b NOT IN BUCKET 1 OF 4 OR c = TIMESTAMP '2026-01-31T09:30:00Z'": `[{a "x!%" false true false} ` +
			`{b "BUCKET 1" false true false} {c "2026-01-31T09:30:00Z" false true false}]`,
	} {
		f, err := filter.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(f.Conditions()); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}
