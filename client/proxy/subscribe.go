package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/units"
)

const heartbeat = 15 * time.Second

// liveID is the id of all that has no place in a log. It is there so that a caller who
// reconnects says so, and can be told of the gap.
const liveID = "live"

// asParameters rewords the relay's advice, which names the flags of `weir sub`.
var asParameters = strings.NewReplacer("--durable, --since or --group", "the parameter since or a group", "`weir sub --spam ", "the parameter `spam=")

// A delivery is an event whose signature and grant have been checked.
type delivery struct {
	Type          string      `json:"type"`
	Publisher     string      `json:"publisher"`
	Name          string      `json:"name"`
	Custodian     string      `json:"custodian,omitempty"` // an id
	CustodianName string      `json:"custodian_name,omitempty"`
	Time          time.Time   `json:"time"`
	Event         event.Event `json:"event"`
	Payload       []byte      `json:"payload,omitempty"`
	Suspect       string      `json:"suspect,omitempty"`
	Held          bool        `json:"held,omitzero"`
	Released      bool        `json:"released,omitzero"`
	Request       string      `json:"request,omitempty"` // what to reply to, if it can be answered
	// ForGoSDK is the same CloudEvent in another form, if that SDK cannot read Event.
	ForGoSDK jsontext.Value `json:"for_go_sdk,omitzero"`
}

func deliveryOf(m *client.Message) *delivery {
	return &delivery{
		Type: m.Type, Publisher: m.Publisher.Signer().ID, Name: m.Publisher.Name(), Time: m.Time.UTC(),
		Custodian: m.Publisher.Signer().CustodianID, CustodianName: m.Publisher.Signer().CustodianName,
		Event: m.Event, Payload: m.Event.Payload(), Suspect: m.Suspect(), Held: m.Held(), Released: m.Released(),
		ForGoSDK: forGoSDK(m.Event),
	}
}

type gapNotice struct {
	Events  int    `json:"events,omitzero"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
	Delayed bool   `json:"delayed,omitzero"`
}

func noticeOf(gap *client.Gap) gapNotice {
	cause := explain(gap.Cause)
	message := asParameters.Replace(cause.Message)
	if gap.Delayed {
		message = "any events in a log that is out of reach are missing until it is back: " + message
	}
	return gapNotice{gap.Events, cause.Reason, message, gap.Delayed}
}

type readyNotice struct {
	Retained bool `json:"retained"`
}

func (p *Proxy) subscribe(running context.Context, w http.ResponseWriter, r *http.Request) {
	ctx, cancel := during(running, r.Context())
	defer cancel()
	if r.URL.Query().Has("pattern") {
		p.watch(ctx, running, w, r)
		return
	}
	filterText, from, err := readQuery(r)
	if err != nil {
		refuse(w, explain(err))
		return
	}
	lastID := r.Header.Get("Last-Event-ID")
	if lastID == liveID {
		from.Since, from.Start = 0, time.Time{} // it would repeat events
	} else {
		from.Position = lastID
	}
	sub, err := p.relay.subscribe(ctx, r.PathValue("type"), filterText, from)
	if err != nil {
		turnAway(w, r, explainRead(causeOf(ctx, err)))
		return
	}
	defer sub.Close()

	out := openStream(running, w)
	defer out.close()
	if isEventSource(r) {
		out.retry(1) // in place of any longer wait that it was told before
	}
	retained := sub.Position() != "" || from.Current
	// The gap goes first: were the stream cut after an id, nothing would tell of it again.
	if lastID == liveID && from.Current {
		out.send("gap", liveID, valuesAgain)
	} else if lastID == liveID || lastID != "" && !retained {
		out.send("gap", idOf(sub), gapNotice{Reason: "not-retained", Message: "events may have been missed since the last stream; " +
			"only one on a type that the relay retains can be resumed"})
	}
	out.send("ready", idOf(sub), readyNotice{retained})
	sub.OnCaughtUp(func() {
		out.send("caught-up", idOf(sub), struct{}{})
		_ = out.flush() // forward sees it
	})
	p.forward(ctx, sub, out)
}

// explainRead is explain for a subscription that could not start.
func explainRead(err error) *failure {
	f := explain(err)
	if errors.Is(err, client.ErrTooLarge) { // too many subscriptions
		f.status = http.StatusTooManyRequests
	}
	f.Message = asParameters.Replace(f.Message)
	return f
}

// readQuery passes over the parameters that its caller reads.
func readQuery(r *http.Request, others ...string) (filterText string, from client.From, _ error) {
	if r.ContentLength != 0 { // a filter in it would be ignored
		return "", from, errors.New("a GET takes no body; put the filter in the URL, as curl -G does, or use POST to publish")
	}
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return "", from, fmt.Errorf("%w; percent-encode the filter, as curl -G --data-urlencode does", err)
	}
	for name, values := range query {
		switch {
		case len(values) > 1:
			return "", from, fmt.Errorf("the parameter %.40q came %d times; give it once", name, len(values))
		case slices.Contains(others, name):
		case name == "filter":
			filterText = values[0]
		case name == "since":
			if from.Since, from.Start, err = parseSince(values[0]); err != nil {
				return "", from, fmt.Errorf("since: %w", err)
			}
		case name == "spam":
			if err := from.Spam.UnmarshalText([]byte(values[0])); err != nil {
				return "", from, fmt.Errorf("spam: %w", err)
			}
		case name == "current":
			if from.Current, err = readSwitch(name, values[0]); err != nil {
				return "", from, err
			}
		default:
			return "", from, fmt.Errorf("there is no parameter %.40q; use filter, pattern, since, current and spam", name)
		}
	}
	if from.Current && query.Has("since") {
		return "", from, errors.New("current values are those of now; give current or since, not both")
	}
	return filterText, from, nil
}

// parseSince leaves start zero for a duration, which goes by the relay's clock.
func parseSince(text string) (ago time.Duration, start time.Time, _ error) {
	now := time.Now()
	t, fixed, err := units.ParseTime(text, now, true)
	switch {
	case err != nil:
		return 0, start, fmt.Errorf("%w; in a URL, write + as %%2B", err)
	case t.After(now):
		return 0, start, errors.New("that time has yet to come; give one in the past")
	case fixed:
		start = t
	}
	return now.Sub(t), start, nil
}

func idOf(sub *client.Subscription) string { return cmp.Or(sub.Position(), liveID) }

// forward writes a subscription out until either side ends.
func (p *Proxy) forward(ctx context.Context, sub *client.Subscription, out *stream) {
	for out.flush() == nil {
		beat, cancel := context.WithTimeout(ctx, heartbeat)
		err := p.forwardUntil(beat, sub, out)
		cancel()
		err = cmp.Or(context.Cause(ctx), err)
		if !errors.Is(err, context.DeadlineExceeded) {
			out.send("error", idOf(sub), explain(err))
			return
		}
		// The id moves past events that did not match, so that their removal is later no gap.
		out.heartbeat(idOf(sub))
	}
}

func (p *Proxy) forwardUntil(ctx context.Context, sub *client.Subscription, out *stream) error {
	for out.err == nil {
		m, err := sub.Next(ctx)
		switch gap, isGap := errors.AsType[*client.Gap](err); {
		case isGap:
			out.send("gap", idOf(sub), noticeOf(gap))
		case err != nil:
			return err
		case m.Deleted():
			out.send("deleted", idOf(sub), deliveryOf(&m))
		default:
			out.send("message", idOf(sub), p.requests.deliver(&m))
		}
		if sub.Buffered() == 0 {
			_ = out.flush() // the loop sees it
		}
	}
	return out.err
}
