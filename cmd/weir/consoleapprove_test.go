package main

import "testing"

func TestAProposedTermHasNoBlankStretch(t *testing.T) {
	for value, want := range map[string]string{
		"tide: a = 1":    `"tide: a = 1"`,
		"a     b":        `"a\x20\x20\x20\x20 b"`,
		"a\u2800\u3164b": `"a\u2800\u3164b"`,
	} {
		if got := quoteTerm(value); got != want {
			t.Errorf("%q is shown as %s, want %s", value, got, want)
		}
	}
}
