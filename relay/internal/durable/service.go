// Package durable serves stored subscriptions from the logs of this relay and of the mesh.
// docs/durability.md says what they are promised.
package durable

import (
	"context"
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/journal"
	"github.com/weir-relay/weir/relay/internal/mesh"
	"github.com/weir-relay/weir/relay/internal/topology"
)

// Setup is what a Service works with.
type Setup struct {
	Journal   *journal.Journal
	Authority *authority.Authority
	Policy    *atomic.Pointer[policies.Policy]
	Gate      *admission.Gate
	Mesh      Mesh
	Log       *slog.Logger
}

// A Service is safe for concurrent use.
type Service struct {
	setup     Setup
	readSlots chan struct{}
	requests  chan *mesh.Datagram
	pageSlots chan struct{}
	fetches   sync.Map
	sampled   sync.Map
}

// New returns a Service with no subscriptions.
func New(setup Setup) *Service {
	return &Service{
		setup: setup, readSlots: make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/2)),
		requests: make(chan *mesh.Datagram, maxFetchesEach), pageSlots: make(chan struct{}, maxPages),
	}
}

func (j *Service) logsOf(eventType string) []*journal.Log {
	return slices.DeleteFunc(slices.Clone(j.setup.Journal.Logs()), func(l *journal.Log) bool { return !event.Related(l.Type, eventType) })
}

// Listed returns the logs, for other relays to fetch from.
func (j *Service) Listed() (logs []topology.Log) {
	for _, l := range j.setup.Journal.Logs() {
		logs = append(logs, topology.Log{Type: l.Type, ID: l.ID})
	}
	return logs
}

type localSource struct{ journal.Reader }

func (*localSource) holds(*pla.Header) bool { return true }

func (l *localSource) behind(after int64) bool { return l.Log.End().Stamp > after }

func (l *localSource) next(ctx context.Context, after int64, patience time.Duration) (*journal.Batch, error) {
	await(ctx, l.Log, after, patience)
	return l.Next(after)
}

func await(ctx context.Context, l *journal.Log, after int64, patience time.Duration) bool {
	for last := l.End(); last.Stamp <= after; last = l.End() {
		var timeout <-chan time.Time
		if patience > 0 {
			timeout = time.After(patience)
		}
		select {
		case <-last.Advanced:
		case <-timeout:
			return false
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// Stamp returns one that every event acknowledged here so far is at or before, and every later one after.
func (j *Service) Stamp(now time.Time) int64 { return j.setup.Journal.Stamp(now) }
