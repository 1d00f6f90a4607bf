package event_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/weir-relay/weir/event"
)

func TestCheckType(t *testing.T) {
	for want, names := range map[string][]string{
		"":                  {"a", "Alert.fire_2-b", strings.Repeat("a", 255), strings.Repeat("a.", 15) + "a"},
		"too long":          {strings.Repeat("a", 256), strings.Repeat("a.", 16) + "a"},
		"wildcard":          {"alert.*", "*.fire"},
		"not an event type": {"", "*", ".a", "a.", "a..b", "a b", "a/b", "é", "a\xff"},
	} {
		for _, name := range names {
			wantError(t, name, event.CheckType(name), want)
		}
	}
}

func TestIncludesAndLineage(t *testing.T) {
	lineages := map[string][]string{
		"a": {"a"}, "ab": {"ab"}, "A": {"A"}, "a.b": {"a", "a.b"}, "a.bc": {"a", "a.bc"}, "a.b.c": {"a", "a.b", "a.b.c"}, "*": nil,
	}
	for name, want := range lineages {
		if got := slices.Collect(event.Lineage(name)); !slices.Equal(got, want) {
			t.Errorf("Lineage(%q) = %q", name, got)
		}
		for parent := range lineages {
			if got := event.Includes(parent, name); got != (parent == event.AnyType || slices.Contains(want, parent)) {
				t.Errorf("Includes(%q, %q) = %v", parent, name, got)
			}
		}
	}
}
