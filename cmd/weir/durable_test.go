package main

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/testing/testbed"
)

var kills = flag.Int("kills", 3, "how often the tests of retained types kill a relay")

const retainingPolicy = `
floodwatch.mode = "off"
[[type]]
name = "order"
retain = "24h"
`

func (u user) upRetaining() (*process, string) {
	must(u.t, os.WriteFile(filepath.Join(u.dir, "retain.toml"), []byte(retainingPolicy), 0o600))
	return u.up("--policy", "retain.toml")
}

// A feeder keeps a `weir pub` busy with events that count up.
type feeder struct {
	*process
	fed atomic.Int64
}

func (f *feeder) feed(number int, busy *atomic.Bool, stop <-chan struct{}) {
	defer f.stdin.Close()
	for {
		step, pause := int64(50), time.Millisecond
		if !busy.Load() { // so that no backlog grows while clients reconnect
			step, pause = 1, 5*time.Millisecond
		} else if testing.Short() {
			step = 5
		}
		select {
		case <-stop:
			return
		case <-time.After(pause):
		}
		var lines []byte
		for i := range step {
			lines = fmt.Appendf(lines, `{"by":%d,"n":%d}`+"\n", number, f.fed.Load()+i)
		}
		if _, err := f.stdin.Write(lines); err != nil {
			return // its exit status tells
		}
		f.fed.Add(step)
	}
}

// A headcount is how many events of each feeder have come, once each and in order.
type headcount [2]int64

func (c *headcount) add(t *testing.T, where string, e event.Event) {
	by, n := e.Get("by").Int(), e.Get("n").Int()
	if n != c[by] {
		t.Fatalf("%s has %v where n = %d is due", where, e, c[by])
	}
	c[by]++
}

func (c *headcount) addOutput(t *testing.T, p *process) {
	if strings.Contains(p.stderr(), "gap") {
		t.Fatalf("a gap: %v", p)
	}
	for line := range strings.Lines(p.stdout()) {
		e, err := event.ParseJSON([]byte(line))
		must(t, err)
		c.add(t, filepath.Base(p.path), e)
	}
}

// awaitLater waits until a subscriber has printed an event that has yet to be fed.
func awaitLater(sub *process, number int, f *feeder) {
	least, pattern := f.fed.Load(), regexp.MustCompile(fmt.Sprintf(`(?s).*"by":%d,"n":(\d+)}`, number))
	out, err := os.Open(sub.path + ".out")
	must(sub.t, err)
	defer out.Close()
	tail := make([]byte, 4096)
	await(sub.t, regexp.MustCompile(`^there$`), func() string {
		info, err := out.Stat()
		must(sub.t, err)
		size, _ := out.ReadAt(tail, max(0, info.Size()-int64(len(tail)))) // the file may be shorter
		if match := pattern.FindSubmatch(tail[:size]); match != nil {
			if n, _ := strconv.ParseInt(string(match[1]), 10, 64); n >= least {
				return "there"
			}
		}
		return fmt.Sprint(sub, f.process)
	})
}

