package adminapi

import (
	"time"

	"github.com/weir-relay/weir/blacklist"
	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/floodwatch/ladder"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/records"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/broker"
	"github.com/weir-relay/weir/relay/internal/cluster"
	"github.com/weir-relay/weir/relay/internal/conn"
	"github.com/weir-relay/weir/relay/internal/current"
	"github.com/weir-relay/weir/relay/internal/devices"
	"github.com/weir-relay/weir/relay/internal/durable"
	"github.com/weir-relay/weir/relay/internal/gossip"
	"github.com/weir-relay/weir/relay/internal/groups"
	"github.com/weir-relay/weir/relay/internal/issuance"
	"github.com/weir-relay/weir/relay/internal/journal"
	"github.com/weir-relay/weir/relay/internal/mesh"
	"github.com/weir-relay/weir/relay/internal/monitor"
	"github.com/weir-relay/weir/relay/internal/reports"
	"github.com/weir-relay/weir/relay/internal/retention"
	"github.com/weir-relay/weir/relay/internal/review"
	"github.com/weir-relay/weir/relay/internal/store"
	"github.com/weir-relay/weir/relay/internal/typeregistry"
)

// Parts are the parts of a relay that answer calls.
type Parts struct {
	Monitor       *monitor.Monitor
	Store         *store.Store // nil without a home
	Records       *records.DB
	Journal       *journal.Journal
	Values        *current.Tables
	Clients       *conn.Clients
	Authority     *authority.Authority
	Ladder        *ladder.Ladder
	Zones         *blacklist.Checker
	Lists         *lists.Manager
	Gossip        *gossip.Gossip
	Types         *typeregistry.Registry
	Review        *review.Queue
	Gate          *admission.Gate
	Subscriptions *broker.Table
	Cluster       *cluster.Process
	Mesh          *mesh.Node
	MeshView      *cluster.MeshView
	Listener      *cluster.Listener
	Logins        Logins
	Ports         Ports
	Reports       *reports.Table
	Intake        *reports.Intake
	Issuance      *issuance.Service
	Retention     *retention.Table
	Durable       *durable.Service
	Groups        *groups.Service
	Devices       *devices.Table
}

// Ports say what is wrong with the certificate for devices and browsers.
type Ports interface {
	Warnings(now time.Time) []string
}

// Logins make the links that sign a browser in to the console.
type Logins interface {
	Link(admin.Caller, admin.ConsoleRequest) ([]admin.Ticket, *wire.Refusal)
}

