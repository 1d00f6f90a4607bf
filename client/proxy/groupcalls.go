package proxy

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/internal/async"
)

// A groupCall is a request about a group as a whole.
type groupCall struct {
	client *client.Client
	name   string
	ids    []string
}

type groupHandler func(context.Context, http.ResponseWriter, groupCall) error

func (g *groups) onGroup(handle groupHandler, known ...string) func(http.ResponseWriter, *http.Request) error {
	return func(w http.ResponseWriter, r *http.Request) error {
		query, err := parameters(r, known...)
		if err != nil {
			return err
		}
		ctx, cancel := async.Timeout(r.Context(), g.timeout)
		defer cancel()
		c, err := g.connect(ctx)
		if err != nil {
			return err
		}
		return handle(ctx, w, groupCall{c, r.PathValue("name"), query["id"]})
	}
}

func describeGroup(ctx context.Context, w http.ResponseWriter, call groupCall) error {
	info, err := call.client.DescribeGroup(ctx, call.name)
	if err == nil {
		_ = writeLine(w, &info) // the caller has gone
	}
	return err
}

func (g *groups) deleteGroup(ctx context.Context, w http.ResponseWriter, call groupCall) error {
	err := call.client.DeleteGroup(ctx, call.name)
	if err == nil {
		g.leaveAll(call.name)
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}

func changeDead(change func(*client.Client, context.Context, string, ...string) (int, error)) groupHandler {
	return func(ctx context.Context, w http.ResponseWriter, call groupCall) error {
		n, err := change(call.client, ctx, call.name, call.ids...)
		if err == nil {
			_ = writeLine(w, map[string]int{"events": n}) // the caller has gone
		}
		return err
	}
}

// A deadLine is an event that is set aside, or a gap for one that does not verify.
type deadLine struct {
	ID       string    `json:"id,omitempty"`
	Attempts int       `json:"attempts,omitzero"`
	Why      string    `json:"why,omitempty"`
	SetAside time.Time `json:"set_aside,omitzero"`
	*delivery
	Gaps []gapNotice `json:"gaps,omitempty"`
}

// listDead cuts the connection if it fails midway, so that no list seems whole that is not.
func listDead(ctx context.Context, w http.ResponseWriter, call groupCall) error {
	w.Header().Set("Content-Type", "application/x-ndjson")
	begun := false
	for dead, err := range call.client.DeadJobs(ctx, call.name) {
		var line deadLine
		switch gap, isGap := errors.AsType[*client.Gap](err); {
		case isGap:
			line.Gaps = []gapNotice{noticeOf(gap)}
		case err == nil:
			line = deadLine{ID: dead.ID(), Attempts: dead.Attempts, Why: dead.Why, SetAside: dead.SetAside.UTC(), delivery: deliveryOf(&dead.Message)}
		case begun:
			panic(http.ErrAbortHandler)
		default:
			return err
		}
		begun = true
		if writeLine(w, &line) != nil {
			panic(http.ErrAbortHandler)
		}
	}
	return nil
}
