package filter

import (
	"errors"
	"strings"
	"testing"
)

var syntaxErrors = []struct{ text, want string }{
	{`mag == 5`, `column 5: "==" is not an operator; write "="`},
	{"é = 1 AND\n  b == 2", `line 2, column 5: "==" is not an operator; write "="`},
	{`place = "Alaska"`, `column 9: double quotes make a name, and two attributes cannot be compared; for a string, write 'Alaska'`},
	{`place = Alaska`, `column 9: "Alaska" is a name, and two attributes cannot be compared; for a string, write 'Alaska'`},
	{`a > b`, `column 5: "b" is a name, and two attributes cannot be compared; for a string, write 'b'`},
	{`'x' = a AND b = c`, `column 17: "c" is a name, and two attributes cannot be compared; for a string, write 'c'`},
	{`a && b`, `column 3: "&&" is not an operator; write "AND"`},
	{`a || b`, `column 3: "||" is not an operator; write "OR"`},
	{`!a`, `column 1: "!" is not an operator; write "NOT"`},
	{`a =< 1`, `column 3: "=<" is not an operator; write "<="`},
	{`a <=> 1`, `column 3: "<=>" is not an operator; use =, <>, <, <=, >, >=, BETWEEN, IN, LIKE, ILIKE or IS NULL`},
	{`a = ‘x’`, `column 5: ‘ is a curly quote; write a straight ' around a string, or " around a name`},
	{`a = “x”`, `column 5: “ is a curly quote; write a straight ' around a string, or " around a name`},
	{"a = `x`", `column 5: backticks do not quote; write ' around a string, or " around a name`},
	{`a = 'x`, `column 5: this string is never closed; end it with ', and write '' for a quote inside it`},
	{`"a = 1`, `column 1: this quoted name is never closed; end it with ", and write "" for a quote inside it`},
	{`a = 'it's'`, `column 9: expected AND or OR, found "s"; write '' for a quote inside a string`},
	{`a = 'O'Hare' OR b = 'x'`, `column 8: expected AND or OR, found "Hare"; write '' for a quote inside a string`},
	{`(a = 1`, `column 1: this "(" is never closed; add a ")"`},
	{`a = 1)`, `column 6: this ")" closes nothing; remove it, or add a "(" before it`},
	{`a IN (1, 2`, `column 6: this "(" is never closed; add a ")"`},
	{`a IN (1 2)`, `column 9: expected "," or ")", found "2"; put commas between the values`},
	{`a IN (1,)`, `column 9: expected a value, found ")"; write a condition such as mag >= 4.5 or place = 'Alaska'`},
	{`a IN ()`, `column 6: the list is empty; give it a value, or write FALSE to match nothing`},
	{`a IN [1]`, `column 6: "[" is not allowed; write a list as IN (1, 2), an element as tags[0], or any element as 'rain' IN tags`},
	{`a[-1] = 1`, `column 2: an index is a whole number from 0, in brackets; write tags[0] for the first element, or 'rain' IN tags for any`},
	{`a[*] = 1`, `column 2: an index is a whole number from 0, in brackets; write tags[0] for the first element, or 'rain' IN tags for any`},
	{`a IN tags`, `column 1: only a string, a number or a boolean can be looked for in an array; write 'rain' IN tags, or put a list in brackets, as in x IN ('a', 'b')`},
	{`'a' IN $issuer`, `column 8: "$issuer" is not an array; compare it with "="`},
	{`BUCKET 1 OF 2`, `column 14: expected IN and the name of an array, found the end of the filter; write BUCKET 5 OF 64 IN tags`},
	{`a < $publisher`, `column 5: an attribute can only equal $publisher, or differ from it; write "=" or "<>"`},
	{`$issuer = $publisher`, `column 11: $publisher, $issuer and $custodian cannot be compared with each other; compare one with an attribute or a string`},
	{`a IN 1`, `column 6: expected a list, found "1"; write x IN (1, 2)`},
	{`WHERE a = 1`, `column 1: a filter does not start with WHERE; leave that word out`},
	{`1 < x < 5`, `column 7: comparisons cannot be chained; join them with AND, as in 1 < x AND x < 5`},
	{`a = NULL`, `column 5: nothing can be compared with NULL; write "IS NULL" or "IS NOT NULL"`},
	{`a IS 5`, `column 6: expected NULL, found "5"; use "=" or "<>" to compare with a value`},
	{`a + 1 > 2`, `column 3: filters have no arithmetic; compare an attribute with a literal`},
	{`a = -b`, `column 5: filters have no arithmetic; put a sign only before a number`},
	{`user-id = 1`, `column 5: filters have no arithmetic; if "-" is part of a name, put the name in double quotes; of a string, in single quotes`},
	{`d > 2026-01-01`, `column 9: filters have no arithmetic; if "-" is part of a name, put the name in double quotes; of a string, in single quotes`},
	{`lower(s) = 'a'`, `column 1: "lower" is used as a function, and filters have none; use =, <>, <, <=, >, >=, BETWEEN, IN, LIKE, ILIKE or IS NULL`},
	{`s = lower('A')`, `column 5: "lower" is used as a function, and filters have none; use =, <>, <, <=, >, >=, BETWEEN, IN, LIKE, ILIKE or IS NULL`},
	{`s RLIKE 'a'`, `column 3: "RLIKE" is not an operator; use =, <>, <, <=, >, >=, BETWEEN, IN, LIKE, ILIKE or IS NULL`},
	{`a NOT NULL`, `column 7: expected BETWEEN, IN, LIKE or ILIKE after NOT, found "NULL"; write "<>", "IS NOT NULL", or NOT before the whole condition`},
	{`a 5`, `column 3: expected an operator, found "5"; use =, <>, <, <=, >, >=, BETWEEN, IN, LIKE, ILIKE or IS NULL`},
	{`a = 1 b = 2`, `column 7: expected AND or OR, found "b"; join conditions with one of them`},
	{`a =`, `column 4: expected a value, found the end of the filter; write a condition such as mag >= 4.5 or place = 'Alaska'`},
	{"a = 1 AND\n", `column 10: expected a condition, found the end of the filter; write a condition such as mag >= 4.5 or place = 'Alaska'`},
	{`in = 1`, `column 1: expected a condition, found "in"; add it, or put a name that is also a keyword in double quotes`},
	{`()`, `column 2: expected a condition, found ")"; write a condition such as mag >= 4.5 or place = 'Alaska'`},
	{`5`, `column 1: "5" is not a condition; compare it with something`},
	{`$publisher`, `column 1: "$publisher" is not a condition; compare it with something`},
	{`$who = 'a'`, `column 1: "$who" is not known; write $publisher, $issuer, $custodian or $topic, or put an attribute's name in double quotes`},
	{`a = 1;`, `column 6: unexpected character ";"; remove it, or put the name that has it in double quotes`},
	{`a = 10km`, `column 5: "10km" is not a number; write one like 42, -0.5 or 1e6, or put a string in single quotes`},
	{`a = 1e999`, `column 5: "1e999" is too large a number; keep it within 1e308, or put a string in single quotes`},
	{`a BETWEEN 1, 2`, `column 12: expected AND, found ","; write x BETWEEN 1 AND 5`},
	{`s LIKE "a%"`, `column 8: expected a pattern, found "a%"; put it in single quotes`},
	{`s LIKE a%`, `column 8: expected a pattern, found "a"; put it in single quotes`},
	{`s LIKE 'a' ESCAPE ''`, `column 19: ESCAPE takes exactly one character; write ESCAPE '\'`},
	{`s LIKE 'a!' ESCAPE '!'`, `column 8: the escape character must come before "%", "_" or itself; double it to match the character itself`},
	{`s LIKE '!a' ESCAPE '!'`, `column 8: the escape character must come before "%", "_" or itself; double it to match the character itself`},
	{`t > TIMESTAMP '2026-03-01'`, `column 15: '2026-03-01' is not an ISO 8601 time with a zone; give the date, time and zone, as in '2026-03-01T00:00:00Z'`},
	{`t > TIMESTAMP 'noon'`, `column 15: 'noon' is not an ISO 8601 time with a zone; give the date, time and zone, as in '2026-01-31T09:30:00Z'`},
	{`t > DATE '2026-03-01'`, `column 5: this is not a time; write TIMESTAMP '2026-01-31T09:30:00Z'`},
	{`s IN BUCKET 1 OF 3`, `column 18: the number of buckets must be a power of two; use one of 1, 2, 4 and so on up to 4294967296`},
	{`s IN BUCKET 4 OF 4`, `column 13: there is no bucket 4 of 4; use one from 0 to 3`},
	{`s IN BUCKET a`, `column 13: expected a whole number, found "a"; write x IN BUCKET 5 OF 64`},
	{`s IN BUCKET 1`, `column 14: expected OF, found the end of the filter; write x IN BUCKET 5 OF 64`},
	{"a = '\xff'", `column 6: the filter is not valid UTF-8; convert it to UTF-8`},
}

