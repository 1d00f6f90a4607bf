package floodwatch

import (
	"cmp"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
)

// A relay gets only the wanted part of the traffic that enters elsewhere, in which any filter
// would look broad. So it measures that traffic by digests of the ingresses' own samples.

const (
	// MaxDigest is the most bytes of a digest.
	MaxDigest    = 48 << 10
	digestPoints = 256
	maxMembers   = 6 // of a publisher
	// maxSources bounds the relays whose digests of one type are kept.
	maxSources = 16
	// A digest is kept until there is traffic or another digest this much later.
	digestLife = 24 * time.Hour
)

var errDigest = errors.New("the digest of a type's traffic cannot be read")

type digest struct {
	Type       string        `json:"type"`
	Seen       int64         `json:"seen"`
	Publishers [][]string    `json:"publishers"` // as [membersOf] gives them
	Events     []digestEvent `json:"events"`
}

type digestEvent struct {
	Subtype   string      `json:"type,omitempty"`
	Publisher int         `json:"by"`
	Weight    float32     `json:"weight"`
	Event     event.Event `json:"event"`
}

// A remotePart is another relay's latest digest of a type.
type remotePart struct {
	source string
	came   time.Time
	seen   int64
	points []weighedPoint
}

// Seen returns how many events of a type have been observed, if there are enough for a digest.
func (t *Traffic) Seen(eventType string) int64 {
	if s := t.samples.find(eventType); s != nil && s.seen.Load() >= clearEvents {
		return s.seen.Load()
	}
	return 0
}

// Digest returns JSON for [Traffic.Merge] that stands for the observed events of a type, or nil.
func (t *Traffic) Digest(eventType string) []byte {
	s := t.recent(eventType).ownPart()
	if s == nil {
		return nil
	}
	for n := digestPoints; n > 0; n = n * 3 / 4 {
		if text, err := json.Marshal(s.digest(eventType, n)); err == nil && len(text) <= MaxDigest {
			return text
		}
	}
	return nil
}

func (s *snapshot) digest(eventType string, n int) *digest {
	d := &digest{Type: eventType, Seen: s.seen}
	for _, p := range s.draw(n) {
		by := membersOf(&p.by)
		at := slices.IndexFunc(d.Publishers, func(other []string) bool { return slices.Equal(other, by) })
		if at < 0 {
			at, d.Publishers = len(d.Publishers), append(d.Publishers, by)
		}
		e := digestEvent{Publisher: at, Weight: float32(p.weight), Event: slim(p.event)}
		if p.eventType != eventType {
			e.Subtype = p.eventType
		}
		d.Events = append(d.Events, e)
	}
	return d
}

// draw returns up to n points that stand for all, oldest first: one from each nth of the weight.
func (s *snapshot) draw(n int) []weighedPoint {
	drawn := slices.Clone(s.points)
	if len(drawn) > n {
		drawn = drawn[:0]
		chance, step := rand.New(rand.NewPCG(uint64(s.seen), 0)), totalWeight(s.points)/float64(n)
		passed, taken, next := 0.0, 0, step*chance.Float64()
		for _, p := range s.points {
			before := taken
			for passed += p.weight; next < passed && taken < n; next = step * (float64(taken) + chance.Float64()) {
				taken++
			}
			if taken > before {
				drawn = append(drawn, weighedPoint{p.point, float64(taken - before)})
			}
		}
	}
	slices.SortFunc(drawn, func(a, b weighedPoint) int { return cmp.Compare(a.serial, b.serial) })
	return drawn
}

// PrefixNames puts a digest from another organisation in our names, by what those of its parties start with here.
// It returns nil for one that cannot be read.
func PrefixNames(text []byte, prefix string) []byte {
	if prefix == "" {
		return text
	}
	var d digest
	if len(text) > MaxDigest || json.Unmarshal(text, &d) != nil || len(d.Publishers) > digestPoints {
		return nil
	}
	for _, by := range d.Publishers {
		for name := 1; name < min(len(by), maxMembers); name += 2 {
			by[name] = prefix + by[name]
		}
	}
	for len(d.Publishers) > 0 {
		if text, err := json.Marshal(d); err != nil || len(text) <= MaxDigest {
			return text
		}
		d.Publishers = d.Publishers[:len(d.Publishers)*3/4]
		d.Events = slices.DeleteFunc(d.Events, func(e digestEvent) bool { return e.Publisher >= len(d.Publishers) })
	}
	return nil
}

// Merge takes another relay's digest of a type within parent, in place of that relay's last one.
func (t *Traffic) Merge(now time.Time, source, parent string, text []byte) error {
	var d digest
	if len(text) > MaxDigest || json.Unmarshal(text, &d) != nil || !isWithin(parent, d.Type) || len(d.Events) == 0 || len(d.Events) > digestPoints || d.Seen < 1 {
		return errDigest
	}
	part := &remotePart{source: source, came: now, seen: min(d.Seen, math.MaxInt64/(2*maxSources))}
	for _, e := range d.Events {
		eventType := cmp.Or(e.Subtype, d.Type)
		if !isWithin(d.Type, eventType) || e.Publisher < 0 || e.Publisher >= len(d.Publishers) || e.Weight <= 0 {
			return errDigest
		}
		p := &point{eventType: eventType, event: e.Event, by: signerOf(d.Publishers[e.Publisher])}
		part.points = append(part.points, weighedPoint{p, float64(e.Weight)})
	}
	s := t.samples.use(now, d.Type, source, len(d.Events), func() *sample { return newSample(now, t.samples.chance(d.Type)) })
	if s != nil {
		s.merge(part)
	}
	return nil
}

// membersOf returns the id and the name of a publisher, of its issuer, and of any custodian.
func membersOf(by *filter.Signer) []string {
	members := []string{by.ID, by.Name, by.IssuerID, by.IssuerName}
	if by.CustodianID != "" {
		members = append(members, by.CustodianID, by.CustodianName)
	}
	return members
}

func signerOf(members []string) filter.Signer {
	var m [maxMembers]string
	copy(m[:], members)
	return filter.Signer{ID: m[0], Name: m[1], IssuerID: m[2], IssuerName: m[3], CustodianID: m[4], CustodianName: m[5]}
}

func isWithin(parent, name string) bool {
	return event.CheckType(name) == nil && event.Includes(parent, name)
}

func (s *sample) merge(part *remotePart) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// One page of a log must not take the place of a fresh digest of far more.
	if slices.ContainsFunc(s.remote, func(r *remotePart) bool {
		return r.source == part.source && r.seen > part.seen && part.came.Sub(r.came) < time.Minute
	}) {
		return
	}
	s.dropRemote(func(r *remotePart) bool { return r.source == part.source || part.came.Sub(r.came) > digestLife })
	if len(s.remote) == maxSources {
		oldest := s.remote[0]
		s.dropRemote(func(r *remotePart) bool { return r == oldest })
	}
	for _, p := range part.points {
		s.kept++
		p.serial, p.slot = s.kept, s.takeSlot()
	}
	s.remote = append(s.remote, part)
	s.merges.Add(1)
}

// total counts the events of a sample, which may be nil, and of its digests.
func (s *sample) total() int64 {
	if s == nil {
		return 0
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	total := s.seen.Load()
	for _, r := range s.remote {
		total += r.seen
	}
	return total
}

// dropRemote needs s.mu.
func (s *sample) dropRemote(test func(*remotePart) bool) {
	s.remote = slices.DeleteFunc(s.remote, func(r *remotePart) bool {
		if !test(r) {
			return false
		}
		for _, p := range r.points {
			s.freeSlots = append(s.freeSlots, p.slot)
		}
		return true
	})
}
