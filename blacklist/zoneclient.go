package blacklist

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/sync/errgroup"

	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/lru"
)

// These bounds hold for each zone, so that a silent one cannot starve the rest.
const (
	maxCached   = 1 << 16
	maxQueued   = 4096
	maxInFlight = 128
)

// failureTTL is how long a failed lookup is not repeated.
const failureTTL = 5 * time.Second

// An answer is what one zone says about one question.
type answer struct {
	status  Status
	text    string // from the TXT record of a listing, safe to show
	fetched time.Time
	ttl     time.Duration
}

// A lookup is a question on its way, shared by everyone who asks it.
type lookup struct {
	question question
	done     chan struct{} // closed once answer is set
	answer   answer
}

// A zoneClient is a zone in use: its cache, its lookups and its health. It outlives
// a reload that changes only the zone's Weight, Label, Private or Own, so it must
// not read those.
type zoneClient struct {
	zone    Zone
	checker *Checker
	queue   chan *lookup
	wake    chan struct{} // asks for an early probe
	ofRelay atomic.Bool   // the last good probe found a relay's zone

	mu       sync.Mutex
	resolver *resolver // nil until the first probe
	cache    lru.Cache[question, answer]
	pending  map[question]*lookup
	health   health
	stopped  bool
}

func newZoneClient(c *Checker, zone Zone) *zoneClient {
	cache := lru.New[question, answer](maxCached, nil)
	return &zoneClient{
		zone:    zone,
		checker: c,
		queue:   make(chan *lookup, maxQueued),
		wake:    make(chan struct{}, 1),
		cache:   cache,
		pending: map[question]*lookup{},
	}
}

// ask returns an answer at once, or else a lookup to wait for. A clean answer lasts
// at least for floor. A listing never outlasts its TTL, so that no floor slows an unban.
func (s *zoneClient) ask(q question, floor time.Duration) (answer, *lookup) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped || s.health.suspended != nil {
		return answer{status: Unknown}, nil
	}
	if a, ok := s.cache.Get(q); ok {
		if age := s.checker.now().Sub(a.fetched); age < a.ttl || a.status == Clean && age < floor {
			return a, nil
		}
	}
	l := s.pending[q]
	if l == nil {
		l = &lookup{question: q, done: make(chan struct{}), answer: answer{status: Unknown}}
		select {
		case s.queue <- l:
			s.pending[q] = l
		default:
			s.noteFailure(errors.New("too many lookups are waiting for the server"))
			return answer{status: Unknown}, nil
		}
	}
	return answer{status: Unknown}, l
}

// run serves lookups and probes the zone until ctx ends.
func (s *zoneClient) run(ctx context.Context) {
	defer s.stop()
	// Lookups queue behind the first probe, so a bad zone never lists anyone.
	s.probe(ctx)

	var group errgroup.Group
	defer group.Wait() //nolint:errcheck // its functions return no error
	group.SetLimit(1 + maxInFlight)
	group.Go(func() error {
		s.keepProbing(ctx)
		return nil
	})
	for ctx.Err() == nil {
		select {
		case l := <-s.queue:
			group.Go(func() error {
				s.serve(ctx, l)
				return nil
			})
		case <-ctx.Done():
		}
	}
}

// stop releases those who wait for lookups that will never be served.
func (s *zoneClient) stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped = true
	for _, l := range s.pending {
		close(l.done)
	}
	clear(s.pending)
}

func (s *zoneClient) serve(ctx context.Context, l *lookup) {
	s.mu.Lock()
	r, err := s.resolver, s.health.suspended
	s.mu.Unlock()
	var a answer
	if err == nil {
		a, err = s.fetch(ctx, r, l.question)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	defer close(l.done)
	delete(s.pending, l.question)
	switch {
	case ctx.Err() != nil || s.health.suspended != nil:
	case errors.Is(err, errListsEveryone):
		s.suspend(err)
		async.Wake(s.wake)
	case err != nil:
		s.noteFailure(err)
		s.cache.Add(l.question, answer{status: Unknown, fetched: s.checker.now(), ttl: failureTTL})
	default:
		s.health.failure = nil
		l.answer = a
		s.cache.Add(l.question, a)
	}
}

// fetch asks the zone's server one question.
func (s *zoneClient) fetch(ctx context.Context, r *resolver, q question) (answer, error) {
	codes, found, err := s.codes(ctx, r, q)
	a := answer{status: Clean, fetched: s.checker.now(), ttl: found.ttl}
	if err != nil || !slices.ContainsFunc(codes, s.zone.counts) {
		return a, err
	}
	a.status = Listed

	var wg sync.WaitGroup
	wg.Go(func() {
		// The text is optional, so it gets little time and cannot fail.
		txt, _ := r.resolve(ctx, q.in(s.zone.Name), dns.TypeTXT, s.checker.settings.Load().timeout/4)
		a.text = safeText(txt.records, s.zone.Name)
	})
	// A zone can start to list everybody between two probes, and would cut
	// every live connection. So each listing is believed only after a test.
	_, err = s.testAbsent(ctx, r, testPointsFor(q).absent)
	wg.Wait()
	return a, err
}

// codes returns the zone's A records for q, or an error if one is a refusal.
func (s *zoneClient) codes(ctx context.Context, r *resolver, q question) ([][4]byte, resolution, error) {
	found, err := r.resolve(ctx, q.in(s.zone.Name), dns.TypeA, s.checker.settings.Load().timeout)
	var codes [][4]byte
	for _, rr := range found.records {
		addr, _ := netip.AddrFromSlice(rr.(*dns.A).A.To4())
		if !addr.Is4() || s.zone.refuses(addr.As4()) {
			return nil, found, fmt.Errorf("the zone answered %v, which is an error code and not a listing; see its operator's terms of use", addr)
		}
		codes = append(codes, addr.As4())
	}
	return codes, found, err
}
