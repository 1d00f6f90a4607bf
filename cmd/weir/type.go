package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/client/adminclient"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/schema"
	"github.com/weir-relay/weir/internal/typerecord"
)

func typeCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "type",
		Short: "Create and find event types, and draft their schemas",
		Example: `  weir type infer quakes.jsonl --name quake > quake.json
  weir type create quake.json --description 'Earthquakes worldwide'
  weir type find earthquake`,
	}
	cmd.AddCommand(
		inferCommand(g), typeCreateCommand(g), typeUpdateCommand(g), typeExtendCommand(g), typeRetireCommand(g),
		typeReassignCommand(g), typeFindCommand(g), typeShowCommand(g), typeSourcesCommand(g), typeRetentionCommand(g),
	)
	return cmd
}

const (
	discoverUsage = "`WHO` may discover it: granted (those with a grant for it), site, anyone, owner, ids or names"
	endUsage      = "the `TIME` at which it ends, a duration from now, or never"
)

// An endFlag is a timeFlag that also takes "never".
type endFlag struct{ timeFlag }

func (f *endFlag) Set(text string) error {
	if text == "never" {
		f.Time = typerecord.Never
	} else if err := f.timeFlag.Set(text); err != nil {
		return fmt.Errorf("%w; or never", err)
	}
	return nil
}

// lasting says how long something lasts.
func lasting(end time.Time) string {
	if end.Equal(typerecord.Never) {
		return "with no end"
	}
	return "until " + timestamp(end)
}

func typeCreateCommand(g *globals) *cobra.Command {
	var (
		d      typerecord.Definition
		start  timeFlag
		end    endFlag
		unique bool
	)
	cmd := withSession(g, &cobra.Command{
		Use:   "create FILE",
		Short: "Claim a type, and have every relay check its events against a schema",
		Long: `Claim the type whose name is the title of the JSON Schema in FILE. It needs a publish
grant for that name, without a filter. The relay countersigns the claim and spreads it.
A name that others publish needs an admin, who can create it or reassign it to you.
The local files that its $refs name are bundled and published with it; no URL is loaded.`,
		Example: `  weir type create quake.json --description 'Earthquakes worldwide'
  weir type create probe.json --unique --discover owner,alice --end 90d`,
	}, func(s *session, args []string) error {
		document, err := readSchema(args[0])
		if err != nil {
			return err
		}
		titled := d.Name == ""
		d.Name = cmp.Or(d.Name, document.Title)
		if d.Name == "" {
			return badInputf("the schema has no title, which would name the type; add one, or give --name")
		} else if event.CheckType(d.Name) != nil {
			return badInputf("%s; the schema's title, or else --name, is the type's name", printable(event.CheckType(d.Name).Error()))
		}
		d.Schema, d.Start, d.End = document.JSON, start.Time, cmp.Or(end.Time, typerecord.Never)
		if text := document.Description; d.Description == "" {
			d.Description = strings.ToValidUTF8(text[:min(len(text), typerecord.MaxDescription)], "")
		}
		if err := d.Check(time.Now()); err != nil {
			return badInput{err}
		}
		t, err := s.signType("Created", func(ctx context.Context, conn *adminclient.Conn) (*typerecord.Type, error) {
			return adminclient.CreateType(ctx, conn, d, unique)
		})
		if err == nil && !g.json {
			_, err = os.Stdout.WriteString(t.Name + "\n")
		}
		if _, granted := s.id.Credential.PublishScope(d.Name); err != nil && titled && !granted {
			note("The name %s is the schema's title; --name gives another.", d.Name)
		}
		return err
	})
	f := cmd.Flags()
	f.StringVar(&d.Name, "name", "", "the type's `NAME` (default the schema's title)")
	f.StringVar(&d.Description, "description", "", "the `TEXT` that searches find (default the schema's description)")
	f.Var(&start, "start", "the `TIME` before which its events are refused, or a duration from now")
	f.Var(&end, "end", endUsage+" (default never)")
	f.StringSliceVar(&d.Discover, "discover", []string{typerecord.Granted}, discoverUsage)
	f.BoolVar(&unique, "unique", false, "have the relay add a random label to the name")
	return cmd
}

func typeUpdateCommand(g *globals) *cobra.Command {
	var (
		description string
		discover    []string
		start       timeFlag
		cmd         *cobra.Command
	)
	cmd = withSession(g, &cobra.Command{
		Use:   "update NAME [FILE]",
		Short: "Widen the schema of a type that you own, or change its description or visibility",
		Long: `Sign the next version of a type. FILE is its whole schema, which may loosen limits and add
optional attributes, but not shut out events that fit today. What is not given stays as it is.
A FILE that ends in .json can stand alone, and its title is then the NAME.`,
		Example: "  weir type update quake quake.json\n  weir type update quake --discover anyone",
	}, func(s *session, args []string) (err error) {
		var document *schema.Document
		name, last := args[0], args[len(args)-1]
		if _, missing := os.Stat(last); len(args) > 1 || missing == nil && strings.HasSuffix(last, ".json") {
			if document, err = readSchema(last); err != nil {
				return err
			}
			if len(args) == 1 {
				name = document.Title
			}
		}
		t, err := s.changeType(name, func(d *typerecord.Definition) {
			if document != nil {
				d.Schema = document.JSON
			}
			if cmd.Flags().Changed("description") {
				d.Description = description
			}
			if discover != nil {
				d.Discover = discover
			}
			if !start.IsZero() {
				d.Start = start.Time
			}
		})
		if err != nil {
			return err
		}
		return s.reportType("Updated", t)
	})
	f := cmd.Flags()
	f.StringVar(&description, "description", "", "the `TEXT` that searches find")
	f.StringSliceVar(&discover, "discover", nil, discoverUsage)
	f.Var(&start, "start", "the `TIME` before which its events are refused, if that has yet to come")
	return cmd
}