func TestStoppedRelayLosesNoEvent(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	relay, address := u.upRetaining()
	// The first feeder's acks are lost before each kill, so it resends events that are stored.
	deaf, open := u.newFront(), u.newFront()
	follow := func(name string, flags ...string) *process {
		p := u.start(name, append([]string{"weir", "sub", "order", "--durable", name, "--relay", open.address}, flags...)...)
		p.await(subscribed)
		return p
	}
	steady, fitful := follow("steady"), follow("fitful")
	var (
		feeders  [2]feeder
		feeding  sync.WaitGroup
		busy     atomic.Bool
		stop     = make(chan struct{})
		overRuns headcount
	)
	stopFeeding := sync.OnceFunc(func() { close(stop) })
	t.Cleanup(feeding.Wait)
	defer stopFeeding()
	for i, f := range []*front{deaf, open} {
		feeders[i].process = u.start(fmt.Sprint("pub", i), "weir", "pub", "order", "--relay", f.address)
		feeding.Go(func() { feeders[i].feed(i, &busy, stop) })
	}

	first, rounds := 0, *kills // round 0 ends with SIGTERM
	if testing.Short() {
		first, rounds = 1, 1
	}
	for round := first; round <= rounds; round++ {
		awaitLater(steady, 1, &feeders[1])
		awaitLater(steady, 0, &feeders[0])
		busy.Store(true)
		awaitLater(steady, 1, &feeders[1])
		cut, signal, status := func() {}, syscall.SIGTERM, 0
		if round > 0 {
			cut, signal, status = deaf.stall(), syscall.SIGKILL, -1
			awaitLater(steady, 0, &feeders[0])
		}
		time.Sleep(rand.N(30 * time.Millisecond))
		must(t, relay.cmd.Process.Signal(signal))
		relay.finish(status)
		busy.Store(false)
		cut()
		relay, address = u.upRetaining()

		must(t, fitful.cmd.Process.Signal(syscall.SIGTERM))
		fitful.finish(0)
		overRuns.addOutput(t, fitful)
		fitful = follow("fitful")
	}
	stopFeeding()
	var acknowledged headcount
	for i := range feeders {
		feeders[i].finish(0)
		acknowledged[i] = feeders[i].fed.Load()
	}
	// Whatever was stored twice lies before this last event.
	last := u.start("last", "weir", "pub", "order")
	line := fmt.Sprintf(`{"by":0,"n":%d}`, acknowledged[0])
	fmt.Fprintln(last.stdin, line)
	last.stdin.Close()
	last.finish(0)
	acknowledged[0]++

	var inOneRun, afresh, inLog headcount
	for p, got := range map[*process]*headcount{steady: &inOneRun, fitful: &overRuns, follow("afresh", "--since", "1h"): &afresh} {
		await(t, regexp.MustCompile(`^true$`), func() string { return fmt.Sprint(strings.HasSuffix(p.stdout(), line+"\n")) })
		got.addOutput(t, p)
	}
	h, err := home.Open(filepath.Join(u.dir, ".weir"), home.Lock{AgeIdentity: filepath.Join(u.dir, "config", "weir", "age-identity.txt")})
	must(t, err)
	operator, err := h.Identity()
	must(t, err)
	testbed.DialRaw(t, address, operator).ReadLog("order", func(e event.Event) bool {
		inLog.add(t, "the log", e)
		return inLog[0] < acknowledged[0]
	})
	if inOneRun != acknowledged || overRuns != acknowledged || afresh != acknowledged || inLog != acknowledged {
		t.Errorf("of %v acknowledged, one run got %v, several %v, a later one %v, and the log has %v", acknowledged, inOneRun, overRuns, afresh, inLog)
	}
	t.Logf("%d kills, %v events", rounds, acknowledged)
}

func TestStalledLinkLosesAndRepeatsNothing(t *testing.T) {
	testbed.Long(t)
	t.Parallel()
	u := newUser(t)
	u.upRetaining()
	link := u.newFront()
	sub := u.start("sub", "weir", "sub", "order", "--durable", "d", "--count", "1000", "--relay", link.address)
	sub.await(subscribed)
	publish := func(first, end int) {
		pub := u.start("pub", "weir", "pub", "order")
		for n := first; n < end; n++ {
			fmt.Fprintf(pub.stdin, `{"by":0,"n":%d}`+"\n", n)
		}
		pub.stdin.Close()
		pub.finish(0)
	}
	publish(0, 100)
	await(t, regexp.MustCompile(`"n":99}`), sub.stdout)
	cut := link.stall()
	publish(100, 200)
	cut()
	publish(200, 1000)
	sub.finish(0)
	var got headcount
	got.addOutput(t, sub)
	if got[0] != 1000 {
		t.Errorf("%d events", got[0])
	}
}