func syntaxError(t *testing.T, err error) *SyntaxError {
	t.Helper()
	syntax, ok := errors.AsType[*SyntaxError](err)
	if !ok {
		t.Fatalf("got %v, want a *SyntaxError", err)
	}
	return syntax
}

func TestSyntaxErrors(t *testing.T) {
	for _, c := range syntaxErrors {
		if f, err := Parse(c.text); f != nil || syntaxError(t, err).Error() != c.want {
			t.Errorf("%s\ngot  %v\nwant %s", c.text, err, c.want)
		}
	}
}

func TestCaret(t *testing.T) {
	pad := strings.Repeat(" ", 100)
	for text, want := range map[string]string{
		"a = 1 AND\r\n\tb == 2\r\nOR c": " b == 2\n   ^",
		"s = '\x1b\u202e' && b":         "s = '\ufffd\ufffd' && b\n         ^",
		"震度 == 5":                       "震度 == 5\n     ^",
		"a" + pad + "==" + pad + "1":    "..." + pad[:36] + "==" + pad[:34] + "...\n" + pad[:39] + "^",
	} {
		if _, err := Parse(text); syntaxError(t, err).Caret() != want {
			t.Errorf("got\n%s\nwant\n%s", syntaxError(t, err).Caret(), want)
		}
	}
}

