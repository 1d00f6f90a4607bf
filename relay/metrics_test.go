package relay_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/internal/testing/external"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/relay"
)

func TestPromtoolPassesTheMetricsRulesAndDashboard(t *testing.T) {
	promtool := external.Program(t, "promtool", "prometheus")
	b := tb.StartAtHome(t, tb.Loopback(), "[[type]]\nname = 'quake'\nretain = '1h'", relay.New)
	_, err := b.Dial(b.Issue("worker", tb.Subscribe("quake"), tb.Wide)).Join(tb.Context(t), "quake", "", client.GroupOptions{Name: "g"})
	tb.Check(t, err)
	metrics := b.Metrics()

	text, err := os.ReadFile("../deploy/grafana.json")
	tb.Check(t, err)
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	tb.Check(t, json.Unmarshal(text, &dashboard, json.MatchCaseInsensitiveNames(true)))
	queries := "groups:\n- name: panels\n  rules:\n"
	for i, panel := range dashboard.Panels {
		for j, target := range panel.Targets {
			queries += fmt.Sprintf("  - {record: panel%d_%d, expr: %q}\n", i, j, strings.ReplaceAll(target.Expr, "$__rate_interval", "1m"))
		}
	}
	panels := filepath.Join(t.TempDir(), "panels.yml")
	tb.Check(t, os.WriteFile(panels, []byte(queries), 0o600))

	for _, args := range [][]string{{"check", "metrics"}, {"check", "rules", "../deploy/alerts.yml", panels}, {"test", "rules", "../deploy/alerts_test.yml"}} {
		cmd := exec.CommandContext(t.Context(), promtool, args...)
		cmd.Stdin = strings.NewReader(metrics)
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("promtool %q: %v\n%s", args, err, out)
		}
	}

	alerts, err := os.ReadFile("../deploy/alerts.yml")
	tb.Check(t, err)
	manual, err := os.ReadFile("../docs/reference/metrics.md")
	tb.Check(t, err)
	name := regexp.MustCompile(`\bweir_\w+`)
	for _, used := range name.FindAllString(queries+string(alerts)+string(manual), -1) {
		if !strings.Contains(metrics, "# TYPE "+used+" ") {
			t.Errorf("the relay has no %s", used)
		}
	}
	if len(dashboard.Panels) == 0 {
		t.Error("the dashboard has no panels")
	}
}

func TestMetricsDoNotShowWhatSubscribersWant(t *testing.T) {
	// A publisher who can read the metrics tries an event that five subscribers want, and one that none does.
	after := func(mag int) string {
		b := tb.Start(t, tb.Loopback(), "")
		publisher := b.Dial(b.Issue("prober", tb.Publish("quake")))
		for range 5 {
			_, err := b.Dial(b.Issue("reader", tb.Subscribe("quake"))).Subscribe(tb.Context(t), "quake", "mag = 7")
			tb.Check(t, err)
		}
		tb.Check(t, publisher.Publish(tb.Context(t), "quake", tb.Event(`{"mag":%d}`, mag)))
		tb.Check(t, publisher.Advertise(tb.Context(t), "quake", "")) // its answer comes after the event has been forwarded
		return strings.Join(regexp.MustCompile(`(?m)^weir_\w+_total.*`).FindAllString(b.Metrics(), -1), "\n")
	}
	if wanted, unwanted := after(7), after(1); wanted != unwanted || !strings.Contains(wanted, "weir_admitted_events_total 1") {
		t.Errorf("the counters are\n%s\nand otherwise\n%s", wanted, unwanted)
	}
}
