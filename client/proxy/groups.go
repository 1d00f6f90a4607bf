package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/units"
)

const (
	maxTakes, maxGroupCalls = 256, 256
	// A job is asked for only while a request waits, so the shortest wait leaves time for one to come.
	minWait, defaultWait, maxWait = 250 * time.Millisecond, 20 * time.Second, 5 * time.Minute
	maxReason                     = 4 << 10
	maxGaps                       = 100
)

// A taken is the answer to a request for a job. It has a job, gaps, or both.
type taken struct {
	Job     string  `json:"job,omitempty"` // names this delivery in later requests
	ID      string  `json:"id,omitempty"`
	Attempt int     `json:"attempt,omitzero"`
	Lease   float64 `json:"lease_seconds,omitzero"`
	*delivery
	Gaps []gapNotice `json:"gaps,omitempty"`
}

// route adds the routes of groups. Requests wait for jobs while running lasts.
func (g *groups) route(running context.Context, mux *http.ServeMux) {
	takes, calls := make(slots, maxTakes), make(slots, maxGroupCalls)
	mux.Handle("POST /groups/{name}/take", takes.limit("requests for jobs", answering(func(w http.ResponseWriter, r *http.Request) error {
		return g.take(running, w, r)
	})))
	for pattern, handle := range map[string]func(http.ResponseWriter, *http.Request) error{
		"POST /jobs/{job}/ack":        g.onJob(false, func(ctx context.Context, j *client.Job, _ string) error { return j.Ack(ctx) }),
		"POST /jobs/{job}/fail":       g.onJob(false, func(ctx context.Context, j *client.Job, why string) error { return j.Fail(ctx, why) }),
		"POST /jobs/{job}/release":    g.onJob(false, func(ctx context.Context, j *client.Job, _ string) error { return j.Release(ctx) }),
		"POST /jobs/{job}/extend":     g.onJob(true, func(ctx context.Context, j *client.Job, _ string) error { return j.Extend(ctx) }),
		"GET /groups/{name}":          g.onGroup(describeGroup),
		"DELETE /groups/{name}":       g.onGroup(g.deleteGroup),
		"GET /groups/{name}/dead":     g.onGroup(listDead),
		"POST /groups/{name}/retry":   g.onGroup(changeDead((*client.Client).RetryJobs), "id"),
		"POST /groups/{name}/discard": g.onGroup(changeDead((*client.Client).DiscardJobs), "id"),
	} {
		mux.Handle(pattern, calls.limit("requests about groups", answering(handle)))
	}
	usage := func(w http.ResponseWriter, _ *http.Request) {
		refuse(w, failf(http.StatusNotFound, badInput, "use POST /groups/NAME/take?type=TYPE, and then POST /jobs/JOB/ack, fail, release or extend; "+
			"or GET /groups/NAME/dead, POST /groups/NAME/retry or discard, GET or DELETE /groups/NAME. Write OWNER/NAME as OWNER%%2FNAME"))
	}
	mux.HandleFunc("/groups/", usage)
	mux.HandleFunc("/jobs/", usage)
}

// answering refuses a request whose handler returns an error, and so has written nothing.
func answering(handle func(http.ResponseWriter, *http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := handle(w, r); err != nil {
			refuse(w, explain(err))
		}
	}
}

// writeLine writes a JSON object, and gives the caller time to read it.
func writeLine[Value any](w http.ResponseWriter, value Value) error {
	text, err := json.Marshal(value, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", cmp.Or(w.Header().Get("Content-Type"), "application/json"))
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(stallTimeout)) // the write reports a closed connection
	_, err = w.Write(append(text, '\n'))
	return err
}

// parameters refuses all that would be ignored. Only id may come more than once.
func parameters(r *http.Request, known ...string) (url.Values, error) {
	if r.ContentLength != 0 {
		return nil, errors.New("this request takes no body; put its parameters in the URL, as curl -G -X POST does")
	}
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, fmt.Errorf("%w; percent-encode the values, as curl -G --data-urlencode does", err)
	}
	for name, values := range query {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("there is no parameter %.40q; this request takes %s", name, cmp.Or(strings.Join(known, ", "), "none"))
		}
		if len(values) > 1 && name != "id" {
			return nil, fmt.Errorf("the parameter %.40q came %d times; give it once", name, len(values))
		}
	}
	return query, nil
}

