package durable

import (
	"cmp"
	"context"
	mathrand "math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/retention"
)

const (
	// indexSpacing bounds how often a busy relay is asked for its index.
	indexSpacing = 5 * time.Millisecond
	// retryEvery is how often a relay is asked that has no path, or answers with nothing of use.
	retryEvery = 500 * time.Millisecond
	// These bound the pages that are on their way from one relay to readers who catch up: in all, and to one identity.
	maxCatchingUp, maxCatchingUpEach = 8, 2
	// maxOriginLogs is more than a cursor has room for, so a subscriber is told if there are more.
	maxOriginLogs = 2 * wire.MaxPositions
)

type originKey struct {
	relay     identity.ID
	eventType string // or the name of a log of values
}

// An origin follows another relay's index of one type, for all the subscriptions that read it.
type origin struct {
	originKey
	service *Service
	view    atomic.Pointer[originView]
	heardAt atomic.Int64              // when the last index was taken
	logs    map[wire.LogID]*remoteLog // belongs to its goroutine

	asking   chan struct{} // is held to ask where its logs end now
	recent   *index        // the last answer to that
	recentAt time.Time     // when that came

	mu         sync.Mutex
	avoid      []identity.ID // relays that may have dropped a fetch
	indexSince time.Time     // when the first of the fetches was sent that have all failed
	pageSince  time.Time     // the same for pages
	pageFailed time.Time     // the last of those
}

// An originView is immutable.
type originView struct {
	ids         []identity.ID // the relay's, and then its former ones; nil until it has answered
	logs        []*remoteLog
	unstored    []retention.Unstored
	clockBehind int64     // how far its clock may be behind ours, if it is for certain
	silentSince time.Time // zero while it answers
}

func (s *Service) originOf(key originKey) (_ *origin, release func()) {
	return s.origins.use(key, func() (*origin, func(context.Context)) {
		o := &origin{originKey: key, service: s, logs: map[wire.LogID]*remoteLog{}, asking: make(chan struct{}, 1)}
		o.view.Store(new(originView))
		return o, o.run
	})
}

func (o *origin) run(ctx context.Context) {
	for request := new(fetchRequest); ; {
		var x index
		began := time.Now()
		answer := o.ask(ctx, request)
		if ctx.Err() != nil {
			return
		}
		answered := json.Unmarshal(answer, &x) == nil && x.Run != "" && len(x.Former) <= maxFormerIDs && len(x.Unstored) <= maxUnstored
		if answered {
			x.Former = o.service.roster.formerIDs(o.relay, x.Former)
			o.take(began, &x, x.Run != request.Run)
			o.heardAt.Store(time.Now().UnixNano())
			request.Run, request.Version = x.Run, x.Version
		}
		o.note(began, &o.indexSince, answered)
		request.Now = !answered
		if answered {
			async.Sleep(ctx, indexSpacing-time.Since(began))
		} else {
			o.awaitRetry(ctx, began)
		}
	}
}

// awaitRetry returns early if anything changes, such as that the relay is back.
func (o *origin) awaitRetry(ctx context.Context, began time.Time) {
	async.Sleep(ctx, retryEvery/10)
	select {
	case <-time.After(retryEvery - time.Since(began)):
	case <-o.service.changed.Next():
	case <-ctx.Done():
	}
}

// take moves the logs' ends, and shows subscriptions whatever else is new. A whole index has every log.
func (o *origin) take(asked time.Time, x *index, whole bool) {
	old := o.view.Load()
	view := &originView{ids: append([]identity.ID{o.relay}, x.Former...), logs: old.logs, clockBehind: old.clockBehind}
	if x.Asked < asked.UnixNano() {
		view.clockBehind = max(0, time.Now().UnixNano()-x.Answered)
	}
	for _, u := range x.Unstored {
		if event.CheckType(u.Type) == nil || u.Type == event.AnyType {
			view.unstored = append(view.unstored, retention.Unstored(u))
		}
	}
	listed := map[wire.LogID]bool{}
	for _, l := range x.Logs {
		if o.logs[l.ID] == nil && len(o.logs) < maxOriginLogs && related(l.Type, o.eventType) {
			o.logs[l.ID] = newRemoteLog(o, l)
			view.logs = append(slices.Clip(view.logs), o.logs[l.ID])
		}
		if log := o.logs[l.ID]; log != nil {
			log.advance(l.End)
			listed[l.ID] = true
		}
	}
	for id, log := range o.logs {
		if whole {
			log.gone.Store(!listed[id])
		}
	}
	if len(view.logs) != len(old.logs) || !slices.Equal(view.ids, old.ids) || !slices.Equal(view.unstored, old.unstored) {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.show(view)
	}
}

// note takes the outcome of a fetch that was sent at began. since is for its kind.
func (o *origin) note(began time.Time, since *time.Time, answered bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	*since = cmp.Or(*since, began)
	if answered {
		*since = time.Time{}
	}
	if since == &o.pageSince {
		o.pageFailed = time.Now()
	} else if time.Since(o.pageFailed) > 2*fetchTimeout {
		o.pageSince = time.Time{} // nobody asks any more
	}
	if view := *o.view.Load(); !view.silentSince.Equal(cmp.Or(o.indexSince, o.pageSince)) {
		o.show(&view)
	}
}

// show needs o.mu.
func (o *origin) show(view *originView) {
	view.silentSince = cmp.Or(o.indexSince, o.pageSince)
	o.view.Store(view)
	o.service.changed.Notify()
}

// inTurn fetches for an identity that catches up. The other relay answers one such fetch at a time,
// whatever its type, so more would only make those of other identities wait.
func (o *origin) inTurn(ctx context.Context, id identity.ID, fetch func()) {
	own, releaseOwn := o.service.queue(queueKey{holder: id, from: o.relay}, maxCatchingUpEach)
	defer releaseOwn()
	all, releaseAll := o.service.queue(queueKey{from: o.relay}, maxCatchingUp)
	defer releaseAll()
	for _, places := range []chan struct{}{own, all} {
		if !async.Acquire(ctx, places) {
			return
		}
		defer func() { <-places }()
	}
	fetch()
}

// ask returns the answer to a fetch, or nil. The next one then takes another path, if there is one.
func (o *origin) ask(ctx context.Context, request *fetchRequest) []byte {
	return o.askAbout(ctx, typeOf(o.eventType), request)
}

// askAbout takes the origin's type, or one below it.
func (o *origin) askAbout(ctx context.Context, eventType string, request *fetchRequest) []byte {
	path := o.path()
	if path == nil {
		return nil
	}
	kind, _ := policies.CutLog(o.eventType)
	request.Values, request.MQTT = kind.HasValues(), kind.IsMQTT()
	answer := o.service.exchange(ctx, path, eventType, request)
	if between := path[1 : len(path)-1]; answer == nil && len(between) > 0 && ctx.Err() == nil {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.avoid = append(o.avoid, between[mathrand.IntN(len(between))])
	}
	return answer
}

func (o *origin) path() []identity.ID {
	o.mu.Lock()
	avoid := slices.Clone(o.avoid)
	o.mu.Unlock()
	path := o.service.setup.Mesh.PathTo(o.relay, typeOf(o.eventType), avoid)
	if path != nil || len(avoid) == 0 {
		return path
	}
	o.mu.Lock()
	o.avoid = nil
	o.mu.Unlock()
	return o.service.setup.Mesh.PathTo(o.relay, typeOf(o.eventType), nil)
}
