package main

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/admin"
)

func typeSourcesCommand(g *globals) *cobra.Command {
	var q admin.SourceQuery
	cmd := withSession(g, &cobra.Command{
		Use:   "sources TYPE [FILTER]",
		Short: "List the publishers whose advertised events could match a filter",
		Long: `List the connected publishers whose advertisements overlap FILTER, within this home's
grant for TYPE. One that advertises no filter stands for its grant.

This relay's are all listed. Other relays do not pass on an advertisement that
a wider one covers, so some of their publishers may be missing; ask at those relays.`,
		Example: "  weir type sources quake\n  weir type sources quake 'mag >= 4.5' --cover",
		PreRunE: func(_ *cobra.Command, args []string) error {
			q.Type = args[0]
			if err := event.CheckType(q.Type); err != nil && q.Type != event.AnyType {
				return badInput{err}
			}
			if len(args) > 1 {
				q.Filter = args[1]
			}
			_, err := parseFilter(q.Filter)
			return err
		},
	}, func(s *session, _ []string) error {
		sources, err := callOne(s, admin.TypeSources, q)
		if err != nil {
			return err
		}
		if sources.Partial {
			note("There may be more, since the search reached its limit; narrow the filter or the type.")
		}
		if sources.Linked {
			note("Publishers at other relays are left out if another's advertisement covers theirs; ask at their own relay for all.")
		}
		return printTable(g, sources.Found, "NAME TYPE RELAY ID FILTER", func(source admin.Source) []string {
			relay := "here"
			if source.Remote {
				relay = source.Relay.String()[:8]
			}
			return []string{source.Name, source.Type, relay, source.Publisher.String(), cmp.Or(source.Filter, "all")}
		})
	})
	cmd.Flags().BoolVar(&q.Cover, "cover", false, "only publishers that advertise all that the filter matches")
	return cmd
}
