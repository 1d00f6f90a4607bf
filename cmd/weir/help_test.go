package main

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestEveryHelpPageHasAnExampleThatParses(t *testing.T) {
	t.Parallel()
	// With --help, a command still has its name and flags checked, but does not run.
	const dryRun = `weir() { command weir "$@" --help >/dev/null; }` + "\n"
	u := newUser(t)
	root, _ := newRoot()
	for pages := []*cobra.Command{root}; len(pages) > 0; pages = append(pages[1:], pages[0].Commands()...) {
		path := pages[0].CommandPath()
		_, rest, _ := strings.Cut(u.run(append(strings.Fields(path), "--help")...), "\nExamples:\n")
		examples, _, _ := strings.Cut(rest, "\n\n")
		if !strings.Contains(examples, path) {
			t.Errorf("`%s --help` has no example of the command", path)
		}
		u.run("bash", "-ec", dryRun+examples)
	}
}
