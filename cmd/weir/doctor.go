package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/client/adminclient"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/typerecord"
)

const (
	checkPassed = "ok"
	checkWarned = "warn"
	checkFailed = "fail"

	// A relay refuses packets from a clock that is further off than fatalSkew.
	fatalSkew   = 30 * time.Second
	warningSkew = 5 * time.Second
	endWarning  = 30 * day
)

// A finding is the outcome of one check. Unless it passed, its message has the fix.
type finding struct {
	Check   string `json:"check"`
	Result  string `json:"result"`
	Message string `json:"message"`
}

func found(check, result, format string, args ...any) finding {
	return finding{check, result, fmt.Sprintf(format, args...)}
}

func doctorCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "doctor",
		Short:   "Check this home's keys, credentials, relay, clock, links and types",
		Long:    "Check this home, and say how to fix each fault. The exit status is 1 if a check fails.",
		Example: "  weir doctor\n  weir doctor --home ./sensor --json",
	}
	timeout := callTimeoutFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		findings := examine(g, *timeout)
		err := printTable(g, findings, "RESULT CHECK DETAIL", func(f finding) []string { return []string{f.Result, f.Check, f.Message} })
		failures := slices.DeleteFunc(slices.Clone(findings), func(f finding) bool { return f.Result != checkFailed })
		if err == nil && len(failures) > 0 {
			return summaryError{exitFailed, fmt.Sprintf("%d of %d checks failed", len(failures), len(findings))}
		}
		return err
	}
	return cmd
}

func examine(g *globals, timeout duration) []finding {
	h, err := g.openHome()
	if err != nil {
		return []finding{found("home", checkFailed, "%v", err)}
	}
	findings := []finding{checkKeys(h), checkFiles(h)}
	if findings[0].Result == checkPassed {
		// This comes before the credentials, since connecting may renew one.
		findings = append(findings, checkRelay(g, h, timeout)...)
	}
	credentials, err := h.Credentials()
	if err != nil {
		return append(findings, found("credential", checkFailed, "%v", err))
	}
	revoked, err := h.Revoked()
	if err != nil {
		findings = append(findings, found("revocations", checkFailed, "%v", err))
	}
	for _, c := range credentials {
		findings = append(findings, checkCredential(c, revoked, time.Now()))
	}
	if h.HasIssuer() && findings[0].Result == checkPassed {
		findings = append(findings, checkNames(h))
	}
	if h.HasRoot() {
		return append(findings, found("root", checkWarned, "its key is in the home, where a thief would get it with the issuer's; move it offline with `weir root move DIR`"))
	}
	return append(findings, found("root", checkPassed, "its key is not in the home"))
}

func checkKeys(h *home.Home) finding {
	if _, err := h.Identities(); err != nil {
		return found("keys", checkFailed, "%v", err)
	}
	return found("keys", checkPassed, "they open, and match their credentials")
}

func checkFiles(h *home.Home) finding {
	if exposed := h.Exposed(); len(exposed) > 0 {
		return found("files", checkFailed, "%s is open to other users; run `chmod -R go= %s`", exposed[0], shellQuote(h.Dir()))
	}
	return found("files", checkPassed, "only their owner can read them")
}

func checkRelay(g *globals, h *home.Home, timeout duration) []finding {
	ctx, cancel := timeout.bound(context.Background())
	defer cancel()
	var (
		skew  time.Duration
		peers []admin.Peer
		types []finding
	)
	s, err := newSession(g, h, timeout)
	if err == nil {
		err = s.attempt(ctx, func(ctx context.Context, conn *adminclient.Conn) error {
			// The admin of one organisation is none at another's relay, which is no fault.
			skew = conn.Skew()
			if s.id.Credential.Has(identity.RoleAdmin) {
				peers, _ = adminclient.Do(ctx, conn, admin.Peers, admin.None{})
			}
			types = checkTypes(ctx, conn)
			return nil
		})
	}
	if err != nil {
		return []finding{found("relay", checkFailed, "%v", timeout.explain(err))}
	}
	findings := []finding{found("relay", checkPassed, "%s answers, and accepts this home", s.address), checkClock(skew)}
	if len(peers) > 0 {
		findings = append(findings, checkLinks(peers))
	}
	return append(findings, types...)
}

// checkTypes warns of the types that end soon: the home's own, or for an admin all at the relay.
func checkTypes(ctx context.Context, conn *adminclient.Conn) (findings []finding) {
	const maxNamed = 10
	self, q := conn.Credential(), admin.TypeQuery{Ending: time.Now().Add(typerecord.Warning)}
	list := "weir type find --ending 30d"
	if !self.Has(identity.RoleAdmin) {
		q.Owner, list = self.ID().String(), list+" --mine"
	}
	ending, err := adminclient.FindTypes(ctx, conn, q)
	if err != nil {
		return []finding{found("types", checkWarned, "cannot ask which end soon: %v; try `%s`", err, list)}
	}
	ending = slices.DeleteFunc(ending, func(t admin.TypeSummary) bool { return t.End == nil || t.End.After(q.Ending) })
	slices.SortStableFunc(ending, func(a, b admin.TypeSummary) int { return a.End.Compare(*b.End) })
	for _, t := range ending[:min(len(ending), maxNamed)] {
		who := "run"
		if q.Owner == "" && t.Owner != self.ID() {
			who = "ask its owner " + partyOf(t.OwnerName, t.Owner) + " to run"
		}
		findings = append(findings, found("type "+t.Name, checkWarned, "it ends at %s, and its schema with it; to keep it, %s `weir type extend %s --end never`", endOf(t), who, t.Name))
	}
	if len(ending) > maxNamed {
		findings = append(findings, found("types", checkWarned, "%d more end within 30 days; list them with `%s`", len(ending)-maxNamed, list))
	}
	return findings
}

func checkClock(skew time.Duration) finding {
	skew = skew.Abs().Round(time.Millisecond)
	if skew < warningSkew {
		return found("clock", checkPassed, "%s from the relay's", skew)
	}
	result := checkWarned
	if skew >= fatalSkew {
		result = checkFailed
	}
	return found("clock", result, "%s from the relay's, which refuses packets beyond %s; set both clocks by NTP", skew, fatalSkew)
}

func checkCredential(c *identity.Credential, revoked identity.Revocations, now time.Time) finding {
	check := "credential " + c.Name()
	if err := revoked.Check(c); err != nil {
		return found(check, checkFailed, "%v", err)
	}
	claims := c.Claims()
	renewable := claims.RenewUntil.After(now)
	end, fix := c.Expires(), "ask the operator for a new invite"
	if claims.RenewUntil.After(end) {
		end, fix = claims.RenewUntil, fmt.Sprintf("ask the operator to run `weir renew %s --renewable 365d`", c.ID())
	}
	if len(c.Sponsors()) == 0 {
		fix = "run `weir rotate issuer`"
	}
	switch err := c.ValidAt(now); {
	case !end.After(now):
		return found(check, checkFailed, "it ended at %s; %s", timestamp(end), fix)
	case err != nil && now.Before(c.Expires()):
		return found(check, checkFailed, "%v", err)
	case end.Sub(now) < endWarning:
		return found(check, checkWarned, "it ends for good at %s; %s", timestamp(end), fix)
	case err != nil:
		return found(check, checkWarned, "it expired at %s; connecting to the relay renews it, until %s", timestamp(c.Expires()), timestamp(end))
	case renewable:
		return found(check, checkPassed, "valid until %s, renewable until %s", timestamp(c.Expires()), timestamp(claims.RenewUntil))
	}
	return found(check, checkPassed, "valid until %s", timestamp(end))
}
