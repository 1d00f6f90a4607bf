package main

import (
	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/internal/admin"
)

func auditCommand(g *globals) *cobra.Command {
	var query admin.AuditQuery
	cmd := calling(g, &cobra.Command{
		Use:     "audit",
		Short:   "Print who changed what on the relay, oldest first",
		Example: "  weir audit\n  weir audit --last 1000 --json",
		PreRunE: func(*cobra.Command, []string) error {
			if query.Last < 1 {
				return badInputf("--last must be at least 1")
			}
			return nil
		},
	}, func(s *session, _ []string) error {
		entries, err := call(s, admin.Audit, query)
		if err != nil {
			return err
		}
		return printTable(g, entries, "TIME BY FROM ACTION DETAIL", func(e admin.Entry) []string {
			return []string{when(e.Time), partyOf(e.Name, e.By), e.Address, e.Action, e.Detail}
		})
	})
	cmd.Flags().IntVar(&query.Last, "last", 100, "how many entries")
	return cmd
}
