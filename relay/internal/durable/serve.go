package durable

import (
	"context"
	"encoding/binary"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/journal"
	"github.com/weir-relay/weir/relay/internal/mesh"
)

const (
	// These bound the fetches that are being answered: one relay's, and all.
	maxFetchesEach = 1024
	maxFetches     = 8192
	// maxPages bounds those that are being made, each of which holds a few megabytes.
	maxPages = 32
	// maxFilters is how many a fetch may have.
	maxFilters = 16
	// pageTime ends a page whose events are nearly all unwanted.
	pageTime = 200 * time.Millisecond
)

// Receive takes a fetch or a page from a relay that is granted all of its type, and ignores
// other datagrams. It is quick.
func (j *Service) Receive(d *mesh.Datagram) {
	var to chan *mesh.Datagram
	switch d.Kind {
	case pla.KindFetch:
		to = j.requests
	case pla.KindPage:
		parts, _ := j.fetches.Load(keyOf(d))
		to, _ = parts.(chan *mesh.Datagram) // nil if no reader awaits the page
	}
	select {
	case to <- d:
	default: // the fetch is sent again
	}
}

// Serve answers the fetches of other relays until ctx ends.
func (j *Service) Serve(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { j.SampleLogs(event.AnyType) })
	answering, perRelay := map[fetchKey]bool{}, map[identity.ID]int{}
	answered := make(chan fetchKey, maxFetches)
	for {
		select {
		case <-ctx.Done():
			return
		case key := <-answered:
			delete(answering, key)
			perRelay[key.relay]--
			if perRelay[key.relay] == 0 {
				delete(perRelay, key.relay)
			}
		case fetch := <-j.requests:
			key := keyOf(fetch)
			if len(answering) >= maxFetches || perRelay[key.relay] >= maxFetchesEach || answering[key] {
				continue // its sender tries again
			}
			answering[key] = true
			perRelay[key.relay]++
			running.Go(func() {
				j.serveFetch(ctx, fetch)
				answered <- key
			})
		}
	}
}

func (j *Service) serveFetch(ctx context.Context, fetch *mesh.Datagram) {
	var r fetchRequest
	if json.Unmarshal(fetch.Body, &r) != nil || len(r.Filters) > maxFilters {
		return
	}
	logs := j.setup.Journal.Logs()
	i := slices.IndexFunc(logs, func(l *journal.Log) bool { return l.ID == r.Log && event.Includes(l.Type, fetch.Type) })
	if i < 0 {
		return
	}
	if !await(ctx, logs[i], r.After, pollTime) {
		j.sendPage(ctx, fetch, binary.AppendUvarint(nil, r.Next))
		return
	}
	select {
	case j.pageSlots <- struct{}{}:
		defer func() { <-j.pageSlots }()
	case <-ctx.Done():
		return
	}
	page, err := j.makePage(ctx, &localSource{journal.Reader{Log: logs[i], Seq: r.Next}}, fetch.Type, &r)
	if err != nil {
		j.setup.Log.Warn("cannot answer another relay's fetch of stored events", "id", fetch.Path[0], "error", err)
		return
	}
	j.sendPage(ctx, fetch, page)
}

func (j *Service) sendPage(ctx context.Context, fetch *mesh.Datagram, page []byte) {
	back := slices.Clone(fetch.Path)
	slices.Reverse(back)
	for n, more := uint64(0), ctx.Err() == nil; more; n++ {
		part := page[:min(len(page), mesh.MaxDatagram)]
		page, more = page[len(part):], len(part) == mesh.MaxDatagram
		j.setup.Mesh.Send(time.Now(), &mesh.Datagram{Kind: pla.KindPage, Path: back, Type: fetch.Type, Subject: fetch.Subject, Seq: n, Body: part})
	}
}

func (j *Service) makePage(ctx context.Context, l *localSource, eventType string, r *fetchRequest) (_ []byte, err error) {
	filters := make([]*filter.Filter, len(r.Filters))
	j.withReadSlot(ctx, func() {
		for i := 0; i < len(filters) && err == nil; i++ {
			filters[i], err = filter.Parse(r.Filters[i])
		}
	})
	if err != nil {
		return nil, err
	}
	// The other relay matches again, so what would be costly here is left to it.
	s := entryFilter{service: j, eventType: eventType, wanted: func(e event.Event, by *filter.Signer) bool {
		return slices.ContainsFunc(filters, func(f *filter.Filter) bool { return f.Match(e, by) })
	}}
	for _, f := range filters {
		s.cost, s.search = max(s.cost, f.Cost()), max(s.search, f.SearchCost())
	}
	var (
		batches []byte
		began   time.Time
	)
	for after := r.After; len(batches) < pageSize && (began.IsZero() || after < l.Log.End().Stamp && time.Since(began) < pageTime); {
		b, err := l.Next(after)
		if err != nil {
			return nil, err
		} else if b == nil {
			break
		}
		if began.IsZero() {
			began = time.Now()
		}
		s.trim(ctx, b)
		batches, after = appendBatch(batches, b), b.Stamp
	}
	return append(binary.AppendUvarint(nil, l.Seq), batches...), nil
}

// trim empties the entries of a batch that have nothing wanted. They keep their places, which
// cursors count by. One that does not verify here is left for its reader to report.
func (s *entryFilter) trim(ctx context.Context, b *journal.Batch) {
	s.forgetSigner()
	last := -1
	for i, e := range b.Entries {
		if packet, sound := s.apply(ctx, e, 0); sound && packet == nil {
			b.Entries[i] = journal.Entry{}
			continue
		} else if sound {
			b.Entries[i].Packet = packet
		}
		last = i
	}
	b.Entries = b.Entries[:last+1]
}
