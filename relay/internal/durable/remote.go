package durable

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	mathrand "math/rand/v2"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/varint"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/journal"
	"github.com/weir-relay/weir/relay/internal/mesh"
	"github.com/weir-relay/weir/secretfilters"
)

const (
	// An origin with nothing new answers after pollTime. A fetch that has had nothing for
	// fetchTimeout is sent again, by another path if there is one.
	pollTime     = 2 * time.Second
	fetchTimeout = 4 * time.Second
	// A page ends with the batch that takes it past pageSize.
	pageSize = 512 << 10
	maxPage  = 4 << 20
)

// Mesh is the journal's way to the logs of other relays. A [cluster.MeshView] is one.
type Mesh interface {
	ID() identity.ID
	Linked() bool
	RetainedElsewhere(eventType string) (bool, *wire.Refusal)
	RemoteLogs() []mesh.RemoteLog
	PathTo(to identity.ID, eventType string, avoid []identity.ID) []identity.ID
	Send(now time.Time, d *mesh.Datagram)
}

// RetainedElsewhere reports whether another relay retains a type, or says why that is not known yet.
func (j *Service) RetainedElsewhere(eventType string) (bool, *wire.Refusal) {
	return j.setup.Mesh.RetainedElsewhere(eventType)
}

// A fetchRequest is the body of a fetch.
type fetchRequest struct {
	Log   wire.LogID `json:"log"`
	After int64      `json:"after,string"`
	// Next is from the last page, and spares the origin a search.
	Next    uint64   `json:"next,omitzero"`
	Filters []string `json:"filters"`
}

// cursorLogID returns the id that cursors know a log by. No relay can choose another's.
func cursorLogID(relay identity.ID, log wire.LogID) wire.LogID {
	sum := sha256.Sum256(slices.Concat(relay[:], log[:]))
	return wire.LogID(sum[:])
}

// A remoteSource is a reader's place in another relay's log. Its origin signs each page, and
// each batch names the one before, so a relay between can delay events but not hide them.
type remoteSource struct {
	service *Service
	log     mesh.RemoteLog
	claim   *admission.Claim

	filters []string
	page    []byte // the batches that have yet to be read
	seq     uint64
	avoid   []identity.ID
	sample  *remoteSample // nil once the claim has been judged
}

func (j *Service) newRemoteSource(log mesh.RemoteLog, c *admission.Claim, unjudged bool) *remoteSource {
	r := &remoteSource{service: j, log: log, claim: c}
	if unjudged {
		r.sample = new(remoteSample)
	}
	return r
}

func (r *remoteSource) holds(h *pla.Header) bool { return h.Ingress == r.log.Relay }

func (r *remoteSource) behind(int64) bool { return len(r.page) > 0 }

func (r *remoteSource) next(ctx context.Context, after int64, _ time.Duration) (*journal.Batch, error) {
	if len(r.page) == 0 {
		r.fetch(ctx, after)
	}
	for len(r.page) > 0 {
		b, rest, err := cutBatch(r.page)
		r.page = rest
		if err == nil && b.Stamp > after {
			return b, nil
		}
	}
	return nil, nil
}

func (r *remoteSource) fetch(ctx context.Context, after int64) {
	j, eventType := r.service, max(r.claim.Type, r.log.Type) // the one below the other
	path := j.setup.Mesh.PathTo(r.log.Relay, eventType, r.avoid)
	if path == nil && len(r.avoid) > 0 {
		r.avoid = nil
		return
	}
	if path == nil {
		async.Sleep(ctx, discoverEvery)
		return
	}
	if r.sample != nil {
		r.filters = []string{""} // a filter cannot be measured by what it has selected
	} else if r.filters == nil {
		r.filters = coverFilters(j.setup.Policy.Load(), r.claim)
	}
	body, _ := json.Marshal(fetchRequest{r.log.Log, after, r.seq, r.filters}) // filters are valid UTF-8
	request, began := &mesh.Datagram{Kind: pla.KindFetch, Path: path, Type: eventType, Body: body}, time.Now()
	rand.Read(request.Subject[:])
	key, parts := fetchKey{r.log.Relay, request.Subject}, make(chan *mesh.Datagram, maxPage/mesh.MaxDatagram+1)
	j.fetches.Store(key, parts)
	defer j.fetches.Delete(key)
	j.setup.Mesh.Send(began, request)

	p, news, ok := parsePage(awaitPage(ctx, parts), after)
	if ok {
		r.seq, r.page = p.next, p.batches
	}
	if ok && r.sample != nil {
		r.samplePage(eventType)
	}
	if between := path[1 : len(path)-1]; !ok && len(between) > 0 {
		r.avoid = append(r.avoid, between[mathrand.IntN(len(between))])
	}
	if !news {
		async.Sleep(ctx, pollTime/4-time.Since(began)) // an origin must not make its readers spin
	}
}

// coverFilters returns filters that cover a subscription's and show little of it. It never uses
// the exact level, since a fetch passes relays that are no neighbours.
func coverFilters(policy *policies.Policy, c *admission.Claim) []string {
	level := policy.Mesh.Privacy
	if level == secretfilters.Exact {
		level = secretfilters.Hidden
	}
	privacy := policy.Privacy(level, c.Type)
	privacy.Entries = maxFilters
	var seed [32]byte
	rand.Read(seed[:])
	veil := secretfilters.NewVeil[int](privacy, seed)
	veil.Add(0, c.Filter)
	veil.Tick(time.Now())
	texts := []string{}
	for _, f := range veil.Entries() {
		texts = append(texts, f.String())
	}
	return texts
}

func appendBatch(page []byte, b *journal.Batch) []byte {
	return varint.AppendString(page, b.Append(nil))
}

func cutBatch(page []byte) (b *journal.Batch, rest []byte, err error) {
	data, rest, _ := varint.CutString(page)
	b, err = journal.ParseBatch(data)
	return b, rest, err
}

// A page is the number to go on from, and then batches. They stay as they came until they are
// wanted, since an origin can make them far larger to hold.
type page struct {
	next    uint64
	batches []byte
}

// parsePage also reports whether a batch is stamped after a stamp.
func parsePage(data []byte, after int64) (p page, news, ok bool) {
	p.next, p.batches, ok = varint.Cut(data)
	for data = p.batches; len(data) > 0; {
		b, rest, err := cutBatch(data)
		if err != nil {
			return page{}, false, false
		}
		news, data = news || b.Stamp > after, rest
	}
	return p, news, ok
}

// A fetchKey names a fetch by its subject, and by the relay at its other end.
type fetchKey struct {
	relay   identity.ID
	subject pla.StreamID
}

// keyOf is for a fetch or a page that has come from another relay.
func keyOf(d *mesh.Datagram) fetchKey { return fetchKey{d.Path[0], d.Subject} }

// awaitPage joins a page's parts, which are numbered from 0 and end with a short one. It returns nil if they do not.
func awaitPage(ctx context.Context, parts <-chan *mesh.Datagram) (page []byte) {
	for n := uint64(0); len(page) <= maxPage; n++ {
		select {
		case part := <-parts:
			if part.Seq != n {
				return nil
			}
			page = append(page, part.Body...)
			if len(part.Body) < mesh.MaxDatagram {
				return page
			}
		case <-time.After(fetchTimeout):
			return nil
		case <-ctx.Done():
			return nil
		}
	}
	return nil
}
