package main

import (
	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/identity/home"
)

func idCommand(g *globals) *cobra.Command {
	return withHome(g, &cobra.Command{
		Use:   "id",
		Short: "Print this home's id; with --json, its whole credential",
		Long: `Print this home's id. With --json, print all that its credential says, with "stranger":
true if it came by a shared or open invite or by a delegate, so that its suspect events are held.`,
		Example: `  weir id
  weir id --home ./sensor --json`,
	}, func(h *home.Home, _ []string) error {
		return printResult(g, h.Credential(), h.Credential().ID().String())
	})
}
