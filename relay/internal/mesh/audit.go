package mesh

import (
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/floodwatch"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/gossip"
	"github.com/weir-relay/weir/relay/internal/topology"
)

const (
	// auditSpacing is the least time between the audits of one ingress and family that count.
	auditSpacing = maintainEvery / 2
	// auditAge is how long before its audit an event may have been sent.
	auditAge = maintainEvery + 500*time.Millisecond
	// An event may come this long after its audit, and hopGrace more for each hop. So the
	// relay nearest a dropper is the first to act, and those behind it need not.
	auditGrace = 400 * time.Millisecond
	hopGrace   = 300 * time.Millisecond
	// An alarm takes this many misses, none more than missLife after the one before.
	alarmMisses = 2
	missLife    = time.Minute
	// An ingress can lie, so alarms come no faster than these: in all, and on one's word.
	alarmSpacing   = 2 * time.Second
	ingressSpacing = 4 * time.Second

	// alarmCost is added to a link's cost for each alarm, and is more than any sane detour.
	alarmCost = 100
	maxAlarms = topology.MaxCost/alarmCost - 1
	// alarmLife is how long the cost stays raised, for each alarm.
	alarmLife = 10 * time.Minute

	maxSamples = 64
	maxMissing = 4096
)

// An auditor holds the audited events that should have come, until they are overdue.
type auditor struct {
	missing []missing
	alarmed time.Time
}

// A penalty is the alarms that audits have raised about a neighbour. Linking anew clears none.
type penalty struct {
	alarms int
	until  time.Time
}

type missing struct {
	family    *family
	ingress   identity.ID
	stream    streamKey
	seq       uint64
	sent, due time.Time // the earliest that it can have been sent
}

// An auditRecord is what a family has had from one ingress.
type auditRecord struct {
	seq                    uint64
	heard, missed, alarmed time.Time
	misses                 int
}

func (l *Link) receiveAudit(now time.Time, signed *wire.Notice) (reject *wire.Refusal) {
	n, ingress, tree := l.node, signed.SignerID(), treeKey{signed.Type, signed.Stream}
	isNew := func() bool {
		if f := n.families[tree]; f != nil && f.audits[ingress] != nil {
			return signed.First > f.audits[ingress].seq && now.Sub(f.audits[ingress].heard) >= auditSpacing
		}
		return n.states.reaches(ingress) && n.trusts(now, tree)
	}
	if !gossip.InForce(now, signed, auditLife) || !isFamily(signed.Type) || !l.touches(signed.Type) || !locked(n, isNew) {
		return nil
	}
	by, reject := l.authenticate(signed)
	if by == nil || !by.Has(identity.RoleRelay) {
		return reject
	}
	var a audit
	if err := json.Unmarshal(signed.Body, &a); err != nil || len(a.Samples) > maxSamples {
		return l.malformed("an audit")
	}

	if locked(n, func() bool { return isNew() && l.takeAudit(now, signed, &a) }) && a.Digest != nil && l.carriesWhole(signed.Type) {
		n.takeDigest(now, ingress, signed.Type, floodwatch.PrefixNames(a.Digest, by.Prefix()))
	}
	return nil
}

// takeAudit reports whether the audit is from an ingress on its family's tree. It needs the node's lock.
func (l *Link) takeAudit(now time.Time, signed *wire.Notice, a *audit) bool {
	n, ingress := l.node, signed.SignerID()
	// A dropper may have kept back the family's advertisements too.
	f := n.obtainFamily(now, treeKey{signed.Type, signed.Stream}, l.id, maxAudited)
	if f == nil {
		return false
	}
	route, onTree := f.tree().Route(ingress)
	if !onTree {
		return false
	}
	if f.audits[ingress] == nil {
		f.audits[ingress] = new(auditRecord)
	}
	f.audits[ingress].seq, f.audits[ingress].heard = signed.First, now
	n.floodAudit(f, signed, l)
	n.wake()
	if route.Hops > 1 {
		n.checkSamples(now, f, ingress, route, a)
	}
	return true
}

