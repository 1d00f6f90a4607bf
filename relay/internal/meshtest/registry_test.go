package meshtest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/client/adminclient"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/typerecord"
	"github.com/weir-relay/weir/internal/wire"
)

const (
	magnitudes = `{"type":"object","properties":{"mag":{"type":"number","minimum":0,"maximum":10}},"required":["mag"]}`
	depths     = `{"type":"object","properties":{"depth":{"type":"number"}},"required":["depth"]}`
)

// definitionOf returns the terms of a type that lasts an hour.
func definitionOf(name, schema string, discover ...string) typerecord.Definition {
	if discover == nil {
		discover = []string{typerecord.Granted}
	}
	return typerecord.Definition{Name: name, Schema: []byte(schema), Description: "Felt reports", Discover: discover, End: time.Now().Add(time.Hour)}
}

func as[T any](n *node, id *identity.Identity, do func(context.Context, *adminclient.Conn) (T, error)) (T, error) {
	n.w.t.Helper()
	ctx := n.Reach("")
	conn, err := adminclient.Dial(ctx, "relay.test:7460", nil, id)
	tb.Check(n.w.t, err)
	defer conn.Close()
	return do(ctx, conn)
}

func (n *node) tryCreate(owner *identity.Identity, d typerecord.Definition) error {
	_, err := as(n, owner, func(ctx context.Context, c *adminclient.Conn) (*typerecord.Type, error) {
		return adminclient.CreateType(ctx, c, d, false)
	})
	return err
}

func (n *node) create(owner *identity.Identity, d typerecord.Definition) {
	n.w.t.Helper()
	tb.Check(n.w.t, n.tryCreate(owner, d))
}

func (n *node) change(owner *identity.Identity, name string, change func(*typerecord.Definition)) error {
	_, err := as(n, owner, func(ctx context.Context, c *adminclient.Conn) (*typerecord.Type, error) {
		return adminclient.ChangeType(ctx, c, name, change)
	})
	return err
}

func (n *node) show(viewer *identity.Identity, name string) ([]*typerecord.Type, error) {
	return as(n, viewer, func(ctx context.Context, c *adminclient.Conn) ([]*typerecord.Type, error) {
		return adminclient.ShowType(ctx, c, name)
	})
}

func (n *node) wantFound(viewer *identity.Identity, words string, want ...string) {
	n.w.t.Helper()
	found, err := tb.CallAs(n.Bed, viewer, admin.TypeFind, admin.TypeQuery{Words: words})
	tb.Check(n.w.t, err)
	var names []string
	for _, t := range found {
		names = append(names, t.Name)
	}
	if !slices.Equal(names, want) {
		n.w.t.Fatalf("at %s, %s finds %v, want %v", n.name, viewer.Credential.Name(), names, want)
	}
}

// wantOwner returns the type as the first of the relays shows it.
func wantOwner(owner *identity.Identity, name string, relays ...*node) (first *typerecord.Type) {
	for _, n := range slices.Backward(relays) {
		n.w.t.Helper()
		lineage, err := n.show(n.w.operator, name)
		tb.Check(n.w.t, err)
		if first = lineage[0]; first.OwnerID() != owner.Credential.ID() {
			n.w.t.Fatalf("at %s, %s is owned by %s, want %s", n.name, name, first.OwnerName(), owner.Credential.Name())
		}
	}
	return first
}

// offer publishes one event as a new publisher.
func (n *node) offer(eventType, text string) error {
	c := n.Dial(n.w.Issue("publisher", tb.Publish(eventType)))
	defer c.Close()
	return c.Publish(tb.Context(n.w.t), eventType, tb.Event("%s", text))
}

func (n *node) askQuakes(reader *identity.Identity, filterText string) error {
	c := n.Dial(reader)
	defer c.Close()
	_, err := c.Subscribe(tb.Context(n.w.t), "quake", filterText)
	return err
}

func (w *world) wantRefused(err error, reason wire.Reason, text string) {
	w.t.Helper()
	_, ofCall := errors.AsType[*wire.Refusal](err)
	_, ofClient := errors.AsType[*client.Refusal](err)
	if !ofCall && !ofClient || !strings.Contains(err.Error(), string(reason)+": ") || !strings.Contains(err.Error(), text) {
		w.t.Fatalf("got %v, want a refusal as %s (%s)", err, reason, text)
	}
}

// recordOf is what an owner and a relay can sign between them, at any time they like.
func (w *world) recordOf(at time.Time, owner, relay *identity.Identity, d typerecord.Definition) typerecord.Record {
	w.t.Helper()
	d.Version, d.Since = 1, at
	request, err := d.Sign(at, owner, relay.Credential.ID())
	tb.Check(w.t, err)
	record, err := typerecord.Countersign(at, relay, request)
	tb.Check(w.t, err)
	return record
}

// hub starts a relay that has the issuer, and a store, and makes the world its org.
func (w *world) hub() *node {
	hub := w.add("relay", "", nil, func(open opener) *tb.Bed { return tb.StartAtHome(w.t, tb.Memory(), "", open) })
	w.Organisation = hub.Organisation
	_, w.operator = tb.OpenHome(w.t, hub.Home)
	return hub
}
