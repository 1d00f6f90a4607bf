package main

import (
	"net"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/internal/admin"
)

func consoleCommand(g *globals) *cobra.Command {
	var visit admin.ConsoleRequest
	cmd := withSession(g, &cobra.Command{
		Use:   "console",
		Short: "Print a link that signs a browser in to the relay's console",
		Long: `Print a link that signs one browser tab in to the relay's console, as this home's admin.
It works once, within five minutes. The console is on the relay's --http port.

For a relay on another machine, forward that port with ssh -L, or put a TLS proxy before
it. If the browser then reaches it at another address, give that as --url.`,
		Example: `  weir console
  ssh -fNL 9000:127.0.0.1:7461 relay.example && weir console --url http://127.0.0.1:9000
  weir console --url https://ops.example`,
		PreRunE: func(*cobra.Command, []string) error {
			if _, err := admin.ParseConsoleURL(visit.URL); err != nil && visit.URL != "" {
				return badInputf("--url: %w", err)
			}
			return nil
		},
	}, func(s *session, _ []string) error {
		ticket, err := callOne(s, admin.Console, visit)
		if err != nil {
			return err
		}
		if err := printResult(g, ticket, printable(ticket.Link)); err != nil || g.json {
			return err
		}
		note("Open this link in a browser. It works once, until %s.", ticket.Expires.Local().Format(time.TimeOnly))
		if host, _, _ := net.SplitHostPort(s.address); visit.URL == "" && !admin.IsLoopback(host) {
			note("Its address is on the relay's machine. From another, first run `ssh -NL PORT:127.0.0.1:PORT HOST` with the link's port.")
		}
		return nil
	})
	cmd.Flags().StringVar(&visit.URL, "url", "", "the `URL` at which the browser reaches the relay's HTTP port, through a tunnel or a proxy")
	cmd.AddCommand(consoleApproveCommand(g))
	return cmd
}
