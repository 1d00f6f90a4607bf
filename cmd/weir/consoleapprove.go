package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
)

func consoleApproveCommand(g *globals) *cobra.Command {
	var cmd *cobra.Command
	cmd = withSession(g, &cobra.Command{
		Use:   "approve CODE",
		Short: "Read what the console has asked for, and do it with this home's key",
		Long: `The console cannot invite, add a device, change terms or revoke by itself. It shows a CODE.
This prints what the code stands for, and asks. If you answer y, it runs that weir command.
A token or a password is printed here, once, and never reaches the browser.

A code works once, within five minutes, and only for the admin who signed the console in.
Read the terms before you answer: whoever has stolen the tab can ask for anything.`,
		Example: "  weir console approve K7QM-2XPD",
	}, func(s *session, args []string) error {
		p, err := callOne(s, admin.ShowProposal, admin.ProposalCode{Code: args[0]})
		switch {
		case err != nil:
			return err
		case p.State != admin.ProposalWaiting:
			return badInputf("the request %s is %s, and no longer waits for approval; ask again in the console", printable(p.Code), printable(p.State))
		}
		s.opened = s.home
		return approve(s, cmd.Root(), &p)
	})
	return cmd
}

// approve runs the command as it was shown, whatever the relay says of the proposal afterwards.
func approve(s *session, root *cobra.Command, p *admin.Proposed) error {
	settle := func(state string, cause error) error {
		settlement := admin.Settlement{Code: p.Code, State: state}
		if cause != nil {
			settlement.Fault = cause.Error()
		}
		_, err := callOne(s, admin.Settle, settlement)
		return err
	}
	cmd, err := proposedCommand(s, root, &p.Proposal)
	if err == nil {
		err = confirmProposal(s, cmd, p)
	}
	switch {
	case errors.Is(err, errDeclined):
		return cmp.Or(settle(admin.ProposalDeclined, nil), err)
	case errors.As(err, new(badInput)):
		return cmp.Or(settle(admin.ProposalDeclined, err), err)
	case err != nil:
		return err
	}
	if err := settle(admin.ProposalApproved, nil); err != nil {
		return err
	}
	state := admin.ProposalDone
	if err = cmd.RunE(cmd, []string{p.Target}); err != nil {
		state = admin.ProposalFailed
	}
	if untold := settle(state, err); untold != nil {
		note("The console could not be told how this ended: %s", printable(untold.Error()))
	}
	return err
}

// proposedCommand returns the ordinary command, with its flags set and checked.
func proposedCommand(s *session, root *cobra.Command, p *admin.Proposal) (*cobra.Command, error) {
	if err := p.Check(); err != nil {
		return nil, badInputf("%s", printable(err.Error()))
	}
	cmd, _, err := root.Find(strings.Fields(p.Command))
	if err != nil {
		return nil, err
	}
	for _, o := range slices.Concat(p.Options, []admin.Option{{Name: "timeout", Value: s.timeout.String()}}) {
		if err := cmd.Flags().Set(o.Name, o.Value); err != nil {
			return nil, badInputf("%s", printable(err.Error()))
		}
	}
	if cmd.PreRunE != nil {
		if err := cmd.PreRunE(cmd, []string{p.Target}); err != nil {
			return nil, badInputf("%s", printable(err.Error()))
		}
	}
	return cmd, nil
}

var errDeclined = errors.New("declined, so nothing was changed; if you did not ask for this, sign the console out")

func confirmProposal(s *session, cmd *cobra.Command, p *admin.Proposed) error {
	target, err := describeTarget(s, &p.Proposal)
	if err != nil {
		return err
	}
	note("The console asked for this at %s, from %s:\n", p.Asked.Local().Format(time.TimeOnly), printable(p.From))
	note("  weir %s %q", p.Command, p.Target)
	for _, name := range admin.ProposalOptions[p.Command] {
		for _, value := range shownValues(cmd.Flags().Lookup(name), p.Command != "grant") {
			note("    --%-10s %s", name, value)
		}
	}
	note("")
	if p.Command == "grant" {
		note("Terms that are not named stay. A list that is named is replaced whole.")
	}
	if roles, _ := cmd.Flags().GetStringSlice("role"); len(roles) > 0 { // some commands have no such flag
		note("warning: this gives the role %s, and with it power over other parties.", printable(strings.Join(roles, " and ")))
	}
	stderr.print(fmt.Sprintf(proposalQuestions[p.Command]+" [y/N] ", target))
	answer := bufio.NewScanner(os.Stdin)
	answer.Scan()
	if !isTerminal(os.Stdin) {
		note("")
	}
	if !slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer.Text()))) {
		return errDeclined
	}
	return nil
}

var proposalQuestions = map[string]string{
	"invite":         "Invite %s on these terms?",
	"invites cancel": "Cancel %s?",
	"device add":     "Add the device %s on these terms?",
	"device reset":   "Replace the password of the device %s?",
	"grant":          "Change the terms of %s?",
	"revoke":         "Revoke %s? This cannot be undone.",
}

// shownValues returns a flag's values as the command has understood them.
func shownValues(f *pflag.Flag, withDefaults bool) (shown []string) {
	values := []string{f.Value.String()}
	if list, ok := f.Value.(pflag.SliceValue); ok {
		values = list.GetSlice()
	}
	switch {
	case f.Changed && len(values) == 0:
		return []string{"none"}
	case f.Changed:
		for _, value := range values {
			shown = append(shown, quoteTerm(value))
		}
	case withDefaults:
		for _, value := range values {
			if !slices.Contains([]string{"", "0", "false"}, value) {
				shown = append(shown, quoteTerm(value)+" (default)")
			}
		}
	}
	return shown
}

// quoteTerm leaves no blank stretch, with which a page could push the terms out of view and lay out false ones.
func quoteTerm(value string) string {
	return strings.ReplaceAll(strconv.QuoteToASCII(value), "  ", `\x20\x20`)
}

// describeTarget asks the relay whose id a target is, since the page may have said anything.
func describeTarget(s *session, p *admin.Proposal) (string, error) {
	if p.Command == "invite" || strings.HasPrefix(p.Command, "device ") {
		return strconv.Quote(p.Target), nil
	}
	if id, err := identity.ParseID(p.Target); err == nil {
		page, err := callOne(s, admin.FindParties, admin.Search{Text: id.String()})
		if err != nil {
			return "", err
		}
		if len(page.Rows) > 0 {
			return describeHolder(&page.Rows[0].Holder), nil
		}
	}
	invites, err := call(s, admin.Invites, admin.None{})
	if err != nil {
		return "", err
	}
	i := slices.IndexFunc(invites, func(i admin.Invited) bool { return i.ID == p.Target })
	switch {
	case i < 0:
		return "", badInputf("the relay knows no party or invite with the id %.80q; run `weir %s` yourself", p.Target, p.Command)
	case p.Command == "invites cancel":
		return fmt.Sprintf("the invite %q", invites[i].Name), nil
	}
	return fmt.Sprintf("the invite %q and all who came by it (%d so far)", invites[i].Name, invites[i].Used), nil
}

func describeHolder(h *admin.Holder) string {
	switch {
	case slices.Contains(h.Roles, identity.RoleIssuer):
		return fmt.Sprintf("the issuer %q and all below it", h.Name)
	case len(h.Roles) > 0:
		return fmt.Sprintf("the %s %q", printable(string(h.Roles[0])), h.Name)
	case h.Custodian != "":
		return fmt.Sprintf("the device %q", h.Name)
	}
	return fmt.Sprintf("the identity %q", h.Name)
}
