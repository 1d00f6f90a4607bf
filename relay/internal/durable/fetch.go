package durable

import (
	"context"
	"crypto/rand"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/mesh"
)

// This file is how a fetch and its answer pass between two relays.

const (
	// A relay with no news answers a fetch of its index after pollTime. A fetch that has had
	// nothing for fetchTimeout has failed.
	pollTime     = 2 * time.Second
	fetchTimeout = 4 * time.Second
	maxAnswer    = 4 << 20
)

// A fetchRequest is the body of a fetch: of a page if it names a log, and else of the index.
type fetchRequest struct {
	// Run and Version are from the last index. Now asks for an answer at once, news or not.
	Run     string `json:"run,omitzero"`
	Version uint64 `json:"version,omitzero"`
	Now     bool   `json:"now,omitzero"`

	// Values asks about the logs of current values, and Whole for all that one has, also what its relay would withhold.
	Values bool `json:"values,omitzero"`
	Whole  bool `json:"whole,omitzero"`

	// MQTT asks about the QoS log, or with Values about that of retained messages.
	MQTT bool `json:"mqtt,omitzero"`

	Log   wire.LogID `json:"log,omitzero"`
	After int64      `json:"after,string,omitzero"`
	// Next is from the last page, and spares the log's relay a search.
	Next    uint64   `json:"next,omitzero"`
	Filters []string `json:"filters,omitempty"`
	// Head says that it is for readers that have caught up, who must not wait behind the others.
	Head bool `json:"head,omitzero"`
}

func (r *fetchRequest) kind() policies.LogKind {
	switch {
	case r.MQTT && r.Values:
		return policies.OfRetained
	case r.MQTT:
		return policies.OfQoS
	case r.Values:
		return policies.OfValues
	default:
		return policies.OfEvents
	}
}

// A fetchKey names a fetch by its subject, and by the relay at its other end.
type fetchKey struct {
	relay   identity.ID
	subject pla.StreamID
}

// keyOf is for a fetch or an answer that has come from another relay.
func keyOf(d *mesh.Datagram) fetchKey { return fetchKey{d.Path[0], d.Subject} }

// Receive takes a fetch or a page from a relay that is granted all of its type, and ignores
// other datagrams. It is quick.
func (s *Service) Receive(d *mesh.Datagram) {
	var to chan *mesh.Datagram
	switch d.Kind {
	case pla.KindFetch:
		to = s.requests
	case pla.KindPage:
		parts, _ := s.fetches.Load(keyOf(d))
		to, _ = parts.(chan *mesh.Datagram) // nil if nobody awaits the answer
	}
	select {
	case to <- d:
	default: // the fetch is sent again
	}
}

// exchange sends a fetch along a path, and joins the parts of its answer, which are numbered from 0
// and end with a short one. It returns nil if they do not, or once the links no longer lead there.
func (s *Service) exchange(ctx context.Context, path []identity.ID, eventType string, request *fetchRequest) (answer []byte) {
	body, _ := json.Marshal(request) // filters are valid UTF-8
	fetch := &mesh.Datagram{Kind: pla.KindFetch, Path: path, Type: eventType, Body: body}
	rand.Read(fetch.Subject[:])
	key, parts := fetchKey{path[len(path)-1], fetch.Subject}, make(chan *mesh.Datagram, maxAnswer/mesh.MaxDatagram+1)
	s.fetches.Store(key, parts)
	defer s.fetches.Delete(key)
	s.setup.Mesh.Send(time.Now(), fetch)
	for n, timeout := uint64(0), time.After(fetchTimeout); len(answer) <= maxAnswer; {
		select {
		case part := <-parts:
			if part.Seq != n {
				return nil
			}
			answer = append(answer, part.Body...)
			if len(part.Body) < mesh.MaxDatagram {
				return answer
			}
			n, timeout = n+1, time.After(fetchTimeout)
		case <-s.changed.Next():
			if !s.roster.reaches(key.relay) {
				return nil
			}
		case <-timeout:
			return nil
		case <-ctx.Done():
			return nil
		}
	}
	return nil
}

func (s *Service) answer(ctx context.Context, fetch *mesh.Datagram, answer []byte) {
	back := slices.Clone(fetch.Path)
	slices.Reverse(back)
	for n, more := uint64(0), ctx.Err() == nil; more; n++ {
		part := answer[:min(len(answer), mesh.MaxDatagram)]
		answer, more = answer[len(part):], len(part) == mesh.MaxDatagram
		s.setup.Mesh.Send(time.Now(), &mesh.Datagram{Kind: pla.KindPage, Path: back, Type: fetch.Type, Subject: fetch.Subject, Seq: n, Body: part})
	}
}
