package modeltest

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"filippo.io/age"

	"github.com/weir-relay/weir/identity"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
)

var (
	firstSeed    = flag.Uint64("first", 1, "the first `seed` of the model test")
	seeds        = flag.Uint64("seeds", 12, "how many seeds to run")
	length       = flag.Int("steps", 40, "the usual number of steps; some seeds take half or twice as many")
	onlyTroubles = flag.String("troubles", "", "have just these `troubles`, separated by commas, in every seed")
	relayLogs    = flag.Bool("logs", false, "print the relays' logs too when a seed fails")
)

// healing is how long the relays have to link again, and then the readers to catch up.
const healing = 2 * time.Minute

func TestAllOrAGap(t *testing.T) { eachSeed(t, *seeds, (*world).run) }

func eachSeed(t *testing.T, count uint64, run func(*world)) {
	tb.Long(t)
	key, err := age.GenerateX25519Identity()
	tb.Check(t, err)
	path := filepath.Join(t.TempDir(), "age-identity")
	tb.Check(t, os.WriteFile(path, []byte(key.String()), 0o600))
	t.Setenv("WEIR_AGE_IDENTITY", path)
	// Seeds take turns, since NATS has timers that all of a process shares.
	for seed := *firstSeed; seed < *firstSeed+count; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { run(newWorld(t, seed)) })
		})
	}
}

// A world is one organisation, and the model of what has happened to it.
type world struct {
	*tb.Organisation
	t        *testing.T
	random   *rand.Rand
	operator *identity.Identity
	net      *network
	links    []route

	nodes      []*node
	publishers []*publisher
	readers    []*reader

	events    []*published // by "n"
	retention *retention
	faults    faults

	began time.Time
	mu    sync.Mutex
	notes []string
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{
		t: t, random: rand.New(rand.NewPCG(seed, 0)), began: time.Now(), retention: newRetention(),
		net: &network{relays: map[string]tb.Network{}, open: map[route]bool{}},
	}
	t.Cleanup(func() { time.Sleep(time.Hour) }) // for the timers that NATS leaves behind
	t.Cleanup(func() { w.report(seed) })
	t.Cleanup(w.net.close)
	w.addRelays()
	w.addClients()
	return w
}

// addRelays starts a row or a triangle. At first the family is in the policy of one, of all, or of none.
func (w *world) addRelays() {
	for _, name := range []string{"a", "b", "c"} {
		n := &node{w: w, name: name}
		w.nodes, w.net.relays[name] = append(w.nodes, n), tb.Memory()
		w.retention.forget(n)
	}
	w.makeHomes()
	w.links = []route{{"b", "a"}, {"c", "b"}, {"c", "a"}}
	w.random.Shuffle(len(w.links), func(i, j int) { w.links[i], w.links[j] = w.links[j], w.links[i] })
	w.links = w.links[:pick(w, 2, 2, 3)]
	retaining := pick(w, "a", "b", "c", "abc", "abc", "")
	for _, n := range w.nodes {
		var p policy
		if strings.Contains(retaining, n.name) {
			p = p.with(family, long)
		}
		w.note("%s starts with %+v", n.name, p)
		n.adopt(p)
		n.Bed = w.Start(nil, w.net.relays[n.name], p.toml(), n.open)
	}
	for _, link := range w.links {
		w.mend(link)
	}
	w.awaitMesh()
}

func (w *world) addClients() {
	for _, name := range []string{"p1", "p2"} {
		p := &publisher{party: party{w: w, name: name, id: w.Issue(name, tb.Publish(family))}}
		w.publishers = append(w.publishers, p)
		w.t.Cleanup(p.hangUp)
	}
	for _, name := range []string{"r1", "r2", "r3"} {
		r := &reader{eventType: pick(w, family, family, types[1]), selection: pick(w, selections...), since: pick(w, 0, 0, 0, time.Hour)}
		grant := []tb.Option{tb.Subscribe(family)}
		if !r.selection.narrow {
			grant = append(grant, tb.Wide)
		}
		r.party = party{w: w, name: name, id: w.Issue(name, grant...)}
		r.home = tb.MakeHome(w.t, r.id)
		w.note("%s follows %s %q, since %v", name, r.eventType, r.selection.text, r.since)
		w.readers = append(w.readers, r)
		w.t.Cleanup(r.leave)
	}
}

