// Package adminapi routes the calls of package admin to the parts of a relay. It checks who may
// call, decodes the request and encodes the answer, so that no part needs to know of the network.
package adminapi

import (
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
)

// A Router is safe for concurrent use.
type Router struct {
	Parts
	started time.Time
	routes  map[string]route
	index   accountIndex
}

// access says who may make a call.
type access int

const (
	admins access = iota
	anyone
)

type route struct {
	access access
	answer func(admin.Caller, jsontext.Value) ([]jsontext.Value, *wire.Refusal)
}

// Call answers a call whose signature has been verified.
func (rt *Router) Call(c admin.Caller, call admin.Call) ([]jsontext.Value, *wire.Refusal) {
	// A revocation may not yet have reached the caller's connection.
	if r := rt.Authority.Trust().Refuse(c.Now, c.Credential); r != nil {
		return nil, r
	}
	route, known := rt.routes[call.Method]
	switch {
	case route.access == admins && !c.Credential.Has(identity.RoleAdmin):
		return nil, wire.Refuse(wire.NotGranted, "%q is not an admin of this relay; use the operator's home, or one issued with --role admin", c.Credential.Name())
	case route.access == admins && rt.Authority.Trust().Outdated(c.Credential):
		return nil, wire.Defer(wire.Unavailable, 0, "the terms of %q have changed; connect again, or open the console anew with `weir console`", c.Credential.Name())
	case !known:
		return nil, wire.Refuse(wire.Invalid, "this relay has no call %.40q; upgrade it", call.Method)
	}
	return route.answer(c, call.Request)
}

// add routes a call to a function of the call's own types.
func add[Request, Item any](rt *Router, who access, method admin.Method[Request, Item], answer func(admin.Caller, Request) ([]Item, *wire.Refusal)) {
	rt.routes[string(method)] = route{who, func(c admin.Caller, text jsontext.Value) ([]jsontext.Value, *wire.Refusal) {
		var request Request
		if err := json.Unmarshal(text, &request); err != nil {
			return nil, wire.Refuse(wire.Malformed, "the request cannot be read: %v", err)
		}
		items, refusal := answer(c, request)
		if refusal != nil {
			return nil, refusal
		}
		texts := make([]jsontext.Value, len(items))
		for i, item := range items {
			var err error
			if texts[i], err = json.Marshal(item, jsontext.AllowInvalidUTF8(true)); err != nil {
				return nil, rt.Records.Refusal(err)
			}
		}
		return texts, nil
	}}
}

// list adapts a function that needs only the time, and cannot fail.
func list[Item any](items func(now time.Time) []Item) func(admin.Caller, admin.None) ([]Item, *wire.Refusal) {
	return func(c admin.Caller, _ admin.None) ([]Item, *wire.Refusal) { return items(c.Now), nil }
}
