package main

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/spelling"
	"github.com/weir-relay/weir/policies"
)

func typeRetentionCommand(g *globals) *cobra.Command {
	return withSession(g, &cobra.Command{
		Use:   "retention",
		Short: "List each type's retention and key, and the relays whose policies set them",
		Long: `List the rules of retention that are in force, what this relay keeps of each type, and the
relays whose policies state the rule. A rule outlasts its removal from a policy. To end a rule, set
retain = "0" in each policy that states it, or in any one if none does, and reload.

A type that keeps current values has a row for its key, which key = [] ends in the same way.`,
		Example: "  weir type retention",
	}, func(s *session, _ []string) error {
		return callTable(s, admin.Retention, admin.None{}, "TYPE RETAIN HERE STATED-BY", func(r admin.Retained) []string {
			kept, here := describeLimits(r.Age, r.Size), describeLimits(r.AgeHere, r.SizeHere)
			if r.Values {
				kept, here = describeKey(r)
			}
			return []string{r.Type, kept, here, cmp.Or(strings.Join(r.StatedBy, ", "), "(remembered)")}
		})
	})
}

func describeKey(r admin.Retained) (kept, here string) {
	if len(r.Key) == 0 {
		return "no current values", "nothing"
	}
	kept, here = "current values by "+spelling.List(r.Key, "and"), "nothing"
	if r.Age > 0 {
		kept += ", for " + policies.Duration(r.Age.Duration()).String()
	}
	if r.SizeHere > 0 {
		here = policies.Size(r.SizeHere).String()
	}
	return kept, here
}

func describeLimits(age admin.Seconds, size int64) string {
	if age == 0 {
		return "nothing"
	}
	return policies.Duration(age.Duration()).String() + ", " + policies.Size(size).String()
}
