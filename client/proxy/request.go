package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/units"
	"github.com/weir-relay/weir/internal/wire"
)

// maxAsking bounds the requests that wait for replies. They have places of their own, so that
// they cannot crowd out the replies that they wait for.
const maxAsking = 256

// A question is what the parameters of a request ask for.
type question struct {
	timeout time.Duration
	replies int // 0 for the first, and not in an array
}

// ask publishes one event as a request, and answers with its replies.
func (p *Proxy) ask(running context.Context, w http.ResponseWriter, r *http.Request) {
	q, err := readQuestion(r.URL.RawQuery, p.relay.timeout)
	if err != nil {
		refuse(w, explain(err))
		return
	}
	request, err := p.readOne(running, w, r)
	if err != nil {
		refuse(w, explain(err))
		return
	}
	ctx, cancel := async.Timeout(r.Context(), q.timeout)
	defer cancel()
	defer context.AfterFunc(running, cancel)()
	asked, err := p.relay.ask(ctx, request)
	if err != nil {
		refuse(w, explain(err))
		return
	}
	defer asked.Close()
	var replies []*delivery
	for err == nil && len(replies) < max(1, q.replies) {
		var m client.Message
		if m, err = asked.Next(ctx); err == nil {
			replies = append(replies, deliveryOf(&m))
		}
	}
	switch {
	case len(replies) == 0:
		p.relay.noteRefusal(request.eventType, err)
		unanswered(err, q.timeout).write(w)
	case q.replies == 0:
		writeJSON(w, replies[0])
	default:
		writeJSON(w, replies)
	}
}

// unanswered says what became of a request that was queued and has no reply.
func unanswered(err error, timeout time.Duration) *answer {
	f := explain(err)
	a := &answer{Errors: []*failure{f}}
	switch {
	case errors.Is(err, client.ErrNoReply):
		*f = *failf(http.StatusGatewayTimeout, "timeout", "no reply came within %v; check that a replier runs and may subscribe to the event, or raise the parameter timeout", timeout)
		a.Accepted = 1
	case errors.Is(err, client.ErrHeld):
		f.status, a.Accepted, a.Held = http.StatusConflict, 1, 1
	case f.temporary(), errors.Is(err, client.ErrOutcomeUnknown):
		a.Unconfirmed = 1
	default:
		a.Refused = 1
	}
	return a
}

func readQuestion(rawQuery string, timeout time.Duration) (question, error) {
	q := question{timeout: min(timeout, client.ReplyWindow)}
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return q, err
	}
	for name, values := range query {
		switch {
		case len(values) > 1:
			return q, fmt.Errorf("the parameter %.40q came %d times; give it once", name, len(values))
		case name == "timeout":
			q.timeout, err = units.ParseDuration(values[0])
			if err != nil || q.timeout <= 0 || q.timeout > client.ReplyWindow {
				return q, fmt.Errorf("timeout: give a duration such as 5s, of at most the %v for which a request can be answered", client.ReplyWindow)
			}
		case name == "replies":
			q.replies, err = strconv.Atoi(values[0])
			if err != nil || q.replies < 1 || q.replies > wire.MaxReplies {
				return q, fmt.Errorf("replies: give a number from 1 to %d", wire.MaxReplies)
			}
		default:
			return q, fmt.Errorf("there is no parameter %.40q; use timeout and replies", name)
		}
	}
	return q, nil
}

// readOne reads a body that must hold exactly one event.
func (p *Proxy) readOne(running context.Context, w http.ResponseWriter, r *http.Request) (entry, error) {
	in := newBody(running, w, r)
	defer context.AfterFunc(running, func() { in.allow(0) })()
	defer in.drain()
	next, err := openSource(r, in, p.relay)
	if err != nil {
		return entry{}, err
	}
	first, err := next()
	if errors.Is(err, io.EOF) {
		return first, errors.New(`the body has no event; send a JSON object such as {"mag": 4.5}`)
	} else if err != nil {
		return first, err
	}
	if _, err = next(); errors.Is(err, io.EOF) {
		return first, nil
	} else if err == nil {
		err = errors.New("the body has several events; send each in a POST of its own")
	}
	return first, err
}

func (u *upstream) ask(ctx context.Context, request entry) (*client.Replies, error) {
	c, err := u.connected(ctx)
	if err == nil {
		err = u.advertise(ctx, c, request.eventType)
	}
	if err != nil {
		return nil, err
	}
	return c.Ask(ctx, request.eventType, request.event)
}

func writeJSON[Value *delivery | []*delivery](w http.ResponseWriter, value Value) {
	w.Header().Set("Content-Type", "application/json")
	// These fail only if the caller has gone.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(stallTimeout))
	text, _ := json.Marshal(value, jsontext.AllowInvalidUTF8(true))
	_, _ = w.Write(append(text, '\n'))
}

// reply answers a request that a stream has delivered.
func (p *Proxy) reply(running context.Context, w http.ResponseWriter, r *http.Request) {
	request, ok := p.requests.find(r.PathValue("id"))
	if !ok {
		refuse(w, failf(http.StatusGone, wire.Stale, "no such request is known here; use the member request of a message that was delivered here, within %v", client.ReplyWindow))
		return
	}
	if r.URL.RawQuery != "" {
		refuse(w, explain(errors.New("a reply takes no parameters; put its attributes in the body")))
		return
	}
	r.SetPathValue("type", request.Type)
	var e event.Event
	if r.ContentLength != 0 {
		body, err := p.readOne(running, w, r)
		if err != nil {
			refuse(w, explain(err))
			return
		}
		e = body.event
	}
	ctx, cancel := async.Timeout(running, p.relay.timeout)
	defer cancel()
	c, err := p.relay.connected(ctx)
	if err == nil {
		err = c.Reply(ctx, request, e)
	}
	if err != nil {
		refuse(w, explainReply(err))
		return
	}
	(&answer{Accepted: 1}).write(w)
}

func explainReply(err error) *failure {
	f := explain(err)
	switch {
	case errors.Is(err, client.ErrReplay):
		f.status = http.StatusConflict
	case errors.Is(err, client.ErrStale), errors.Is(err, client.ErrSlowConsumer):
		f.status = http.StatusGone
	}
	return f
}
