package proxy

import (
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
)

var valuesAgain = gapNotice{Reason: string(wire.Unavailable), Message: "the last stream ended amid the current values, so they all come again; " +
	"forget those that it brought, since some may have been withdrawn"}

// A valuesEnd is the members that follow the values in an answer.
type valuesEnd struct {
	complete bool
	held     int
	gaps     []gapNotice
}

// getValues writes the values as they come, so its status cannot tell whether all did.
func (p *Proxy) getValues(running context.Context, w http.ResponseWriter, r *http.Request) {
	ctx, cancel := during(running, r.Context())
	defer cancel()
	sub, err := p.readValues(ctx, r)
	if err != nil {
		refuse(w, explainRead(err))
		return
	}
	defer sub.Close()
	out := openStream(running, w)
	defer out.close()
	w.Header().Set("Content-Type", "application/json")
	out.printf(`{"values":[`)
	end := p.writeValues(ctx, sub, out)
	out.printf(`],"complete":%t,"held":%d,"gaps":%s}`+"\n", end.complete, end.held, out.encode(end.gaps))
}

func (p *Proxy) readValues(ctx context.Context, r *http.Request) (*client.Subscription, error) {
	filterText, from, err := readQuery(r)
	if err != nil {
		return nil, err
	}
	if query := r.URL.Query(); query.Has("since") || query.Has("current") {
		return nil, errors.New("this route has the parameters filter and spam; for the others, use GET /events/TYPE")
	}
	c, err := p.relay.connected(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := async.Timeout(ctx, p.relay.timeout)
	defer cancel()
	return c.ReadValues(ctx, r.PathValue("type"), filterText, from.Spam)
}

func (p *Proxy) writeValues(ctx context.Context, sub *client.Subscription, out *stream) valuesEnd {
	end := valuesEnd{complete: true}
	for separator := ""; out.err == nil; {
		m, err := p.nextValue(ctx, sub)
		switch gap, isGap := errors.AsType[*client.Gap](err); {
		case err == nil:
			out.printf("%s%s", separator, out.encode(deliveryOf(&m)))
			separator = ",\n"
		case errors.Is(err, io.EOF):
			return end
		case !isGap:
			end.addGap(&client.Gap{Cause: causeOf(ctx, err)})
			return end
		case errors.Is(gap, client.ErrHeld):
			end.held += gap.Events
		default:
			end.addGap(gap)
		}
	}
	return end
}

// nextValue gives up on a relay that sends nothing.
func (p *Proxy) nextValue(ctx context.Context, sub *client.Subscription) (client.Message, error) {
	if sub.Buffered() > 0 {
		return sub.Next(ctx)
	}
	ctx, cancel := async.Timeout(ctx, p.relay.timeout)
	defer cancel()
	return sub.Next(ctx)
}

func (e *valuesEnd) addGap(gap *client.Gap) {
	e.complete = false
	if len(e.gaps) < maxListed {
		e.gaps = append(e.gaps, noticeOf(gap))
	}
}
