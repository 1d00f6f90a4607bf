package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir-relay/weir/cmd/weir/demo"
	"github.com/weir-relay/weir/internal/async"
)

const (
	attackEvery = 2 * time.Second
	reloadEvery = 5 * time.Second
	// stepTimeout bounds each step that should take a moment.
	stepTimeout = time.Minute
)

func main() {
	length := flag.Duration("for", 15*time.Minute, "how long to run once all clients are connected")
	clients := flag.Int("clients", 500, "how many clients publish or subscribe to parcels; there is a meter for every ten")
	rate := flag.Float64("rate", 1000, "honest events a second, in all")
	binary := flag.String("weir", "", "the weir `binary` (default: build this checkout's)")
	flag.Parse()
	if *length < time.Minute || *clients < 200 || *rate < 100 || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "soak: give no arguments, --for at least 1m, --clients at least 200 and --rate at least 100")
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *binary, *clients, *rate, *length)
	stop()
	if err != nil {
		fmt.Fprintf(os.Stderr, "soak: %v\n", err)
		os.Exit(1)
	}
	fmt.Println("\nPassed.")
}

func run(ctx context.Context, binary string, clients int, rate float64, length time.Duration) (err error) {
	m := new(mesh)
	defer func() { err = errors.Join(err, m.stop()) }()
	if err := m.start(ctx, binary); err != nil {
		return err
	}
	attackers, err := demo.NewAttackers(ctx, m.org, m.nodes[0])
	if err != nil {
		return err
	}
	t := newTraffic(ctx, m)
	defer func() { err = errors.Join(err, t.leave()) }()
	if err := t.connect(clients, rate); err != nil {
		return err
	}

	var (
		samples []sample
		faults  []error
	)
	running, cancel := context.WithTimeout(t.life, length)
	defer cancel()
	group, running := errgroup.WithContext(running)
	group.Go(func() (err error) { samples, err = watch(running, m.nodes, &t.counts); return err })
	group.Go(func() error { return m.reload(running) })
	group.Go(func() (err error) { faults, err = attack(running, attackers, m.nodes); return err })
	if err := errors.Join(group.Wait(), ctx.Err()); err != nil || t.life.Err() != nil {
		return err // leave says which client failed
	}

	ran := t.finish()
	return errors.Join(append(faults, t.counts.report(os.Stdout, rate, ran), t.reportDeliveries(), level(os.Stdout, m.nodes, samples))...)
}

// attack goes round the relays, and returns the attacks that were not stopped.
func attack(ctx context.Context, attackers *demo.Attackers, nodes []demo.Node) (faults []error, _ error) {
	type sum struct{ attacks, tries, through int64 }
	sums, wentRound := map[string]sum{}, false
	for turn := 0; async.Sleep(ctx, attackEvery); turn++ {
		attacking, cancel := context.WithTimeout(ctx, stepTimeout)
		o, err := attackers.Attack(attacking, nodes[turn%len(nodes)])
		cancel()
		if ctx.Err() != nil {
			break
		} else if err != nil {
			return nil, err
		}
		if o.Fault != "" {
			faults = append(faults, fmt.Errorf("attack %d at %s: %s", turn+1, o.Relay, o.Fault))
		}
		s, again := sums[o.Attacker]
		wentRound = wentRound || again
		sums[o.Attacker] = sum{s.attacks + 1, s.tries + o.Tries, s.through + o.Through}
	}
	if !wentRound {
		faults = append(faults, errors.New("the attackers did not get through one round; use a quieter machine or a longer --for"))
	}
	fmt.Printf("\n%-12s %8s %8s %8s\n", "ATTACKER", "ATTACKS", "TRIED", "THROUGH")
	for _, name := range slices.Sorted(maps.Keys(sums)) {
		fmt.Printf("%-12s %8d %8d %8d\n", name, sums[name].attacks, sums[name].tries, sums[name].through)
	}
	return faults, nil
}
