package main

import (
	"context"
	"errors"
	"fmt"
	"os/signal"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/cmd/weir/demo"
)

// demoLimit ends a demo that is stuck.
const demoLimit = 25 * time.Second

func demoCommand(g *globals) *cobra.Command {
	var keep bool
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run three local relays, attack them, and show what they stop",
		Long: `Start three relays on loopback with honest publishers and subscribers, attack them,
and print what the relays' own records show. It fails if an attack is not stopped or
an honest event is lost. It needs no set-up, and leaves nothing behind.`,
		Example: `  weir demo
  weir demo --keep`,
		RunE: func(*cobra.Command, []string) (err error) {
			// A closed terminal or pipe must not leave the demo's folder behind either.
			ctx, stop := signal.NotifyContext(untilSignal(), syscall.SIGHUP)
			signal.Ignore(syscall.SIGPIPE)
			defer stop()
			d := new(demo.Demo)
			defer func() { err = errors.Join(err, d.Close()) }()
			out := &demoOutput{json: g.json}
			if err := showDemo(ctx, d, out); err != nil {
				return err
			}
			if keep {
				return keepDemo(ctx, d, out)
			}
			out.text("Run `weir demo --keep` to review what is held, with `weir spam list` or in the console.")
			return out.err
		},
	}
	cmd.Flags().BoolVar(&keep, "keep", false, "keep the relays and the console running afterwards, until Ctrl-C")
	return cmd
}

// A demoOutput prints each step as text or as JSON, and keeps the first failure to do so.
type demoOutput struct {
	json bool
	err  error
}

func (o *demoOutput) text(format string, args ...any) {
	if !o.json && o.err == nil {
		_, o.err = fmt.Fprintf(stdout, format+"\n", args...)
	}
}

func demoStep[Detail any](o *demoOutput, step string, detail Detail) {
	if o.json && o.err == nil {
		o.err = printJSON(struct {
			Step   string `json:"step"`
			Detail Detail `json:",embed"` //nolint:staticcheck // the JSON library is newer than the linter
		}{step, detail})
	}
}

func showDemo(ctx context.Context, d *demo.Demo, out *demoOutput) error {
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, demoLimit)
	defer cancel()
	for _, act := range []func(context.Context, *demo.Demo, *demoOutput) error{showRelays, showAttacks, showWarning, showSnoop, showDeliveries} {
		switch err := act(ctx, d, out); {
		case errors.Is(ctx.Err(), context.Canceled):
			return errInterrupted
		case err != nil && ctx.Err() != nil:
			return fmt.Errorf("the demo did not end in %v (%s); try again when the machine is less busy", demoLimit, err.Error())
		case err != nil:
			return fmt.Errorf("the demo could not go on: %s", printable(err.Error())) // a refusal here is not the user's
		}
	}
	took := time.Since(began).Round(100 * time.Millisecond)
	demoStep(out, "result", struct {
		OK      bool     `json:"ok"`
		Faults  []string `json:"faults"`
		Seconds float64  `json:"seconds"`
	}{len(d.Faults) == 0, d.Faults, took.Seconds()})
	if len(d.Faults) > 0 {
		return fmt.Errorf("the demo failed; please report this:\n  %s", strings.Join(d.Faults, "\n  "))
	}
	out.text("\nEvery attack was stopped and no honest event was lost, in %v.", took)
	return out.err
}

func showRelays(ctx context.Context, d *demo.Demo, out *demoOutput) error {
	if err := d.Start(ctx); err != nil {
		return err
	}
	var row []string
	for _, node := range d.Nodes() {
		demoStep(out, "relay", node)
		row = append(row, node.Name+" "+node.Address)
	}
	out.text("Relays   %s", strings.Join(row, " - "))
	honest, err := d.Populate(ctx)
	if err == nil {
		demoStep(out, "honest", honest)
		out.text("Honest   %d publishers and %d subscribers; %d parcels so far, and more on the way", honest.Publishers, honest.Subscribers, honest.Events)
	}
	return err
}

