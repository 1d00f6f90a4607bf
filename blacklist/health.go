package blacklist

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weir-relay/weir/internal/async"
)

// An unhealthy zone is probed at intervals that double between these two.
const (
	firstRetry = time.Second
	lastRetry  = 30 * time.Second
)

var errListsEveryone = errors.New("it may be listing everybody")

// ZoneHealth is the state of one zone, for the operator's eyes.
type ZoneHealth struct {
	Name, Label string
	Healthy     bool
	Cause       string // why it is not healthy
	Note        string // a flaw that does not stop its listings from counting
}

// Health returns the state of each zone, in the order of the Config.
func (c *Checker) Health() []ZoneHealth {
	var all []ZoneHealth
	for _, z := range c.settings.Load().zones {
		h := z.client.currentHealth()
		all = append(all, ZoneHealth{Name: z.Name, Label: z.Label, Healthy: h.cause() == "", Cause: h.cause(), Note: h.note})
	}
	return all
}

type health struct {
	probed    bool
	suspended error // while set, the zone is not asked and its answers are unknown
	failure   error // of the latest lookup
	failedAt  time.Time
	loggedAt  time.Time // when a failure was last logged
	note      string
}

func (h health) cause() string {
	switch {
	case h.suspended != nil:
		return "suspended: " + h.suspended.Error()
	case h.failure != nil:
		return h.failure.Error()
	case !h.probed:
		return "not probed yet"
	}
	return ""
}

func (s *zoneClient) currentHealth() health {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.health
}

// noteFailure records a failed lookup. Clients choose what is looked up, so
// whether the zone is dead is left to a probe. The caller holds s.mu.
func (s *zoneClient) noteFailure(err error) {
	h, now := &s.health, s.checker.now()
	if h.failure == nil {
		async.Wake(s.wake)
	}
	h.failure, h.failedAt = err, now
	if now.Sub(h.loggedAt) >= time.Minute {
		h.loggedAt = now
		s.checker.log.Warn("blacklist lookup failed", "zone", s.zone.Name, "cause", err)
	}
}

// suspend stops believing the zone, and what it said before. The caller holds s.mu.
func (s *zoneClient) suspend(err error) {
	if s.health.suspended == nil {
		s.checker.log.Warn("blacklist zone suspended", "zone", s.zone.Name, "cause", err)
	}
	s.health.suspended = err
	s.cache.Purge()
}

// testPoints are what RFC 5782 has every zone list, and not list.
type testPoints struct{ present, absent question }

var (
	ip4Points  = testPoints{addressQuestion("127.0.0.2"), addressQuestion("127.0.0.1")}
	ip6Points  = testPoints{addressQuestion("::ffff:7f00:2"), addressQuestion("::ffff:7f00:1")}
	namePoints = testPoints{question{name: "test"}, question{name: "invalid"}}
)

func addressQuestion(addr string) question { return question{addr: netip.MustParseAddr(addr)} }

func testPointsFor(q question) testPoints {
	switch {
	case q.addr.Is4():
		return ip4Points
	case q.addr.Is6():
		return ip6Points
	}
	return namePoints
}

func (z Zone) testPoints() []testPoints {
	var points []testPoints
	for _, family := range []testPoints{ip4Points, ip6Points} {
		if slices.Contains(z.Checks, Address) && z.covers(family.present.addr) {
			points = append(points, family)
		}
	}
	if slices.Contains(z.Checks, Identity) || slices.Contains(z.Checks, Domain) {
		points = append(points, namePoints)
	}
	return points
}

func (s *zoneClient) testAbsent(ctx context.Context, r *resolver, q question) (resolution, error) {
	codes, found, err := s.codes(ctx, r, q)
	if len(codes) > 0 {
		return found, fmt.Errorf("the zone lists %v, which no zone may list, so %w", q, errListsEveryone)
	}
	return found, err
}

// test asks for all test points at once. It returns the ones that should be
// listed and are not, whether the zone is a relay's, and an error if the zone cannot be believed.
func (s *zoneClient) test(ctx context.Context, r *resolver) (missing []string, ofRelay bool, err error) {
	points := s.zone.testPoints()
	results := make([]struct {
		codes           [][4]byte
		denial          resolution
		present, absent error
	}, len(points))
	var wg sync.WaitGroup
	for i, p := range points {
		wg.Go(func() { results[i].codes, _, results[i].present = s.codes(ctx, r, p.present) })
		wg.Go(func() { results[i].denial, results[i].absent = s.testAbsent(ctx, r, p.absent) })
	}
	wg.Wait()
	for i, result := range results {
		ofRelay = ofRelay || result.denial.byRelay
		if len(result.codes) == 0 {
			missing = append(missing, points[i].present.String())
		}
		// Servers of IPv4 lists answer IPv6 names with all kinds of errors.
		if points[i] != ip6Points || !s.zone.covers(ip4Points.present.addr) || errors.Is(result.absent, errListsEveryone) {
			err = cmp.Or(err, result.absent, result.present)
		}
	}
	return missing, ofRelay, err
}

// probe tests the zone, and suspends or restores it.
func (s *zoneClient) probe(ctx context.Context) {
	var missing []string
	var ofRelay bool
	r, err := s.refreshResolver()
	if err == nil {
		missing, ofRelay, err = s.test(ctx, r)
	}
	if ctx.Err() != nil {
		return
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	h, log := &s.health, s.checker.log
	h.probed = true
	if err != nil {
		s.suspend(err)
		return
	}
	s.ofRelay.Store(ofRelay)
	if h.suspended != nil {
		log.Info("blacklist zone recovered", "zone", s.zone.Name)
		h.suspended, h.failure = nil, nil
	}
	// Passing the tests does not disprove a fresh failure of a real lookup.
	if s.checker.now().Sub(h.failedAt) >= failureTTL {
		h.failure = nil
	}
	var note string
	if len(missing) > 0 {
		note = "the zone lacks the test entry for " + strings.Join(missing, " and ") + "; its listings count, but check its name and what it covers"
	}
	if note != "" && note != h.note {
		log.Warn("blacklist zone is incomplete", "zone", s.zone.Name, "cause", note)
	}
	h.note = note
}

// refreshResolver follows changes to the system's list of servers.
func (s *zoneClient) refreshResolver() (*resolver, error) {
	servers, err := findServers(s.zone.Server, s.checker.resolvConf)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.resolver == nil || !slices.Equal(s.resolver.servers, servers) {
		s.resolver = &resolver{servers: servers}
	}
	return s.resolver, nil
}

// keepProbing probes at the configured interval, and sooner after trouble.
func (s *zoneClient) keepProbing(ctx context.Context) {
	backoff := async.Backoff{First: firstRetry, Max: lastRetry}
	for {
		wait := s.checker.settings.Load().probe
		if s.currentHealth().cause() == "" {
			backoff.Reset()
		} else {
			wait = min(wait, backoff.Next())
		}
		// The pause keeps a zone whose lookups often fail from being flooded.
		pause := min(wait, firstRetry)
		if !sleep(ctx, pause, nil) || !sleep(ctx, wait-pause, s.wake) {
			return
		}
		s.probe(ctx)
	}
}

// sleep waits for d or for wake, and reports false if ctx has ended.
func sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	select {
	case <-time.After(d):
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
