package filter

import (
	"testing"

	"github.com/weir-relay/weir/event"
)

func TestRenamedFiltersMatchAtLeastTheSameEvents(t *testing.T) {
	const id = "wyxim75c6m5p4ywv22ywilqwehkugmdyi2zkk64jpzyqsgnxm4eq"
	for text, want := range map[string]string{
		"x > 1":                                         "x > 1",
		"$publisher = '" + id + "'":                     "$publisher = '" + id + "'",
		"$publisher='a'AND x > 1":                       "$publisher IN ('p/a') AND x > 1",
		"'o''b' = $issuer":                              "$issuer IN ('p/o''b')",
		"$publisher IN ('a', '" + id + "')":             "$publisher IN ('p/a', '" + id + "')",
		"NOT ($publisher <> 'a' OR x > 1)":              "NOT ( $publisher NOT IN ('p/a') OR x > 1)",
		"NOT $publisher NOT IN ('a', 'b')":              "NOT  $publisher NOT IN ('p/a', 'p/b')",
		"x > 1 AND $publisher <> 'a'":                   "x > 1 AND  TRUE",
		"x > 1 AND NOT $publisher = 'a'":                "x > 1 AND NOT  FALSE",
		"x > 1 AND $publisher LIKE 'a%'":                "x > 1 AND  TRUE",
		"x > 1 AND $publisher IN BUCKET 0 OF 2":         "x > 1 AND  TRUE",
		"x > 1 AND (s = $publisher OR NOT s = $issuer)": "x > 1 AND ( TRUE OR NOT  FALSE )",
	} {
		f := parse(t, text)
		renamed := f.Rename(func(name string) []string { return []string{"p/" + name} })
		if renamed.String() != want {
			t.Errorf("%s became %s, want %s", text, renamed, want)
		}
		for _, line := range []string{`{"x":0,"s":"a"}`, `{"x":2,"s":"a"}`, `{"x":2,"s":"b"}`} {
			e, err := event.ParseJSON([]byte(line))
			if err != nil {
				t.Fatal(err)
			}
			for _, name := range []string{"a", "b", "o'b"} {
				if f.Match(e, &Signer{Name: name, IssuerName: name}) && !renamed.Match(e, &Signer{Name: "p/" + name, IssuerName: "p/" + name}) {
					t.Errorf("%s loses %s of %s", renamed, line, name)
				}
			}
		}
	}
}
