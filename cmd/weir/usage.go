package main

import (
	"fmt"
	"regexp"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
)

// checkArgs holds the arguments to the command's usage line, such as "pub TYPE [FILE]".
func checkArgs(cmd *cobra.Command, args []string) error {
	usage, _, _ := strings.Cut(cmd.Use, " --")
	names := strings.Fields(usage)[1:]
	switch n := len(args); {
	case n < len(names) && !strings.HasPrefix(names[n], "["):
		return fmt.Errorf("%s is missing", names[n])
	case n > len(names) && strings.Contains(usage, "FILTER"):
		return fmt.Errorf("unexpected argument %q; put the whole filter in quotes", args[len(names)])
	case n > len(names):
		return fmt.Errorf("unexpected argument %q", args[len(names)])
	}
	return nil
}

var numberAsFlag = regexp.MustCompile(`^unknown shorthand flag: '[0-9.]'`)

func explainFlagError(cmd *cobra.Command, err error) error {
	if strings.Contains(cmd.Use, "FILTER") && numberAsFlag.MatchString(err.Error()) {
		return fmt.Errorf("%w; put a filter that starts with a minus sign in brackets, or after --", err)
	}
	return err
}

// Help lists commands in the order in which a user needs them.
func init() { cobra.EnableCommandSorting = false }

// addGroup adds commands that help lists under one title.
func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	for _, cmd := range commands {
		cmd.GroupID = title
	}
	root.AddCommand(commands...)
}

// completeHelp gives cobra's own commands examples, and our status for wrong usage.
func completeHelp(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Example, cmd.Args = "  weir help pub", checkTopic
		case "completion":
			cmd.Example, cmd.RunE = "  source <(weir completion bash)", needSubcommand
			for _, shell := range cmd.Commands() {
				shell.Example = fmt.Sprintf("  weir completion %s > weir.%[1]s", shell.Name())
			}
		}
	}
}

func checkTopic(help *cobra.Command, args []string) error {
	_, _, err := help.Root().Find(args)
	return err
}

func needSubcommand(cmd *cobra.Command, _ []string) error {
	return badInputf("`%s` needs a subcommand; `%[1]s --help` lists them", cmd.CommandPath())
}

// addDefaults holds each command below parent to its usage line, and makes those that only
// group others ask for a subcommand.
func addDefaults(parent *cobra.Command) {
	for _, cmd := range parent.Commands() {
		if cmd.RunE == nil {
			cmd.Args, cmd.RunE = cobra.NoArgs, needSubcommand
		} else if cmd.Args == nil {
			cmd.Args = checkArgs
		}
		addDefaults(cmd)
	}
}

// needs refuses any of the flags that only have a meaning beside the missing one.
func needs(cmd *cobra.Command, missing string, flags ...string) error {
	for _, name := range flags {
		if cmd.Flags().Changed(name) {
			return badInputf("--%s does nothing without --%s; add that, or leave it out", name, missing)
		}
	}
	return nil
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

func versionCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  weir version --json",
		RunE: func(*cobra.Command, []string) error {
			return printResult(g, struct {
				Version string `json:"version"`
				Go      string `json:"go"`
			}{version(), runtime.Version()}, fmt.Sprintf("weir %s, built with %s", version(), runtime.Version()))
		},
	}
}
