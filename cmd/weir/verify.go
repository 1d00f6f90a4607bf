package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/blacklist/evidence"
	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/wire"
)

func verifyCommand(g *globals) *cobra.Command {
	return withHome(g, &cobra.Command{
		Use:   "verify [FILE]",
		Short: "Check signed events, or evidence of a flood, offline",
		Long: `Check the lines that "weir sub --signed" printed against this home's trust anchors,
and likewise the evidence of a flood that "weir why --evidence" printed.
In a pattern's match, each event is checked, but the pattern is not.
No relay and no key is needed. A credential is judged as of the signed time,
and against the revocations that this home had heard of when it last connected.`,
		Example: `  weir sub quake 'mag >= 4.5' --signed --count 10 > signed.jsonl
  weir verify signed.jsonl
  weir why sensor --evidence | weir verify`,
	}, func(h *home.Home, args []string) error {
		revoked, err := h.Revoked()
		if err != nil {
			return err
		}
		verifier, err := client.OpenVerifier(h.Dir())
		if err != nil {
			return err
		}
		in, err := openEvents(args)
		if err != nil {
			return err
		}
		defer in.Close()
		return verify(g, &lineChecker{events: verifier, roots: h.Roots(), revoked: revoked, byCustodian: map[string]int64{}}, in)
	})
}

// A verdict is what --json prints for each event or proof.
type verdict struct {
	Line          int    `json:"line"`
	Valid         bool   `json:"valid"`
	Publisher     string `json:"publisher,omitempty"`
	Name          string `json:"name,omitempty"`
	Custodian     string `json:"custodian,omitempty"` // an id
	CustodianName string `json:"custodian_name,omitempty"`
	Reason        string `json:"reason,omitempty"`
	Message       string `json:"message,omitempty"`
	Proves        string `json:"proves,omitempty"` // of evidence
}

// A lineChecker checks both kinds of line, and counts them.
type lineChecker struct {
	events  *client.Verifier
	roots   identity.Roots
	revoked identity.Revocations

	signed, proofs, failed int64
	byCustodian            map[string]int64 // the valid lines of devices
}

// check fills in v. Its error is for a line that is of neither kind.
func (c *lineChecker) check(line []byte, v *verdict) (err error) {
	var cred *identity.Credential
	if evidence.Is(line) {
		c.proofs++
		var flood evidence.Flood
		if flood, err = evidence.Check(line, c.roots, c.revoked); err == nil {
			cred, v.Proves = flood.Publisher, flood.String()
		}
	} else {
		c.signed++
		var m client.Message
		m, err = c.events.Verify(line)
		cred = m.Publisher
	}
	if r, ok := errors.AsType[*client.Refusal](err); ok {
		v.Reason, v.Message = r.Reason, r.Message
	} else if r, ok := errors.AsType[*wire.Refusal](err); ok {
		v.Reason, v.Message = string(r.Reason), r.Message
	} else if err != nil {
		return err
	} else {
		v.Valid, v.Publisher, v.Name = true, cred.Signer().ID, cred.Name()
		v.Custodian, v.CustodianName = cred.Signer().CustodianID, cred.Signer().CustodianName
	}
	return nil
}

// report checks one object, and prints the verdict.
func (c *lineChecker) report(g *globals, line int, text []byte) (err error) {
	v := verdict{Line: line}
	if err := c.check(text, &v); err != nil {
		return badInputf("line %d: %w", line, err)
	}
	if !v.Valid {
		c.failed++
		note("line %d: %s: %s", line, v.Reason, v.Message)
	}
	if v.Custodian != "" {
		c.byCustodian[fmt.Sprintf("%q (%s)", v.CustodianName, v.Custodian)]++
	}
	if g.json {
		err = printJSON(v)
	} else if v.Proves != "" {
		_, err = fmt.Printf("%q (%s) flooded: %s\n", v.Name, v.Publisher, v.Proves)
	}
	return err
}

func (c *lineChecker) total() string {
	proofs := plural(c.proofs, "proof", "proofs") + " of flooding"
	switch {
	case c.proofs == 0:
		return events(c.signed)
	case c.signed == 0:
		return proofs
	default:
		return events(c.signed) + " and " + proofs
	}
}

func verify(g *globals, c *lineChecker, in io.Reader) error {
	for object, err := range signedObjects(in) {
		if err == nil {
			err = c.report(g, object.line, object.text)
		}
		if err != nil {
			return err
		}
	}
	for _, custodian := range slices.Sorted(maps.Keys(c.byCustodian)) {
		note("The custodian %s signed %d for its devices.", custodian, c.byCustodian[custodian])
	}
	switch {
	case c.signed+c.proofs == 0:
		return badInputf("the input has no signed events; they come from `weir sub --signed`, and evidence from `weir why --evidence`")
	case c.failed > 0:
		return summaryError{exitRefused, fmt.Sprintf("%d of %s failed", c.failed, c.total())}
	default:
		note("%s verified", c.total())
		return nil
	}
}