func readTake(r *http.Request) (t terms, wait time.Duration, _ error) {
	query, err := parameters(r, "type", "filter", "wait", "lease", "since", "attempts", "members", "spam")
	if err != nil {
		return t, 0, err
	}
	if query.Get("type") == "" {
		return t, 0, errors.New("the parameter type is missing; give the group's, as in ?type=order")
	}
	t.eventType, t.filter, t.options.Name, wait = query.Get("type"), query.Get("filter"), r.PathValue("name"), defaultWait
	for name := range query {
		switch value := query.Get(name); name {
		case "wait":
			wait, err = units.ParseDuration(value)
		case "lease":
			t.options.Lease, err = units.ParseDuration(value)
		case "since":
			t.options.Since, t.options.Start, err = parseSince(value)
		case "attempts":
			t.options.Attempts, err = strconv.Atoi(value)
		case "members":
			t.options.Members = strings.FieldsFunc(value, func(r rune) bool { return r == ',' })
		case "spam":
			err = t.options.Spam.UnmarshalText([]byte(value))
		}
		if err != nil {
			return t, 0, fmt.Errorf("%s: %w", name, err)
		}
	}
	query.Del("wait")
	query.Del("since") // which counts only for a new group
	t.key = t.options.Name + "?" + query.Encode()
	return t, min(max(wait, minWait), maxWait), nil
}

func (g *groups) take(running context.Context, w http.ResponseWriter, r *http.Request) error {
	t, wait, err := readTake(r)
	if err != nil {
		return err
	}
	m, err := g.use(running, t)
	if err != nil {
		f := *explain(err) // a copy, since all who waited for the join have this error
		f.Message = asParameters.Replace(f.Message)
		return &f
	}
	defer g.unuse(m)
	ctx, cancel := context.WithTimeout(r.Context(), wait)
	defer cancel()
	defer context.AfterFunc(running, cancel)()
	j, gaps, err := nextJob(ctx, m.Group)
	if err != nil && ctx.Err() == nil {
		g.leave(m)
	}
	answer := taken{Gaps: gaps}
	switch {
	case j != nil:
		answer.Job, answer.ID, answer.Attempt, answer.Lease, answer.delivery = g.hold(m, j), j.ID(), j.Attempt, m.Lease().Seconds(), g.deliver(&j.Message)
	case len(gaps) > 0:
	case errors.Is(err, context.DeadlineExceeded):
		w.WriteHeader(http.StatusNoContent)
		return nil
	default:
		return err
	}
	if (r.Context().Err() != nil || writeLine(w, &answer) != nil) && j != nil {
		g.forget(answer.Job)
		_ = j.Release(ctx) // if this is not heard, the lease runs out
	}
	return nil
}

// nextJob returns neither a job nor an error after maxGaps.
func nextJob(ctx context.Context, group *client.Group) (_ *client.Job, gaps []gapNotice, _ error) {
	for len(gaps) < maxGaps {
		j, err := group.Next(ctx)
		gap, ok := errors.AsType[*client.Gap](err)
		if !ok {
			return j, gaps, err
		}
		gaps = append(gaps, noticeOf(gap))
	}
	return nil, gaps, nil
}

// onJob answers once the group has saved what is said of a job. Until then the request can be repeated.
func (g *groups) onJob(keeps bool, say func(context.Context, *client.Job, string) error) func(http.ResponseWriter, *http.Request) error {
	return func(w http.ResponseWriter, r *http.Request) error {
		why, err := io.ReadAll(io.LimitReader(r.Body, maxReason))
		if err != nil {
			return err
		}
		name := r.PathValue("job")
		j := g.find(name)
		if j == nil {
			return leaseLost()
		}
		ctx, cancel := async.Timeout(r.Context(), g.timeout)
		defer cancel()
		err = say(ctx, j, cmp.Or(strings.TrimSpace(string(why)), "the worker gave no reason"))
		if errors.Is(err, client.ErrLeaseLost) {
			return leaseLost()
		}
		if err != nil {
			return err
		}
		if !keeps {
			g.forget(name)
		}
		w.WriteHeader(http.StatusNoContent)
		return nil
	}
}

func leaseLost() *failure {
	return failf(http.StatusGone, "lease-lost", "this job is not held here: it has been ended, its lease has run out, or the server has restarted; unless it was acknowledged, it comes again")
}
