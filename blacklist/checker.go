package blacklist

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/internal/async"
)

// A Checker judges subjects. Its methods are safe for concurrent use. It asks
// zones only while [Checker.Run] runs.
type Checker struct {
	log        *slog.Logger
	now        func() time.Time
	resolvConf string

	configuring sync.Mutex
	settings    atomic.Pointer[settings]
	changed     chan struct{} // tells Run of new settings
}

// settings is a Config made ready for use. It is immutable.
type settings struct {
	zones          []zone
	threshold      int
	timeout, probe time.Duration
}

type zone struct {
	Zone
	client *zoneClient
	minTTL time.Duration // 0 if its settings show that it is not public
}

// ask puts one question to the zone.
func (z *zone) ask(kind Kind, q question) zoneAnswer {
	floor := z.minTTL
	if z.client.ofRelay.Load() {
		floor = 0
	}
	a, l := z.client.ask(q, floor)
	return zoneAnswer{zone: z, kind: kind, answer: a, lookup: l}
}

// New returns a Checker that reports the zones' troubles to log, if not nil.
func New(cfg Config, log *slog.Logger) *Checker {
	c := &Checker{
		log:        cmp.Or(log, slog.New(slog.DiscardHandler)),
		now:        time.Now,
		resolvConf: "/etc/resolv.conf",
		changed:    make(chan struct{}, 1),
	}
	c.settings.Store(new(settings))
	c.Configure(cfg)
	return c
}

// Configure replaces the configuration in one step. A zone that is unchanged,
// or changed only in Weight, Label, Private or Own, keeps its cache and health.
func (c *Checker) Configure(cfg Config) {
	c.configuring.Lock()
	defer c.configuring.Unlock()
	old := c.settings.Load().zones
	next := &settings{
		threshold: max(cfg.Threshold, 1),
		timeout:   cmp.Or(max(cfg.Timeout, 0), 2*time.Second),
		probe:     cmp.Or(max(cfg.Probe, 0), time.Hour),
	}
	for _, given := range cfg.Zones {
		z := zone{Zone: given.normalized()}
		if z.mayBePublic() {
			z.minTTL = cfg.MinTTL
		}
		if i := slices.IndexFunc(old, func(o zone) bool { return o.sameAnswers(z.Zone) }); i >= 0 {
			z.client = old[i].client
		} else {
			z.client = newZoneClient(c, z.Zone)
		}
		next.zones = append(next.zones, z)
	}
	c.settings.Store(next)
	async.Wake(c.changed)
	// The probe interval may have changed, or the operator mended a zone.
	for _, z := range old {
		async.Wake(z.client.wake)
	}
}

// Run serves lookups and probes the zones until ctx ends, and returns when all
// of that work has stopped. Call it once.
func (c *Checker) Run(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	running := map[*zoneClient]context.CancelFunc{}
	for {
		zones := c.settings.Load().zones
		for s, cancel := range running {
			if !slices.ContainsFunc(zones, func(z zone) bool { return z.client == s }) {
				cancel()
				delete(running, s)
			}
		}
		for _, z := range zones {
			if running[z.client] == nil {
				ctx, cancel := context.WithCancel(ctx)
				running[z.client] = cancel
				wg.Go(func() { z.client.run(ctx) })
			}
		}
		select {
		case <-c.changed:
		case <-ctx.Done():
			return
		}
	}
}

// Check judges a subject. What is not cached is asked of all zones at once,
// and counts as unknown if the timeout passes or ctx ends first. Such a lookup
// goes on, and its answer serves the next Check.
func (c *Checker) Check(ctx context.Context, s Subject) Verdict {
	set := c.settings.Load()
	s = s.normalized()
	var answers []zoneAnswer
	for i := range set.zones {
		z := &set.zones[i]
		for _, kind := range z.Checks {
			if q, ok := z.question(s, kind); ok {
				answers = append(answers, z.ask(kind, q))
			}
			// A relay's zone answers for subdomains itself, and may exempt them.
			if kind != Domain || z.client.ofRelay.Load() {
				continue
			}
			if q, ok := z.question(Subject{Domain: registeredAbove(s.Domain)}, kind); ok {
				a := z.ask(kind, q)
				a.registered = q.name
				answers = append(answers, a)
			}
		}
	}
	if slices.ContainsFunc(answers, func(f zoneAnswer) bool { return f.lookup != nil }) {
		await(ctx, answers, set.timeout)
		// The wait may have included a zone's first probe.
		answers = slices.DeleteFunc(answers, func(f zoneAnswer) bool { return f.registered != "" && f.zone.client.ofRelay.Load() })
	}
	return weigh(s, answers, set.threshold)
}

// await fills in the answers that arrive in time.
func await(ctx context.Context, answers []zoneAnswer, timeout time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for i, f := range answers {
		if f.lookup == nil {
			continue
		}
		select {
		case <-f.lookup.done:
		case <-ctx.Done():
		}
		// Look again: an answer that is in counts though a slower zone has
		// used up the time.
		select {
		case <-f.lookup.done:
			answers[i].answer = f.lookup.answer
		default:
		}
	}
}