// New returns a router with a route for every call.
func New(p Parts) *Router {
	rt := &Router{Parts: p, started: time.Now(), routes: map[string]route{}}

	// The caller's connection renews its credential, once the router has let the call pass.
	add(rt, anyone, admin.Renew, list(func(time.Time) []admin.None { return nil }))
	add(rt, anyone, admin.Rotate, func(c admin.Caller, r admin.Rotation) ([]admin.Issued, *wire.Refusal) {
		issued, refusal := p.Authority.Rotate(c, r, rt.inherit)
		if refusal == nil {
			p.Reports.Rotated(c.Credential.ID(), identity.IDOf(r.Key))
		}
		return issued, refusal
	})
	add(rt, admins, admin.Holders, list(p.Authority.Holders))
	add(rt, admins, admin.Extend, p.Authority.Extend)
	add(rt, admins, admin.Grant, p.Authority.Grant)
	add(rt, admins, admin.Invite, p.Authority.Invite)
	add(rt, admins, admin.Invites, list(p.Authority.Invites))
	add(rt, admins, admin.CancelInvite, p.Authority.CancelInvite)
	add(rt, admins, admin.Revoke, p.Authority.Revoke)
	add(rt, admins, admin.Announce, p.Gossip.Announce)
	add(rt, admins, admin.TrustAdd, p.Authority.AddTrust)
	add(rt, admins, admin.TrustList, list(func(time.Time) []admin.Trusted { return p.Authority.Trust().Trusted() }))
	add(rt, admins, admin.TrustRemove, p.Authority.RemoveTrust)

	add(rt, admins, admin.DeviceAdd, p.Devices.Add)
	add(rt, admins, admin.DeviceReset, p.Devices.Reset)
	add(rt, admins, admin.Devices, list(p.Devices.List))

	add(rt, admins, admin.Ban, p.Lists.Ban)
	add(rt, admins, admin.Unban, p.Lists.Unban)
	add(rt, admins, admin.Allow, p.Lists.Allow)
	add(rt, admins, admin.Disallow, p.Lists.Disallow)
	add(rt, admins, admin.Why, rt.why)
	add(rt, admins, admin.Lists, p.Lists.Lists)
	add(rt, admins, admin.ListStage, p.Lists.Stage)
	add(rt, admins, admin.ListImport, p.Lists.Import)
	add(rt, admins, admin.ListExport, p.Lists.Export)
	add(rt, admins, admin.ListRemove, p.Lists.Remove)

	add(rt, anyone, admin.SpamReport, p.Intake.Report)

	add(rt, anyone, admin.Groups, p.Groups.Describe)
	add(rt, anyone, admin.GroupDead, p.Groups.Dead)
	add(rt, anyone, admin.GroupRetry, p.Groups.Retry)
	add(rt, anyone, admin.GroupDiscard, p.Groups.Discard)
	add(rt, anyone, admin.GroupDelete, p.Groups.Delete)

	add(rt, admins, admin.SpamList, p.Review.List)
	add(rt, admins, admin.SpamShow, p.Review.Show)
	add(rt, admins, admin.SpamRelease, p.Review.Release)
	add(rt, admins, admin.SpamConfirm, p.Review.Confirm)

	add(rt, anyone, admin.TypeDraft, p.Types.Draft)
	add(rt, anyone, admin.TypePut, p.Types.Put)
	add(rt, anyone, admin.TypeFind, p.Types.Find)
	add(rt, anyone, admin.TypeShow, p.Types.Show)
	add(rt, anyone, admin.TypeColumns, rt.columns)
	add(rt, anyone, admin.TypeSources, p.Listener.Sources)

	add(rt, admins, admin.Peers, func(admin.Caller, admin.None) ([]admin.Peer, *wire.Refusal) { return p.Listener.Peers() })
	add(rt, admins, admin.Routes, func(admin.Caller, admin.None) ([]admin.Route, *wire.Refusal) { return p.MeshView.Routes() })
	add(rt, admins, admin.Graph, list(func(time.Time) []admin.Vertex { return p.Mesh.Graph() }))

	add(rt, admins, admin.Status, list(rt.status))
	add(rt, admins, admin.Retention, list(rt.retained))
	add(rt, admins, admin.Refusals, rt.refusals)
	add(rt, admins, admin.Traffic, rt.traffic)
	add(rt, admins, admin.Zones, list(rt.zones))
	add(rt, admins, admin.FindParties, rt.findParties)
	add(rt, admins, admin.FindListed, rt.findListed)
	add(rt, admins, admin.FindCases, rt.findCases)
	add(rt, admins, admin.Portrait, rt.portrait)
	add(rt, admins, admin.Console, p.Logins.Link)
	add(rt, admins, admin.TypeUsages, rt.typeUsages)
	rt.addProposals()

	add(rt, admins, admin.Audit, rt.audit)
	add(rt, admins, admin.FindAudit, rt.findAudit)
	add(rt, admins, admin.Backup, p.Authority.Backup)
	if p.Store != nil {
		add(rt, admins, admin.Logs, rt.logs)
		add(rt, admins, admin.ReadLog, rt.readLog)
	}
	return rt
}

// inherit gives a party's next key what is held for or against its old one.
func (rt *Router) inherit(now time.Time, old, next identity.ID) *wire.Refusal {
	if r := rt.Lists.Rotated(now, old, next); r != nil {
		return r
	}
	return rt.Review.Rotated(now, old, next)
}
