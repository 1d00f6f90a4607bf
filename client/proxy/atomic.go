package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/event"
)

// postOptions are the parameters of a POST.
type postOptions struct{ atomic, deletes bool }

func (o *postOptions) read(r *http.Request) error {
	errOther := errors.New("a POST takes no parameters but atomic and delete, each once; put the type in the path and the attributes in the body, or use GET to subscribe")
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return errOther
	}
	for name, values := range query {
		option := map[string]*bool{"atomic": &o.atomic, "delete": &o.deletes}[name]
		if option == nil || len(values) > 1 {
			return errOther
		}
		*option, err = readSwitch(name, values[0])
		if err != nil {
			return err
		}
	}
	return nil
}

// readSwitch takes a parameter without a value for true.
func readSwitch(name, value string) (bool, error) {
	on, err := strconv.ParseBool(cmp.Or(value, "true"))
	if err != nil {
		return false, fmt.Errorf("%s: %.40q is neither true nor false; give one of those", name, value)
	}
	return on, nil
}

// runAtomic sends nothing unless it can read all of the body.
func (p *publication) runAtomic(ctx context.Context, next source) {
	var (
		batch  []event.Event
		places []pendingEvent
	)
	for {
		n, err := next()
		if errors.Is(err, io.EOF) {
			break
		}
		place := pendingEvent{eventType: n.eventType, number: len(batch) + 1, line: n.line}
		batch, places = append(batch, n.event), append(places, place)
		if err == nil && n.eventType != places[0].eventType {
			err = errors.New("an atomic batch has one type; put that in the path, or send a batch for each")
		}
		if err := cmp.Or(err, client.CheckBatch(batch)); err != nil {
			p.end = place.failed(err)
			return
		}
	}
	if len(batch) == 0 {
		return
	}
	receipt, err := p.send(ctx, places[0].eventType, batch...)
	if err != nil {
		p.end = explain(err)
		return
	}
	for i := range places {
		places[i].receipt = receipt
	}
	for p.pending = places; len(p.pending) > 0; {
		p.settle(ctx)
	}
}

// blamed returns the number of the event for which an atomic batch has failed, or else 1.
func blamed(err error) int {
	if refused, ok := errors.AsType[*client.BatchError](err); ok {
		return refused.Index + 1
	}
	return 1
}