func showAttacks(ctx context.Context, d *demo.Demo, out *demoOutput) error {
	const row = "%-12s  %-31s  %-17s  %-13s  %7v  %4v%s"
	out.text("\n"+row, "ATTACKER", "TRIED", "STOPPED AT", "REASON", "THROUGH", "HELD", "")
	return d.Attack(ctx, func(o demo.Outcome) {
		demoStep(out, "attack", o)
		where, reason := o.Relay+", "+o.Gate, o.Reason
		if reason == "" {
			where, reason = "-", "-"
		}
		out.text(row, o.Attacker, o.Tried, where, reason, o.Through, o.Held, failedMark(o.Fault))
	})
}

func showWarning(ctx context.Context, d *demo.Demo, out *demoOutput) error {
	warnings, err := d.Warn(ctx)
	if err != nil {
		return err
	}
	const row = "%-12s  %-31s  %16v  %6v%s"
	out.text("\n"+row, "HONEST", "SENT AT NORTH", "ARRIVED AT SOUTH", "MARKED", "")
	for _, w := range warnings {
		demoStep(out, "warning", w)
		out.text(row, w.Publisher, w.Said, fmt.Sprint(w.Arrived, " of ", w.Sent), w.Marked, failedMark(w.Fault))
	}
	return nil
}

func showSnoop(ctx context.Context, d *demo.Demo, out *demoOutput) error {
	seen, err := d.Snoop(ctx)
	if err != nil {
		return err
	}
	const row = "%-31s %7v  %s%s"
	out.text("\n"+row, "TRUE FILTER AT SOUTH", "HOLDERS", "WHAT THE SNOOPING RELAY SAW", "")
	for _, s := range seen {
		demoStep(out, "snoop", s)
		out.text(row, s.Filter, s.Subscribers, s.Saw, failedMark(s.Fault))
	}
	return nil
}

func showDeliveries(ctx context.Context, d *demo.Demo, out *demoOutput) error {
	got, err := d.Deliveries(ctx)
	if err != nil {
		return err
	}
	demoStep(out, "deliveries", got)
	out.text("\nAdmitted  %d events at north: %d honest, and from attackers %d delivered and %d held",
		got.Admitted, got.Published+got.Warnings, got.Spam, got.Held)
	out.text("Arrived   %d of %d honest deliveries of parcels, with %d repeated or out of order", got.Arrived, got.Due, got.Disordered)
	return nil
}

func failedMark(fault string) string {
	if fault != "" {
		return "  FAILED"
	}
	return ""
}

func keepDemo(ctx context.Context, d *demo.Demo, out *demoOutput) error {
	org, first := d.Organisation(), d.Nodes()[0]
	link, err := d.ConsoleLink(ctx)
	if err != nil {
		return err
	}
	demoStep(out, "keep", struct {
		Console     string `json:"console"`
		Home        string `json:"home"`
		AgeIdentity string `json:"age_identity"`
		Relay       string `json:"relay"`
	}{link, org.Operator, org.AgeIdentity, first.Address})
	out.text("\nTraffic and attacks go on until Ctrl-C. The console of north, by a one-time link:\n\n  %s", link)
	out.text("\nOr be its operator in another terminal:\n")
	out.text("  %s\n  %s\n  %s", setVariable("WEIR_HOME", org.Operator), setVariable("WEIR_AGE_IDENTITY", org.AgeIdentity), setVariable("WEIR_RELAY", first.Address))
	out.text(`  weir console      # another link
  weir refusals
  weir spam list    # what is held or marked, and why
  weir spam show copy-spammer --count 3
  weir why sweeper
  weir why flooder
  weir sub parcel "town = 'Turin'"`)
	if out.err == nil {
		d.Keep(ctx)
	}
	return out.err
}

// setVariable returns a command for PowerShell on Windows, and elsewhere for sh.
func setVariable(name, value string) string {
	if runtime.GOOS == "windows" {
		return fmt.Sprintf("$env:%s = '%s'", name, strings.ReplaceAll(value, "'", "''"))
	}
	return fmt.Sprintf("export %s='%s'", name, strings.ReplaceAll(value, "'", `'\''`))
}