func (w *world) newEvents(by *publisher, eventType string, count int) []*published {
	for range count {
		w.events = append(w.events, &published{n: len(w.events), k: w.random.IntN(3), v: w.random.IntN(10), eventType: eventType, by: by})
	}
	return slices.Clone(w.events[len(w.events)-count:])
}

func (w *world) run() {
	w.readers[0].come(w.running(), eager)
	steps := w.chooseSteps()
	// In a short run, few other gaps can hide one that is missing.
	for range pick(w, *length/2, *length/2, *length, 2**length) {
		pick(w, steps...)(w, w.running())
		w.pause(pick(w, pauses...))
	}
	w.heal()
	// A gap must not wait for a later event to reveal it.
	w.awaitReaders()
	for _, n := range w.nodes {
		w.publish(n)
	}
	w.awaitReaders()
	// Nor must another run, at another relay, bring anything again.
	for _, r := range w.readers {
		r.leave()
		r.come(w.running(), eager)
	}
	w.pause(2 * spreading)
	for _, r := range w.readers {
		w.complain(r.wrongs())
	}
}

// pause lets time pass, and the model learn what the relays have had time to.
func (w *world) pause(d time.Duration) {
	for _, r := range w.readers {
		r.mayBeCutOff = r.client != nil && (r.mayBeCutOff || !w.retention.certain(r.at, r.eventType))
	}
	time.Sleep(d)
	if w.linked() {
		w.retention.spread(w.nodes)
	}
}

func (w *world) linked() bool {
	steady := 0
	for _, link := range w.links {
		if w.net.steady(link, spreading) {
			steady++
		}
	}
	return steady >= len(w.nodes)-1
}

func (w *world) awaitMesh() {
	w.pause(spreading)
	for deadline := time.Now().Add(healing); !w.linked(); w.pause(time.Second) {
		if time.Now().After(deadline) {
			w.t.Fatal("the relays do not link")
		}
	}
}

// heal brings back every relay, link and reader. Bans and schemas stay.
func (w *world) heal() {
	w.note("all is healed")
	for _, link := range w.links {
		w.mend(link)
	}
	for _, n := range w.nodes {
		if n.stopped {
			n.start(n.policy)
		}
	}
	w.awaitMesh()
	for _, r := range w.readers {
		if !w.retention.certain(w.nodes[0], r.eventType) {
			w.retainAnew(r.eventType)
		}
	}
	for _, r := range w.readers {
		if r.manner != eager || r.cutOff() != nil {
			r.leave()
		}
		if r.client == nil {
			r.come(w.running(), eager)
		}
	}
}

func (w *world) retainAnew(eventType string) {
	for _, name := range slices.Compact([]string{family, eventType}) {
		for _, n := range w.nodes {
			if n == w.nodes[0] || n.policy.retain[name] == ended {
				n.reload(n.policy.with(name, long))
			}
		}
	}
	w.awaitMesh()
}

func (w *world) awaitReaders() {
	var holes []string
	for deadline := time.Now().Add(healing); time.Now().Before(deadline); {
		w.pause(time.Second)
		holes = nil
		for _, r := range w.readers {
			holes = append(holes, r.holes()...)
		}
		if len(holes) == 0 {
			return
		}
	}
	w.complain(holes)
	for _, r := range w.readers {
		w.complain(r.wrongs())
	}
	w.t.FailNow()
}

func (w *world) complain(complaints []string) {
	for _, c := range complaints {
		w.t.Error(c)
	}
}

func (w *world) check(err error) {
	w.t.Helper()
	tb.Check(w.t, err)
}

func (w *world) note(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.notes = append(w.notes, fmt.Sprintf("%8.3f ", time.Since(w.began).Seconds())+fmt.Sprintf(format, args...))
}

func (w *world) report(seed uint64) {
	if !w.t.Failed() {
		return
	}
	w.t.Logf("repeat with -first %d -seeds 1 and the other flags of this run; the steps, by their second:\n%s", seed, strings.Join(w.notes, "\n"))
	for _, n := range w.nodes {
		if *relayLogs && n.Bed != nil {
			w.t.Logf("the log of %s:\n%s", n.name, n.Log())
		}
	}
}
