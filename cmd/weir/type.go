package main

import "github.com/spf13/cobra"

func typeCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "type",
		Short:   "Work with event types and their schemas",
		Example: "  weir type infer quakes.jsonl --name quake",
		Args:    cobra.NoArgs,
		RunE:    needSubcommand,
	}
	cmd.AddCommand(inferCommand(g))
	return cmd
}
