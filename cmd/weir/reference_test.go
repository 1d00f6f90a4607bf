package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/internal/testing/manual"
)

var (
	flagLine = regexp.MustCompile(`(?m)^ +((?:-\w, )?(--\S+)(?: \S+)?)   +(.*)$`)
	asText   = strings.NewReplacer("*", `\*`, "<", `\<`)
)

// A commandList writes the page's list of commands.
type commandList struct {
	strings.Builder
	listedAt map[string]string // the first command that has a flag, by the flag's whole description
}

func TestReference(t *testing.T) {
	root, _ := newRoot()
	l := commandList{listedAt: map[string]string{}}
	callTimeoutFlag(root) // so many commands have it that the page lists it with the global flags
	l.flags(root)
	for _, group := range root.Groups() {
		fmt.Fprintf(&l, "\n## %s\n", group.ID)
		for _, cmd := range root.Commands() {
			if cmd.GroupID == group.ID {
				l.command(cmd)
			}
		}
	}
	manual.Check(t, "../../docs/reference/commands.md", l.String())
}

func nameOf(cmd *cobra.Command) string { return strings.TrimPrefix(cmd.CommandPath(), "weir ") }

func (l *commandList) command(cmd *cobra.Command) {
	fmt.Fprintf(l, "\n**`%s%s`**: %s.\n", nameOf(cmd), strings.TrimPrefix(cmd.Use, cmd.Name()), asText.Replace(cmd.Short))
	l.flags(cmd)
	for _, sub := range cmd.Commands() {
		l.command(sub)
	}
}

// flags describes those that are new, and refers to earlier commands for the others.
func (l *commandList) flags(cmd *cobra.Command) {
	var lines, owners []string
	shared := map[string][]string{}
	for _, m := range flagLine.FindAllStringSubmatch(cmd.LocalFlags().FlagUsages(), -1) {
		line := fmt.Sprintf("- `%s`: %s\n", m[1], asText.Replace(m[3]))
		switch owner := l.listedAt[line]; owner {
		case "":
			l.listedAt[line], lines = nameOf(cmd), append(lines, line)
		case "weir":
		default:
			if !slices.Contains(owners, owner) {
				owners = append(owners, owner)
			}
			shared[owner] = append(shared[owner], "`"+m[2]+"`")
		}
	}
	for _, owner := range owners {
		lines = append(lines, fmt.Sprintf("- %s: as for `%s`\n", strings.Join(shared[owner], ", "), owner))
	}
	if len(lines) > 0 {
		l.WriteString("\n" + strings.Join(lines, ""))
	}
}
