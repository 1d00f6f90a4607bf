package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/client/adminclient"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/typerecord"
)

func typeFindCommand(g *globals) *cobra.Command {
	var (
		q                       admin.TypeQuery
		mine                    bool
		at, from, until, ending timeFlag
		created                 = timeFlag{past: true}
	)
	cmd := withSession(g, &cobra.Command{
		Use:   "find [QUERY]",
		Short: "Search the types that this home may discover",
		Long: `List the types whose name or description has every word of QUERY, in either case.
A TIME is as 2031-05-01T12:00:00Z, a date, a duration from now, or now.`,
		Example: "  weir type find 'flight delay'\n  weir type find --owner usgs --created 7d",
	}, func(s *session, args []string) error {
		q.Words = strings.Join(args, " ")
		if q.Words == "*" {
			q.Words = ""
		}
		if mine {
			q.Owner = s.id.Credential.ID().String()
		}
		q.From, q.Until, q.Created, q.Ending = from.Time, until.Time, created.Time, ending.Time
		if !at.IsZero() {
			q.From, q.Until = at.Time, at.Time
		}
		found, err := longExchange(s, func(ctx context.Context, conn *adminclient.Conn) ([]admin.TypeSummary, error) {
			return adminclient.FindTypes(ctx, conn, q)
		})
		if err != nil {
			return err
		}
		return printTable(g, found, "NAME OWNER START END DESCRIPTION", func(t admin.TypeSummary) []string {
			return []string{t.Name, partyOf(t.OwnerName, t.Owner), timestamp(t.Start), endOf(t), fmt.Sprintf("%.100s", strings.Join(strings.Fields(t.Description), " "))}
		})
	})
	cmd.Args, cmd.Aliases = cobra.ArbitraryArgs, []string{"list"} // the words need no quotes
	f := cmd.Flags()
	f.StringVar(&q.Owner, "owner", "", "only types of the owner with this `ID` or name")
	f.BoolVar(&mine, "mine", false, "only types that this home owns")
	f.Var(&at, "at", "only types in force at this `TIME`")
	f.Var(&from, "from", "only types that end after this `TIME`")
	f.Var(&until, "until", "only types that start by this `TIME`")
	f.Var(&ending, "ending", "only types that end by this `TIME`")
	f.Var(&created, "created", "only types created since this `TIME`, or this long ago")
	f.IntVar(&q.Limit, "limit", 0, "stop after `N` types")
	return cmd
}

func endOf(t admin.TypeSummary) string {
	if t.End == nil {
		return "never"
	}
	return timestamp(*t.End)
}

// A shownType is a type whose signatures this client has verified.
type shownType struct {
	admin.TypeSummary
	Discover   []string         `json:"discover"`
	Signatures []shownSignature `json:"signatures"`
	Schema     jsontext.Value   `json:"schema"`
	Inherits   []shownType      `json:"inherits,omitempty"`
}

type shownSignature struct {
	Role     string      `json:"role"`
	ID       identity.ID `json:"id"`
	Name     string      `json:"name"`
	Root     identity.ID `json:"root"`
	Time     time.Time   `json:"time"`
	Verified bool        `json:"verified"`
}

func showType(t *typerecord.Type) shownType {
	shown := shownType{TypeSummary: admin.Summarise(t), Discover: t.Discover, Schema: t.Schema}
	roles := []string{"owner", "relay", "issuer"}
	if t.Assign != nil {
		roles[0] = "admin"
	}
	for i, s := range []*typerecord.Signature{t.Owner, t.Relay, t.Issuer} {
		if s != nil {
			shown.Signatures = append(shown.Signatures, shownSignature{roles[i], s.By.ID(), s.By.Name(), s.By.Root(), s.Time.UTC(), true})
		}
	}
	return shown
}

func typeShowCommand(g *globals) *cobra.Command {
	var onlySchema bool
	cmd := withSession(g, &cobra.Command{
		Use:   "show NAME",
		Short: "Print a type's owner, signatures and schema",
		Long: `Print a type and the schemas that it inherits. The signatures are verified here, by this
home's own trust anchors, and nothing is printed unless they hold.`,
		Example: "  weir type show quake\n  weir type show quake --schema > quake.json",
	}, func(s *session, args []string) error {
		lineage, err := exchange(s, func(ctx context.Context, conn *adminclient.Conn) ([]*typerecord.Type, error) {
			return adminclient.ShowType(ctx, conn, args[0])
		})
		if err != nil {
			return err
		}
		shown := showType(lineage[0])
		for _, parent := range lineage[1:] {
			shown.Inherits = append(shown.Inherits, showType(parent))
		}
		switch {
		case onlySchema && g.json:
			return printJSON(shown.Schema)
		case onlySchema:
			return printSchema(shown.Schema)
		case g.json:
			return printJSON(shown)
		default:
			return shown.print()
		}
	})
	cmd.Flags().BoolVar(&onlySchema, "schema", false, "print only the type's own schema")
	return cmd
}

func (t *shownType) print() error {
	rows := [][]string{
		{"name", t.Name}, {"description", strings.Join(strings.Fields(t.Description), " ")}, {"version", strconv.FormatUint(t.Version, 10)},
		{"created", timestamp(t.Created)}, {"start", timestamp(t.Start)}, {"end", endOf(t.TypeSummary)}, {"discover", strings.Join(t.Discover, ", ")},
	}
	if t.Signatures[0].Role != "owner" {
		rows = append(rows, []string{"owner", fmt.Sprintf("%s (%s), assigned by the admin", t.OwnerName, t.Owner)})
	}
	for _, s := range t.Signatures {
		rows = append(rows, []string{s.Role, fmt.Sprintf("%s (%s), signed %s, verified", s.Name, s.ID, timestamp(s.Time))})
	}
	if !t.Confirmed {
		rows = append(rows, []string{"issuer", "has yet to confirm the claim"})
	}
	if err := printRows(append(rows, []string{"root", t.Signatures[0].Root.String()})); err != nil {
		return err
	}
	fmt.Println()
	err := printSchema(t.Schema)
	for _, parent := range t.Inherits {
		if err == nil {
			fmt.Printf("\nInherited from %s, of %s:\n", parent.Name, partyOf(parent.OwnerName, parent.Owner))
			err = printSchema(parent.Schema)
		}
	}
	return err
}

// printSchema escapes what could steer a terminal, and so keeps the schema's meaning.
func printSchema(schema jsontext.Value) error {
	indented := schema.Clone()
	if err := indented.Indent(jsontext.WithIndent("  ")); err != nil {
		return err
	}
	var text strings.Builder
	for _, r := range string(indented) {
		if r == '\n' || unicode.IsPrint(r) {
			text.WriteRune(r)
			continue
		}
		for _, half := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&text, `\u%04x`, half)
		}
	}
	_, err := fmt.Println(text.String())
	return err
}
