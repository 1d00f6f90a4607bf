package main

import (
	"flag"
	"fmt"
	"log"
	"strconv"
	"strings"
	"time"
)

type options struct {
	equal, ranges []string // attributes
	open          bool     // ranges have no upper end
	width         float64  // the most of the traffic that a range spans
	events        int
	seeds         int
	targets       int
	ticks         int // in a round
	unwatched     int // rounds
	round         time.Duration
	linger        time.Duration
}

func main() {
	log.SetFlags(0)
	var o options
	scale := flag.Int("scale", 0, "time this many `subscriptions` of each shape, in place of the simulation")
	changes := flag.Int("changes", 1000, "with -scale, adds and removes between ticks")
	equal := flag.String("equal", "origin,dest", "`attributes` that a filter compares for equality")
	ranges := flag.String("range", "dep_delay", "`attributes` on which a filter has a range")
	crowds := flag.String("subscribers", "100,1000", "`numbers` of subscribers")
	views := flag.String("levels", "covering,exact,coarse,hidden,opaque", "privacy `levels`, or covering for the covering set")
	flag.BoolVar(&o.open, "thresholds", false, "give ranges no upper end")
	flag.Float64Var(&o.width, "width", 0.2, "the largest `share` of the events that one range spans")
	flag.IntVar(&o.events, "events", 6000, "events to take from the start of the trace")
	flag.IntVar(&o.seeds, "seeds", 16, "runs to average")
	flag.IntVar(&o.targets, "targets", 10, "places that a spammer aims at")
	flag.IntVar(&o.ticks, "ticks", 2, "ticks in a round")
	flag.IntVar(&o.unwatched, "unwatched", 0, "`rounds` that pass before the neighbour starts to look")
	flag.DurationVar(&o.round, "round", 2*time.Second, "the time in which a tenth of the subscribers change")
	flag.DurationVar(&o.linger, "linger", 0, "in place of each level's, but for exact")
	flag.Parse()
	if *scale > 0 {
		timeShapes(*scale, max(*changes, 2))
		return
	}
	if flag.NArg() != 1 || min(o.events, o.seeds, o.targets, o.ticks) < 1 || o.round <= 0 || o.width < 0 || o.width > 1 {
		log.Fatal("secrecy: give positive numbers and one trace: JSON lines with time, publisher, type and event, in a file that may end in .gz")
	}
	o.equal, o.ranges = list(*equal), list(*ranges)
	w, err := loadWorld(flag.Arg(0), &o)
	if err != nil {
		log.Fatalf("secrecy: %s: %v", flag.Arg(0), err)
	}
	for _, text := range list(*crowds) {
		n, err := strconv.Atoi(text)
		if err != nil || n < 1 {
			log.Fatalf("secrecy: %q is not a number of subscribers; give one such as 1000", text)
		}
		o.compare(w, n, list(*views))
	}
}

func list(text string) []string { return strings.Fields(strings.ReplaceAll(text, ",", " ")) }

// compare prints a line for each view of n subscribers.
func (o *options) compare(w *world, n int, levels []string) {
	all := o.average(w, n, everySubscription)
	fmt.Printf("\n%d subscribers, a round of %v: a random event hits %.2f\n%-20s", n, o.round, all.random, "the neighbour sees")
	for _, s := range spammers {
		fmt.Printf(" %10s", s.name)
	}
	fmt.Printf(" %7s %7s %7s %7s %7s\n", "best", "of all", "traffic", "×wanted", "entries")
	show := func(view string, r result) {
		fmt.Printf("%-20s", view)
		for i := range spammers {
			fmt.Printf(" %10.2f", r.spammer(i))
		}
		fmt.Printf(" %7.2f %6.1f%% %6.1f%% %7.2f %7.0f\n", r.best(), 100*r.best()/all.best(), 100*r.traffic, r.traffic/all.traffic, r.entries)
	}
	show(everySubscription, all)
	for _, view := range levels {
		show(view, o.average(w, n, view))
	}
}
