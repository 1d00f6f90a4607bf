package authority

import (
	"net/netip"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
)

// A Caller has signed a call.
type Caller struct {
	Credential *identity.Credential
	Addr       netip.Addr
	Now        time.Time
	Renew      func() *wire.Refusal // renews the credential of its connection
}

// Entry returns a line of the audit log in the caller's name.
func (c *Caller) Entry(action, detail string) admin.Entry {
	return admin.Entry{Time: c.Now.UTC(), By: c.Credential.ID(), Name: c.Credential.Name(), Address: c.Addr.String(), Action: action, Detail: detail}
}

// A Handler answers one method.
type Handler struct {
	method string
	public bool // else only admins may call it
	answer func(*Authority, Caller, jsontext.Value) ([]jsontext.Value, *wire.Refusal)
}

var handlers = []Handler{
	handle(admin.Renew, func(_ *Authority, c Caller, _ admin.None) ([]admin.None, *wire.Refusal) { return nil, c.Renew() }).Public(),
	handle(admin.Rotate, change((*Authority).rotate)).Public(),

	handle(admin.Status, (*Authority).status),
	handle(admin.Holders, (*Authority).holders),
	handle(admin.Audit, (*Authority).readAudit),
	handle(admin.Invite, change((*Authority).invite)),
	handle(admin.Invites, (*Authority).listInvites),
	handle(admin.CancelInvite, change((*Authority).cancelInvite)),
	handle(admin.Revoke, change((*Authority).revoke)),
	handle(admin.Extend, change((*Authority).extendHolder)),
	handle(admin.TrustAdd, change((*Authority).addTrust)),
	handle(admin.TrustList, (*Authority).listTrust),
	handle(admin.TrustRemove, change((*Authority).removeTrust)),
	handle(admin.Backup, (*Authority).backup),
}

type answerer[Request, Item any] = func(*Authority, Caller, Request) ([]Item, *wire.Refusal)

// change runs a call in its turn among the changes. The caller is judged again then,
// since the change before may have revoked it.
func change[Request, Item any](answer answerer[Request, Item]) answerer[Request, Item] {
	return func(a *Authority, c Caller, request Request) (items []Item, r *wire.Refusal) {
		unlock, r := a.lock()
		if r == nil {
			_, r = a.Trust().standing(c.Now, c.Credential)
		}
		if r == nil {
			items, r = answer(a, c, request)
		}
		unlock()
		if r == nil {
			a.setup.Changed()
		}
		return items, r
	}
}

// onRecord reports whether our own records make the caller an admin. What any other
// admin sets up may be the work of someone with the issuer's key.
func (a *Authority) onRecord(c Caller) bool {
	steps := a.proven(a.Trust(), c.Credential.Steps()[:1])
	return steps != nil && !slices.ContainsFunc(steps, func(s identity.Step) bool { return !slices.Contains(s.Roles, identity.RoleAdmin) })
}

func handle[Request, Item any](method admin.Method[Request, Item], answer answerer[Request, Item]) Handler {
	return Handler{method: string(method), answer: func(a *Authority, c Caller, text jsontext.Value) ([]jsontext.Value, *wire.Refusal) {
		var request Request
		if err := json.Unmarshal(text, &request); err != nil {
			return nil, wire.Refuse(wire.Malformed, "the request cannot be read: %v", err)
		}
		items, refusal := answer(a, c, request)
		if refusal != nil {
			return nil, refusal
		}
		texts := make([]jsontext.Value, len(items))
		for i, item := range items {
			var err error
			if texts[i], err = json.Marshal(item, jsontext.AllowInvalidUTF8(true)); err != nil {
				return nil, a.db.Refusal(err)
			}
		}
		return texts, nil
	}}
}

// Call answers the body of a verified call packet.
func (a *Authority) Call(c Caller, body []byte) ([]jsontext.Value, *wire.Refusal) {
	var call admin.Call
	if err := json.Unmarshal(body, &call); err != nil {
		return nil, wire.Refuse(wire.Malformed, "the call cannot be read: %v", err)
	}
	// A revocation may not yet have reached the caller's connection.
	if _, r := a.Trust().standing(c.Now, c.Credential); r != nil {
		return nil, r
	}
	public := slices.ContainsFunc(a.handlers, func(h Handler) bool { return h.public && h.method == call.Method })
	if !public && !c.Credential.Has(identity.RoleAdmin) {
		return nil, wire.Refuse(wire.NotGranted, "%q is not an admin of this relay; use the operator's home, or one issued with --role admin", c.Credential.Name())
	}
	for _, h := range a.handlers {
		if h.method == call.Method {
			return h.answer(a, c, call.Request)
		}
	}
	return nil, wire.Refuse(wire.Invalid, "this relay has no call %.40q; upgrade it", call.Method)
}

func (a *Authority) status(c Caller, _ admin.None) ([]admin.Standing, *wire.Refusal) {
	a.noteIssued(a.Trust().home)
	t := a.Trust()
	s := admin.Standing{
		Relay: t.Self.ID(), Root: t.Self.Root(), Expires: t.Self.Expires(), Warnings: t.warnings(c.Now),
		Holders: a.register.size(), Revocations: t.revocationCount(), OpenEnrolment: a.setup.Policy.Load().Enrolment.Open,
	}
	s.IssuerExpires = t.IssuerExpires()
	a.setup.Describe(&s)
	a.writing.Lock()
	defer a.writing.Unlock()
	s.TrustedRoots = len(t.charter.Trusted)
	for _, i := range a.invites {
		if i.state(c.Now, t) == "open" {
			s.Invites++
		}
	}
	return []admin.Standing{s}, nil
}

func (a *Authority) readAudit(_ Caller, q admin.AuditQuery) ([]admin.Entry, *wire.Refusal) {
	entries, err := a.db.AuditLog(q.Last)
	return entries, a.db.Refusal(err)
}
