package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

func idCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use:   "id",
		Short: "Print this home's id; with --json, its whole credential",
		Example: `  weir id
  weir id --home ./sensor --json`,
		Args: checkArgs,
		RunE: func(*cobra.Command, []string) error {
			h, err := g.openHome()
			if err != nil {
				return err
			}
			if g.json {
				return printJSON(h.Credential())
			}
			_, err = fmt.Println(h.Credential().ID())
			return err
		},
	}
}
