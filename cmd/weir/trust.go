package main

import (
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/admin"
)

func trustCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "trust",
		Short:   "Trust other organisations' roots for some types",
		Example: "  weir trust export > ours.pem\n  weir trust add theirs.pem --types quake,tide --name coastguard",
	}
	cmd.AddCommand(trustExportCommand(g), trustAddCommand(g), trustListCommand(g), trustRemoveCommand(g))
	return cmd
}

func trustExportCommand(g *globals) *cobra.Command {
	var forTLS bool
	cmd := withHome(g, &cobra.Command{
		Use:     "export",
		Short:   "Print the public key of this home's root, or its relay's CA, as PEM",
		Example: "  weir trust export > ours.pem\n  weir trust export --tls > ca.pem",
	}, func(h *home.Home, _ []string) error {
		if forTLS {
			return exportCA(g, h)
		}
		text, err := h.RootPEM()
		if err != nil {
			return err
		}
		root := h.Credential().Root().String()
		if g.json {
			return printJSON(struct {
				Root string `json:"root"`
				PEM  string `json:"pem"`
			}{root, string(text)})
		}
		note("This is the root %s. Have the other side compare that id with what `weir trust add` prints.", root)
		_, err = os.Stdout.Write(text)
		return err
	})
	cmd.Flags().BoolVar(&forTLS, "tls", false, "print the CA that devices and browsers trust for --mqtt and --web, if the relay has no --tls-cert")
	return cmd
}

func trustAddCommand(g *globals) *cobra.Command {
	var trusted admin.Trusted
	cmd := withSession(g, &cobra.Command{
		Use:   "add FILE --types A,B",
		Short: "Accept another organisation's parties for some types",
		Long: `Accept the parties under the root in FILE, which comes from "weir trust export", for
the types named. They are never admins here. Subscribers and your linked relays
learn of it from the relay, which must be the one that has the issuer.`,
		Example: "  weir trust add theirs.pem --types quake,tide --name coastguard",
	}, func(s *session, args []string) error {
		roots, err := home.ReadRoots(args[0])
		if _, statErr := os.Stat(args[0]); statErr != nil {
			return badInputf("%w; name the file that `weir trust export` printed at the other organisation", statErr)
		}
		if err != nil || len(roots.Keys()) != 1 {
			return badInputf("%s does not hold one root's public key; use what `weir trust export` prints at the other organisation", args[0])
		}
		trusted.Key = roots.Keys()[0]
		added, err := callOne(s, admin.TrustAdd, trusted)
		if err != nil {
			return err
		}
		return report(g, added, "The root %s is trusted for %s.", added.Root, strings.Join(added.Types, ", "))
	})
	f := cmd.Flags()
	f.StringSliceVar(&trusted.Types, "types", nil, "the `TYPES` to trust it for; '*' is all")
	f.StringVar(&trusted.Name, "name", "", "a `NAME` to know it by; its parties are then NAME/PARTY")
	f.BoolVar(&trusted.Wide, "wide", false, "honour its wide grants, which may read all events of a type")
	_ = cmd.MarkFlagRequired("types") // fails only on an unknown flag
	return cmd
}

func trustListCommand(g *globals) *cobra.Command {
	return withSession(g, &cobra.Command{
		Use:     "list",
		Short:   "List the other roots that the relay trusts",
		Example: "  weir trust list",
	}, func(s *session, _ []string) error {
		return callTable(s, admin.TrustList, admin.None{}, "NAME TYPES WIDE ROOT", func(t admin.Trusted) []string {
			return []string{t.Name, strings.Join(t.Types, ","), strconv.FormatBool(t.Wide), t.Root.String()}
		})
	})
}

func trustRemoveCommand(g *globals) *cobra.Command {
	return withSession(g, &cobra.Command{
		Use:     "remove TARGET",
		Short:   "Stop trusting a root, by its name or id",
		Example: "  weir trust remove coastguard",
	}, func(s *session, args []string) error {
		removed, err := callOne(s, admin.TrustRemove, admin.Target{Target: args[0]})
		if err != nil {
			return err
		}
		return report(g, removed, "The root %s is no longer trusted.", removed.Root)
	})
}
