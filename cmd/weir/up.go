package main

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/identity/home"
)

func upCommand(g *globals) *cobra.Command {
	var (
		making  initFlags
		serving relayFlags
	)
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Make a home if there is none, and run its relay",
		Example: `  weir up
  weir up --home ./trial --listen 127.0.0.1:7470 --http off --dns off`,
		Args:    checkArgs,
		PreRunE: serving.check,
		RunE: func(*cobra.Command, []string) error {
			h, err := g.openHome()
			if errors.Is(err, home.ErrNoHome) {
				h, err = initHome(g, &making)
			}
			if err != nil {
				return err
			}
			return runRelay(g, h, serving, func() {
				note("\nTry these, each in another terminal:\n  %s\n  echo '{\"mag\": 5.1}' | %s\n",
					invocation(g, "sub quake 'mag >= 4.5'"), invocation(g, "pub quake"))
			})
		},
	}
	making.register(cmd)
	serving.register(cmd)
	return cmd
}

// invocation spells a command so that it can be pasted, with this run's home.
func invocation(g *globals, args string) string {
	words := []string{shellQuote(os.Args[0]), args}
	if strings.Contains(filepath.Dir(os.Args[0]), "go-build") {
		words[0] = "go run ./cmd/weir"
	}
	if g.home != "" {
		words = append(words, "--home", shellQuote(g.home))
	}
	if g.ageIdentity != "" {
		words = append(words, "--age-identity", shellQuote(g.ageIdentity))
	}
	return strings.Join(words, " ")
}

func shellQuote(word string) string {
	if !strings.ContainsAny(word, " \t\"'$&();<>|*?`") {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
