package main

import (
	"cmp"
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/policies"
)

func policyCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "policy",
		Short: "Check, show and try out policies",
		Example: `  weir policy check site.toml
  weir policy show --policy hardened
  weir policy replay recording --policy site.toml`,
	}
	cmd.AddCommand(policyCheckCommand(g), policyShowCommand(g), policyReplayCommand(g))
	return cmd
}

func policyCheckCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use:     "check FILE",
		Short:   "Check a policy file; a fault is named with its line",
		Example: "  weir policy check site.toml",
		RunE: func(_ *cobra.Command, args []string) error {
			policy, err := loadPolicy(args[0])
			if g.json {
				return cmp.Or(err, printCheck(policy, err))
			}
			if err != nil {
				return err
			}
			noteWarnings(policy.Warnings())
			note("%s is valid", args[0])
			return nil
		},
	}
}

func printCheck(policy *policies.Policy, fault error) error {
	var report struct {
		Valid    bool     `json:"valid"`
		Message  string   `json:"message,omitempty"`
		Warnings []string `json:"warnings"`
	}
	if fault != nil {
		report.Message = fault.Error()
	} else {
		report.Valid, report.Warnings = true, policy.Warnings()
	}
	return printJSON(report)
}

func policyShowCommand(g *globals) *cobra.Command {
	var source string
	cmd := &cobra.Command{
		Use:   "show [FILE]",
		Short: "Print the policy in force, defaults included",
		Long: `Print a policy in full: the file or preset named, or else that of this home's
running relay, or else the one that its relay would start with.`,
		Example: `  weir policy show
  weir policy show hardened`,
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 && source != "" {
				return badInputf("both %s and --policy %s are named; give one", args[0], source)
			}
			policy, err := policyInForce(g, cmp.Or(append(args, source)...))
			if err != nil {
				return err
			}
			if g.json {
				return printJSON(policy)
			}
			_, err = os.Stdout.Write(policy.TOML())
			return err
		},
	}
	cmd.Flags().StringVar(&source, "policy", "", "a policy `FILE` or a preset's name")
	return cmd
}

func policyInForce(g *globals, source string) (*policies.Policy, error) {
	if source != "" {
		return loadPolicy(source)
	}
	h, err := g.openHome()
	switch {
	case errors.Is(err, home.ErrNoHome) && g.home == "":
		return policies.Default(), nil
	case err != nil:
		return nil, err
	}
	return homePolicy(h)
}

// homePolicy returns the policy of a home's running relay, or else the one it would start with.
func homePolicy(h *home.Home) (*policies.Policy, error) {
	if text := h.LastRun().Policy; text != "" && h.Running() {
		return policies.Parse("the running relay's policy", []byte(text))
	}
	return loadPolicy(keptPolicy(h))
}

// keptPolicy returns the policy in a home's settings. A file is found from the home.
func keptPolicy(h *home.Home) string {
	source := cmp.Or(h.Settings().Serve.Policy, "default")
	if isPreset := !strings.ContainsAny(source, `./\`); isPreset {
		return source
	}
	return inHome(h, source)
}

func loadPolicy(source string) (*policies.Policy, error) {
	policy, err := policies.Load(source)
	if err != nil {
		return nil, badInput{err}
	}
	return policy, nil
}