// checkSamples notes the samples that have not come, though they were asked for in good time.
func (n *Node) checkSamples(now time.Time, f *family, ingress identity.ID, route topology.Route, a *audit) {
	upstream := f.edgeTo(route.NextHop)
	sent := now.Add(-auditAge)
	asked := sent.Add(-time.Duration(route.Hops) * tickEvery)
	if upstream == nil || route.Since.After(asked) {
		return
	}
	checks := 2 * alarmMisses // which bounds the signatures that an audit can cost
	for _, s := range a.Samples {
		var p pla.Packet
		if p.Parse(s.Packet) != nil || p.Kind != pla.KindEvents || p.Ingress != ingress || event.Family(p.Type) != f.name || s.Credential < 0 || s.Credential >= len(a.Credentials) {
			return
		}
		m := missing{f, ingress, streamKey{p.Signer, p.Stream, s.Mark}, p.First + uint64(p.Leaves[0].Index), sent, now.Add(auditGrace + time.Duration(route.Hops)*hopGrace)}
		if !n.arrivals.lacks(sent, m.stream, m.seq) {
			continue
		}
		publisher := n.setup.Notices.Signer(&p.Header, a.Credentials[s.Credential])
		if publisher == nil || topology.TagOf(publisher.Root()) != f.root {
			return
		}
		if !n.expected(now, asked, f, upstream, &p, publisher) {
			continue
		}
		if key, err := pla.NewPublicKey(publisher.Key()); err != nil || p.Verify(key) != nil || len(n.auditor.missing) >= maxMissing {
			return
		}
		n.auditor.missing = append(n.auditor.missing, m)
		checks--
		if checks == 0 {
			return
		}
	}
}

// expected goes by the veiled subscriptions. With the exact ones, false audits could probe them.
func (n *Node) expected(now, asked time.Time, f *family, upstream *edge, p *pla.Packet, publisher *identity.Credential) (wanted bool) {
	e, err := event.Decode(p.Leaves[0].Data)
	grant, carried := upstream.link.Carries(p.Type)
	refused := publisher.Has(identity.RoleRelay) || n.setup.Lists.Refuse(publisher) != nil
	if err != nil || !carried || refused || !grant.Assures(e, publisher.Signer()) || p.Fresh(now, pla.TransitTolerance) != nil {
		return false
	}
	n.downstreamTables(now, f, upstream, func(t *filterTable, _ bool) {
		wanted = wanted || t.wanted(asked, p.Type, e, publisher.PortableSigner())
	})
	return wanted
}

// raiseAlarms raises the cost of a link over which audited events keep failing to come.
// That moves routes and punishes nobody.
func (n *Node) raiseAlarms(now time.Time) {
	a := &n.auditor
	a.missing = slices.DeleteFunc(a.missing, func(m missing) bool {
		if now.Before(m.due) {
			return false
		}
		route, _ := m.family.tree().Route(m.ingress)
		upstream, r := m.family.edgeTo(route.NextHop), m.family.audits[m.ingress]
		if upstream == nil || r == nil || route.Since.After(m.sent) || upstream.link.shed.After(m.sent) || !n.arrivals.lacks(m.sent, m.stream, m.seq) {
			return true
		}
		if now.Sub(r.missed) > missLife || route.Since.After(r.missed) {
			r.misses = 0
		}
		r.missed, r.misses = now, r.misses+1
		if r.misses >= alarmMisses && now.Sub(a.alarmed) >= alarmSpacing && now.Sub(r.alarmed) >= ingressSpacing {
			a.alarmed, r.alarmed, r.misses = now, now, 0
			l := upstream.link
			before := n.penalties[l.id].alarms
			alarms := min(before+1, maxAlarms)
			n.penalties[l.id] = penalty{alarms, now.Add(time.Duration(alarms) * alarmLife)}
			n.own.outdated = n.own.outdated || alarms != before
			n.setup.Log.Warn("audited events did not arrive, so routes avoid the link that they were due on", "name", l.Credential().Name(), "id", l.id, "family", m.family.name, "ingress", m.ingress)
		}
		return true
	})
}

func (f *family) forgetAudits(now time.Time) {
	maps.DeleteFunc(f.audits, func(_ identity.ID, r *auditRecord) bool { return now.Sub(r.heard) > auditLife+pla.TransitTolerance })
}
