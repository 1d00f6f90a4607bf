package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"math"
	"os"
	"os/signal"
	"slices"
	"strings"
	"time"
)

// A row is one figure. A ratio above 1 favours weir; some figures have no peer.
type row struct {
	Case  string  `json:"case"`
	Weir  float64 `json:"weir"`
	Peer  float64 `json:"peer,omitzero"`
	Unit  string  `json:"unit"`
	Ratio float64 `json:"ratio,omitzero"`
}

func higherIsBetter(name, unit string, weir, peer float64) row {
	return row{name, weir, peer, unit, weir / peer}
}

func lowerIsBetter(name, unit string, weir, peer float64) row {
	return row{name, weir, peer, unit, peer / weir}
}

var cases = []struct {
	name string
	run  func(*bench) ([]row, error)
}{
	{"stream", (*bench).stream},
	{"fanout", (*bench).fanout},
	{"signed", (*bench).signed},
	{"lone", (*bench).lone},
	{"lone-awaited", (*bench).loneAwaited},
	{"latency", (*bench).latency},
	{"request", (*bench).request},
	{"idle", (*bench).idle},
	{"mqtt", (*bench).mqtt},
	{"mqtt-fanout", (*bench).mqttFanout},
	{"mqtt-devices", (*bench).mqttDevices},
	{"mqtt-qos1", (*bench).mqttQoS1},
	{"mqtt-idle", (*bench).mqttIdle},
	{"match", (*bench).match},
	{"index", (*bench).index},
	{"selective", (*bench).selective},
	{"pattern", (*bench).pattern},
	{"refusal", (*bench).refusal},
	{"chain", (*bench).chain},
	{"durable", (*bench).durable},
	{"group", (*bench).group},
	{"catch-up", (*bench).catchUp},
	{"readers", (*bench).readers},
	{"current", (*bench).current},
	{"current-key", (*bench).currentKey},
	{"disk", (*bench).disk},
	{"start-types", (*bench).startTypes},
	{"start-backlog", (*bench).startBacklog},
	{"cluster", (*bench).cluster},
	{"cluster-cpu", (*bench).clusterCPU},
	{"find", (*bench).find},
	{"cli", (*bench).cli},
	{"tenants", (*bench).tenants},
	{"subscribe", (*bench).subscribe},
	{"parallel", (*bench).parallel},
}

// A bench is what the cases share.
type bench struct {
	ctx      context.Context
	org      *organisation
	rounds   int
	backlog  int
	audience int
	devices  int
	retained int
	values   int
	types    int
	duration time.Duration
	trace    string
	profiles string
}

func main() {
	log.SetFlags(0)
	var b bench
	asJSON := flag.Bool("json", false, "print one JSON object a line")
	only := flag.String("case", "", "run only these `cases`, separated by commas")
	serve := flag.String("serve", "", "run as the `server` nats, weir, or a relay of the chain; the benchmark does this itself")
	flag.IntVar(&b.rounds, "rounds", 5, "runs of each side, of which the median counts")
	flag.DurationVar(&b.duration, "duration", time.Second, "length of a run")
	flag.IntVar(&b.backlog, "backlog", 1e6, "stored `events` for the catch-up case; start-backlog has these and ten times as many")
	flag.IntVar(&b.audience, "readers", 1000, "`subscribers` for the readers case")
	flag.IntVar(&b.devices, "devices", 10_000, "idle `devices` for the mqtt-idle case; mqtt-devices has a tenth of them")
	flag.IntVar(&b.retained, "retained", 300, "retained `types` for the start-types case, which also has a tenth of them")
	flag.IntVar(&b.values, "values", 100_000, "`keys` for the current case, at least 100; current-key also has a tenth of them and ten times as many")
	flag.IntVar(&b.types, "types", 10_000, "owned `types` for the find case, at least 100")
	flag.StringVar(&b.trace, "trace", "", "a `file` for the cli case: JSON Lines, gzipped or not, with each event under \"event\" (default made-up flights)")
	flag.StringVar(&b.profiles, "profiles", "", "write CPU, mutex and allocation profiles of the clients and servers to this `folder`")
	flag.Parse()
	var err error
	if *serve != "" && flag.NArg() > 0 {
		err = runServer(*serve, flag.Args(), b.profiles)
	} else {
		err = b.run(strings.FieldsFunc(*only, func(r rune) bool { return r == ',' }), *asJSON)
	}
	if err != nil {
		log.Fatal("bench: ", err)
	}
}

func (b *bench) run(only []string, asJSON bool) (err error) {
	var known []string
	for _, c := range cases {
		known = append(known, c.name)
	}
	if b.rounds < 1 || slices.ContainsFunc(only, func(name string) bool { return !slices.Contains(known, name) }) {
		return fmt.Errorf("give at least one round, and cases from %s", strings.Join(known, ", "))
	}
	var stop context.CancelFunc
	b.ctx, stop = signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if b.org, err = newOrganisation(); err != nil {
		return err
	}
	defer b.org.Close()
	for _, c := range cases {
		if len(only) > 0 && !slices.Contains(only, c.name) {
			continue
		}
		rows, err := c.run(b)
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		for _, r := range rows {
			if err := r.print(asJSON); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r row) print(asJSON bool) (err error) {
	r.Weir, r.Peer, r.Ratio = round(r.Weir), round(r.Peer), round(r.Ratio)
	switch {
	case asJSON:
		err = json.NewEncoder(os.Stdout).Encode(r)
	case r.Peer == 0:
		_, err = fmt.Printf("%-22s weir %10.10g %s\n", r.Case, r.Weir, r.Unit)
	default:
		_, err = fmt.Printf("%-22s weir %10.10g  peer %10.10g %-14s ratio %g\n", r.Case, r.Weir, r.Peer, r.Unit, r.Ratio)
	}
	return err
}

// round keeps three digits, which is more than the runs agree on.
func round(x float64) float64 {
	if x == 0 {
		return 0
	}
	shift := 2 - int(math.Floor(math.Log10(math.Abs(x))))
	if shift < 0 {
		return math.Round(x/math.Pow10(-shift)) * math.Pow10(-shift)
	}
	return math.Round(x*math.Pow10(shift)) / math.Pow10(shift)
}

// A trial is one run of one side. It returns the same figures each time.
type trial func() ([]float64, error)

// alternate runs the trials in turn, so that a drift of the machine falls on all
// alike, and returns the median of each trial's figures.
func (b *bench) alternate(rounds int, trials ...trial) ([][]float64, error) {
	runs := make([][][]float64, len(trials))
	for range rounds {
		for i, t := range trials {
			figures, err := t()
			if err == nil {
				err = b.ctx.Err()
			}
			if err != nil {
				return nil, err
			}
			runs[i] = append(runs[i], figures)
		}
	}
	medians := make([][]float64, len(trials))
	for i := range runs {
		for figure := range runs[i][0] {
			var values []float64
			for _, run := range runs[i] {
				values = append(values, run[figure])
			}
			slices.Sort(values)
			medians[i] = append(medians[i], values[len(values)/2])
		}
	}
	return medians, nil
}
