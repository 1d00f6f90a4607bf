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
		"NOT (a AND NOT b) OR TRUE":             "[{a true true false} {b true true false}]",
		`-1 < "a b" AND c != 'x'`:               `[{a b -1 false false} {c "x" true false}]`,
		"a NOT BETWEEN 1 AND 2 AND 3 IN (b, c)": "[{a 1 false false} {a 2 false false} {b 3 true false} {c 3 true false}]",
		"(a NOT IN (1)) AND b IS NOT NULL":      "[{a 1 true false} {b null false false}]",

		"a LIKE 'x!%' ESCAPE '!' OR b NOT IN BUCKET 1 OF 4 OR c = TIMESTAMP '2026-01-31T09:30:00Z'": `[{a "x!%" false true} ` +
			`{b "BUCKET 1" false true} {c "2026-01-31T09:30:00Z" false true}]`,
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
