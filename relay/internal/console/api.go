package console

import (
	"cmp"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
)

const maxRequest = 16 << 10

// offered are the calls that the page makes. So a session cannot make a link, an invite or a backup.
var offered = []string{
	string(admin.Status), string(admin.Traffic), string(admin.Refusals), string(admin.FindAudit),
	string(admin.Peers), string(admin.Graph), string(admin.FindParties), string(admin.Why), string(admin.Portrait),
	string(admin.Lists), string(admin.FindListed), string(admin.Zones),
	string(admin.Ban), string(admin.Unban), string(admin.Allow), string(admin.Disallow),
	string(admin.FindCases), string(admin.SpamShow), string(admin.SpamRelease), string(admin.SpamConfirm),
	string(admin.TypeUsages), string(admin.Invites), string(admin.Propose), string(admin.ShowProposal), string(admin.Withdraw),
}

// A welcome answers a ticket.
type welcome struct {
	Token string    `json:"token"`
	Admin string    `json:"admin"`
	Relay string    `json:"relay"`
	Ends  time.Time `json:"ends"`
}

type failure struct {
	Reason  wire.Reason `json:"reason"`
	Message string      `json:"message"`
}

// secretOf reads a header, and no cookie: a browser would send that to every port of the host.
func secretOf(r *http.Request) string {
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
}

func (c *console) signIn(w http.ResponseWriter, r *http.Request) {
	now := time.Now()
	p, ok := c.tickets.take(now, secretOf(r))
	if !ok {
		fail(w, http.StatusUnauthorized, wire.Refuse(wire.Expired, "this link has been used, or has expired"))
		return
	}
	if refusal := c.check(now, p); refusal != nil {
		fail(w, http.StatusUnauthorized, refusal)
		return
	}
	p.ends = now.Add(min(sessionLife, p.admin.Expires().Sub(now)))
	c.calls.Records.Audit(callerOf(now, r, p).Entry("console", "signed in"))
	reply(w, http.StatusOK, welcome{c.sessions.add(now, p), p.admin.Name(), c.calls.Authority.Trust().Self.Name(), p.ends.UTC()})
}

func (c *console) signOut(w http.ResponseWriter, r *http.Request) {
	c.sessions.take(time.Now(), secretOf(r))
	reply(w, http.StatusOK, admin.None{})
}

// check does for a pass what the relay does for a connection that stays open.
func (c *console) check(now time.Time, p pass) *wire.Refusal {
	cred := c.calls.Authority.Verify(p.admin.String())
	if cred == nil {
		return wire.Refuse(wire.Untrusted, "the credential of %q is no longer trusted", p.admin.Name())
	}
	if err := cred.ValidAt(now); err != nil {
		return wire.Refuse(wire.Expired, "%v", err)
	}
	if c.calls.Authority.Trust().Refuse(now, cred) != nil {
		return wire.Refuse(wire.Revoked, "the key of %q has been revoked or replaced", p.admin.Name())
	}
	return nil
}

func callerOf(now time.Time, r *http.Request, p pass) admin.Caller {
	from, _ := netip.ParseAddrPort(r.RemoteAddr) // a Unix socket has none
	return admin.Caller{Credential: p.admin, Addr: from.Addr().Unmap(), Now: now}
}

func (c *console) call(w http.ResponseWriter, r *http.Request) {
	now, call := time.Now(), admin.Call{Method: r.PathValue("method")}
	p, ok := c.sessions.use(now, secretOf(r))
	if !ok {
		fail(w, http.StatusUnauthorized, wire.Refuse(wire.Expired, "the session has ended, or the relay has restarted"))
		return
	}
	if refusal := cmp.Or(p.refused, c.check(now, p)); refusal != nil {
		c.sessions.refuse(now, secretOf(r), refusal)
		fail(w, http.StatusUnauthorized, refusal)
		return
	}
	if !slices.Contains(offered, call.Method) {
		fail(w, http.StatusNotFound, wire.Refuse(wire.Invalid, "the console has no call %.40q; use the weir command", call.Method))
		return
	}
	if err := json.UnmarshalRead(r.Body, &call.Request); err != nil {
		fail(w, http.StatusBadRequest, wire.Refuse(wire.Malformed, "the request cannot be read: %v", err))
		return
	}
	switch items, refusal := c.calls.Call(callerOf(now, r, p), call); {
	case refusal == nil:
		reply(w, http.StatusOK, items)
	case refusal.Temporary:
		fail(w, http.StatusServiceUnavailable, refusal)
	default:
		fail(w, http.StatusBadRequest, refusal)
	}
}

func fail(w http.ResponseWriter, status int, r *wire.Refusal) {
	reply(w, status, failure{r.Reason, r.Message})
}

func reply[Body any](w http.ResponseWriter, status int, body Body) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.MarshalWrite(w, body, jsontext.AllowInvalidUTF8(true)) // the browser has gone
}
