package adminapi

import (
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
)

// maxSample is the bytes of each half of the event samples, which must fit a frame.
const maxSample = 200 << 10

func (rt *Router) status(now time.Time) []admin.RelayStatus {
	s := rt.Authority.Status(now)
	s.Started, s.Connections, s.Subscriptions = rt.started, rt.Clients.Len(), rt.Subscriptions.Len()
	s.Admitted, s.Refusals = rt.Monitor.Totals()
	s.Processes, s.Stored = rt.Cluster.Processes(), rt.Durable.Status()
	s.CurrentKeys = rt.Values.Keys()
	s.Listings, s.Allowed, s.Serial = rt.Lists.Listings(), rt.Lists.Table().Len(lists.Allowed), rt.Lists.Serial()
	s.Groups = rt.Groups.Status()
	s.Ladder = rt.Lists.StepCounts(time.Now())
	s.Spam = admin.TotalOf(rt.Review.Cases())
	if rt.Store != nil && rt.Store.Forged() > 0 {
		s.Warnings = append(s.Warnings, "records on the NATS cluster were not written by this relay, and were passed over; find who else can write there, and repeat any recent revocation")
	}
	if rt.Store != nil && rt.Store.Bus != nil {
		s.Warnings = append(s.Warnings, rt.Store.Bus.Warnings()...)
	}
	if s.Disk = rt.Journal.DiskUse(); s.Disk != nil {
		if err := rt.Store.Failure(); err != nil {
			s.Warnings = append(s.Warnings, err.Error())
		}
		if s.Disk.SetAside > 0 {
			s.Warnings = append(s.Warnings, "the store has set aside bytes that it could not keep, and the relay's log said why; once you do not need them, empty store/set-aside in the home")
		}
	}
	s.Warnings = slices.Concat(s.Warnings, rt.Issuance.Warnings(), rt.Retention.Warnings(), rt.Ports.Warnings(now))
	for _, g := range s.Groups {
		if g.NoRoom > 0 {
			s.Warnings = append(s.Warnings, fmt.Sprintf("the group %[1]s/%[2]s has no room to set failed jobs aside, so it keeps trying %[3]d of them; "+
				"see those set aside with `weir sub %[4]s --group %[1]s/%[2]s --dead`, and make room with --retry or --discard, in this group or others at its relay", g.Owner, g.Name, g.NoRoom, g.Type))
		}
	}
	for _, z := range rt.Zones.Health() {
		if !z.Healthy {
			s.Warnings = append(s.Warnings, fmt.Sprintf("the blacklist %s does not count: %s", z.Name, z.Cause))
		}
	}
	return []admin.RelayStatus{s}
}

// retained gives the size that each log has, since an outside cluster may allow less than its rule wants.
func (rt *Router) retained(now time.Time) []admin.Retained {
	rules := rt.Retention.List()
	logs, _ := rt.Journal.Limits(now) // the rules are worth seeing also while the store is out of reach
	for i, r := range rules {
		name := r.Type
		if r.Values {
			name = policies.ValuesLog(name)
		}
		if l, exists := logs[name]; exists && l.Size > 0 {
			rules[i].SizeHere = min(r.SizeHere, l.Size)
		}
	}
	return rules
}

func (rt *Router) why(caller admin.Caller, t admin.Target) ([]admin.Explanation, *wire.Refusal) {
	found, r := rt.Lists.Why(caller, t)
	for i := range found {
		if id, err := identity.ParseID(found[i].Target); err == nil {
			found[i].Spam, found[i].Released = rt.Review.About(id)
		}
	}
	return found, r
}

func (rt *Router) traffic(caller admin.Caller, q admin.TrafficQuery) ([]admin.History, *wire.Refusal) {
	return []admin.History{rt.Monitor.History(caller.Now, q.Span.Duration())}, nil
}

func (rt *Router) refusals(_ admin.Caller, q admin.RefusalQuery) ([]admin.Refused, *wire.Refusal) {
	all := slices.DeleteFunc(rt.Monitor.Recent(), func(r admin.Refused) bool { return q.Reason != "" && r.Reason != q.Reason })
	return all[max(0, len(all)-max(q.Last, 1)):], nil
}

func (rt *Router) zones(time.Time) (zones []admin.Zone) {
	for _, z := range rt.Zones.Health() {
		zones = append(zones, admin.Zone{Name: z.Name, Healthy: z.Healthy, Cause: z.Cause, Note: z.Note})
	}
	return zones
}

func (rt *Router) portrait(caller admin.Caller, q admin.PortraitQuery) ([]admin.EventSamples, *wire.Refusal) {
	id, err := identity.ParseID(q.Target)
	if err != nil {
		return nil, wire.Refuse(wire.Invalid, "%v", err)
	}
	if q.Type == "" {
		v, ok := rt.Ladder.Verdict(caller.Now, id)
		if !ok {
			return nil, nil
		}
		q.Type = v.Type
	} else if err := event.CheckType(q.Type); err != nil {
		return nil, wire.Refuse(wire.Invalid, "%v", err)
	}
	own, usual := rt.Gate.Compare(q.Type, id)
	if len(own) == 0 {
		return nil, nil
	}
	return []admin.EventSamples{{Own: sample(own), Usual: sample(usual)}}, nil
}

func sample(events []event.Event) (texts []jsontext.Value) {
	room := maxSample
	for _, e := range events {
		text := e.String()
		room -= len(text)
		if room < 0 {
			break
		}
		texts = append(texts, jsontext.Value(text))
	}
	return texts
}