func TestLimits(t *testing.T) {
	nested := func(n int) string { return strings.Repeat("(", n) + "a" + strings.Repeat(")", n) }
	list := "x IN (" + series(5000, "#", ",") + ")"
	for _, c := range []struct{ text, want string }{
		{"a" + strings.Repeat(" ", maxText-1), ""},
		{"a" + strings.Repeat(" ", maxText), "over 64 KiB"},
		{nested(128), ""},
		{nested(129), "nest over 128 deep"},
		{strings.Repeat("(", maxText), "nest over 128 deep"},
		{strings.Repeat("NOT ", 16000) + "a", ""},
		{series(256, "a#", " OR "), ""},
		{series(257, "a#", " OR "), "over 256 alternatives"},
		{series(8, "(a# OR b#)", " AND "), ""},
		{series(1000, "(a# OR b#)", " AND "), "over 256 alternatives"},
		{series(4000, "x = #", " OR "), ""},
		{series(4000, "x <> #", " AND "), ""},
		{series(4000, "x# = 1", " AND "), ""},
		{series(500, "a# IN (1, 'b', TRUE) AND (b# = 1 OR b# = 2) AND c# NOT IN (1, 2) AND d# NOT BETWEEN 1 AND 2", " AND "), ""},
		{"x IN (" + strings.Repeat("1,", 32000) + "1)", ""},
		{list + " AND " + series(8, "(a# OR b#)", " AND "), ""},
		{list + " AND (" + series(200, "x > -1 AND y = #", " OR ") + ")", ""},
		{list + " AND (" + series(200, "x <> # AND y = #", " OR ") + ")", "too large"},
		{series(100, "x#", " AND ") + " AND " + series(8, "(a# OR b#)", " AND "), "too large"},
		{series(256, "s LIKE '%#'", " AND "), ""},
		{series(257, "s LIKE '%#'", " AND "), "over 256 LIKE patterns"},
		{series(2000, "s LIKE '#/%'", " OR "), ""},
		{"s LIKE '%a" + strings.Repeat("_", 63) + "%'", ""},
		{"s LIKE '%a" + strings.Repeat("_", 64) + "%'", "over 64 bytes"},
	} {
		_, err := Parse(c.text)
		if c.want == "" && err != nil || c.want != "" && !strings.Contains(syntaxError(t, err).Cause, c.want) {
			t.Errorf("%.60s: got %v, want %q", c.text, err, c.want)
		}
	}
}