func typeExtendCommand(g *globals) *cobra.Command {
	var end endFlag
	cmd := withSession(g, &cobra.Command{
		Use:     "extend NAME --end TIME",
		Short:   "Postpone or remove the end date of a type that you own",
		Example: "  weir type extend quake --end 730d\n  weir type extend quake --end never",
	}, func(s *session, args []string) error {
		endless := false
		t, err := s.changeType(args[0], func(d *typerecord.Definition) {
			endless = !d.Ends()
			if !endless {
				d.End = end.Time
			}
		})
		if err != nil {
			return err
		} else if endless {
			return report(g, admin.Summarise(t), "%s has no end, so there is none to put off, and it stays as it was. To give it one, retire it and create it again with --end.", t.Name)
		}
		return s.reportType("Extended", t)
	})
	cmd.Flags().Var(&end, "end", endUsage)
	_ = cmd.MarkFlagRequired("end") // fails only on an unknown flag
	return cmd
}

func typeRetireCommand(g *globals) *cobra.Command {
	return withSession(g, &cobra.Command{
		Use:   "retire NAME",
		Short: "End a type that you own; an admin can end any",
		Long: `Stop a type from being found, and its schema from being enforced. Until the end that it
had, or for good if it had none, only you or an admin can create the name again. The
owner of a type that an admin retires loses the name.`,
		Example: "  weir type retire quake",
	}, func(s *session, args []string) error {
		_, err := s.signType("Retired", func(ctx context.Context, conn *adminclient.Conn) (*typerecord.Type, error) {
			return adminclient.RetireType(ctx, conn, args[0])
		})
		return err
	})
}

func typeReassignCommand(g *globals) *cobra.Command {
	return withSession(g, &cobra.Command{
		Use:   "reassign NAME OWNER",
		Short: "As an admin, give a type to another owner",
		Long: `Give a type of the organisation to OWNER, which is an identity's name or id. Its schema
stays in force, and only the new owner can change it. If the type is retired or has no
owner, OWNER may create it with any schema, even though others publish it.`,
		Example: "  weir type reassign quake usgs",
	}, func(s *session, args []string) error {
		t, err := exchange(s, func(ctx context.Context, conn *adminclient.Conn) (*typerecord.Type, error) {
			return adminclient.ReassignType(ctx, conn, args[0], args[1])
		})
		if err != nil {
			return err
		}
		owner := printable(partyOf(t.OwnerName(), t.OwnerID()))
		if t.Retired {
			return report(g, admin.Summarise(t), "Reserved %s for %s, %s. The name is theirs to take with `weir type create`.", t.Name, owner, lasting(t.KeptUntil()))
		}
		return report(g, admin.Summarise(t), "Reassigned %s to %s. Its schema stays in force.", t.Name, owner)
	})
}

func (s *session) changeType(name string, change func(*typerecord.Definition)) (*typerecord.Type, error) {
	return exchange(s, func(ctx context.Context, conn *adminclient.Conn) (*typerecord.Type, error) {
		return adminclient.ChangeType(ctx, conn, name, change)
	})
}

func (s *session) signType(did string, sign func(context.Context, *adminclient.Conn) (*typerecord.Type, error)) (*typerecord.Type, error) {
	t, err := exchange(s, sign)
	if err != nil {
		return nil, err
	}
	return t, s.reportType(did, t)
}

func (s *session) reportType(did string, t *typerecord.Type) error {
	if t.Retired {
		return report(s.globals, admin.Summarise(t), "%s %s. The name stays yours, %s.", did, t.Name, lasting(t.KeptUntil()))
	}
	for _, who := range t.Discover {
		if _, notID := identity.ParseID(who); notID != nil && !slices.Contains([]string{typerecord.Granted, typerecord.Organisation, typerecord.Anyone, typerecord.OwnerOnly}, who) {
			note("For --discover, %q is a party's name; the groups are granted, site, anyone and owner.", who)
		}
	}
	caveat := ""
	if t.Issuer == nil {
		caveat = " Until your issuer's relay hears of it, a claim made elsewhere can still win; `weir type show` tells."
	}
	return report(s.globals, admin.Summarise(t), "%s %s, version %d, %s.%s", did, t.Name, t.Version, lasting(t.End), caveat)
}

func readSchema(path string) (*schema.Document, error) {
	const hint = "name a JSON Schema, such as `weir type infer` prints"
	f, err := openInput(path, hint)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, schema.MaxText+1))
	if err != nil {
		return nil, badInputf("%w; %s", err, hint)
	}
	document, bundled, err := schema.Bundle(text, path)
	if err == nil {
		err = document.Contradiction()
	}
	if err != nil {
		return nil, badInputf("%s: %w", path, err)
	}
	for _, warning := range document.Warnings {
		note("%s: %s", path, warning)
	}
	for _, file := range bundled {
		note("Bundled %s, which is published with the schema.", printable(file))
	}
	return document, nil
}
