package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/units"
)

var matchesLost = gapNotice{Reason: "not-retained", Message: "matches may have been missed since the last stream, and its partial matches " +
	"and pending absences are gone; a pattern is resumed only by `weir sub --durable`"}

// watch streams the matches of a pattern.
func (p *Proxy) watch(ctx, running context.Context, w http.ResponseWriter, r *http.Request) {
	text, options, err := readPatternQuery(r)
	if err != nil {
		refuse(w, explain(err))
		return
	}
	options.Memory = p.memory.pattern
	resumed := r.Header.Get("Last-Event-ID") != ""
	if resumed {
		options.Since, options.Start = 0, time.Time{} // it would repeat matches
	}
	watch, err := p.relay.watch(ctx, r.PathValue("type"), text, options)
	if err != nil {
		turnAway(w, r, explainRead(err))
		return
	}
	defer watch.Close()

	out := openStream(running, w)
	defer out.close()
	if isEventSource(r) {
		out.retry(1)
	}
	if resumed {
		out.send("gap", liveID, matchesLost)
	}
	out.send("ready", liveID, readyNotice{})
	forwardMatches(ctx, watch, out)
}

func (u *upstream) watch(ctx context.Context, eventType, text string, options client.WatchOptions) (*client.Watch, error) {
	c, err := u.connected(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := async.Timeout(ctx, u.timeout)
	defer cancel()
	return c.Watch(ctx, eventType, text, options)
}

// readPatternQuery leaves to [readQuery] the parameters that are not about patterns.
func readPatternQuery(r *http.Request) (text string, options client.WatchOptions, _ error) {
	filterText, from, err := readQuery(r, "pattern", "time", "tolerance")
	if err != nil {
		return "", options, err
	}
	if from.Current {
		return "", options, errors.New("a pattern is over events as they come; leave out current")
	}
	query := r.URL.Query()
	options = client.WatchOptions{Filter: filterText, Time: query.Get("time"), Since: from.Since, Start: from.Start, Spam: from.Spam}
	if query.Has("tolerance") {
		tolerance, err := units.ParseDuration(query.Get("tolerance"))
		if err != nil {
			return "", options, fmt.Errorf("tolerance: %w", err)
		}
		options.Tolerance = cmp.Or(tolerance, -1)
	}
	return query.Get("pattern"), options, nil
}

// forwardMatches writes a watch out until either side ends.
func forwardMatches(ctx context.Context, watch *client.Watch, out *stream) {
	var (
		beating sync.WaitGroup
		writing sync.Mutex
	)
	defer beating.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	flush := func(write func()) {
		writing.Lock()
		defer writing.Unlock()
		write()
		if out.flush() != nil {
			cancel()
		}
	}
	flush(func() {})
	beating.Go(func() {
		for async.Sleep(ctx, heartbeat) {
			flush(func() { out.heartbeat(liveID) })
		}
	})
	for match, err := range watch.All(ctx) {
		flush(func() { sendMatch(out, match, causeOf(ctx, err)) })
	}
}

func sendMatch(out *stream, match []client.Message, err error) {
	gap, isGap := errors.AsType[*client.Gap](err)
	switch {
	case isGap:
		out.send("gap", liveID, patternNotice(gap))
	case err != nil:
		out.send("error", liveID, explain(err))
	default:
		deliveries := make([]*delivery, len(match))
		for i := range match {
			deliveries[i] = deliveryOf(&match[i])
		}
		out.send("match", liveID, deliveries)
	}
}

func patternNotice(gap *client.Gap) gapNotice {
	notice := noticeOf(gap)
	for _, kind := range []error{client.ErrLate, client.ErrEvicted, client.ErrIncomplete, client.ErrDoubtful} {
		if errors.Is(gap, kind) {
			notice.Reason = kind.Error()
		}
	}
	return notice
}
