//go:build man

package main

import (
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
)

// Only deploy/release.sh needs this command, so its libraries stay out of the binary.
func init() {
	buildCommands = append(buildCommands, &cobra.Command{
		Use:    "man DIR",
		Hidden: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			root := cmd.Root()
			root.DisableAutoGenTag = true
			escapeMarkdown(root)
			return doc.GenManTree(root, &doc.GenManHeader{Section: "1", Source: "weir " + version(), Manual: "weir manual"}, args[0])
		},
	})
}

// The generator reads help as Markdown, in which these would vanish.
var markdown = strings.NewReplacer("*", `\*`, "<", `\<`, "_", `\_`)

func escapeMarkdown(cmd *cobra.Command) {
	cmd.Long = markdown.Replace(cmd.Long)
	for _, sub := range cmd.Commands() {
		escapeMarkdown(sub)
	}
}
