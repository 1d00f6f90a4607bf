package main

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/policies"
)

func typeRetentionCommand(g *globals) *cobra.Command {
	return withSession(g, &cobra.Command{
		Use:   "retention",
		Short: "List how long the organisation keeps each type, and whose policy says so",
		Long: `List the rules of retention that are in force, what this relay keeps of each type, and the
relays whose policies state the rule. One that none states is remembered. To end a rule, set
retain = "0" in each policy that states it, or in any one if none does, and reload.`,
		Example: "  weir type retention",
	}, func(s *session, _ []string) error {
		return callTable(s, admin.Retention, admin.None{}, "TYPE RETAIN HERE STATED-BY", func(r admin.Retained) []string {
			return []string{r.Type, describeLimits(r.Age, r.Size), describeLimits(r.AgeHere, r.SizeHere), cmp.Or(strings.Join(r.StatedBy, ", "), "(remembered)")}
		})
	})
}

func describeLimits(age admin.Seconds, size int64) string {
	if age == 0 {
		return "nothing"
	}
	return policies.Duration(age.Duration()).String() + ", " + policies.Size(size).String()
}
