package groups

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
)

const (
	// describeTimeout is how long a list waits for the homes of its groups.
	describeTimeout = countWait + time.Second
	// maxListed bounds a list, which has to fit a frame.
	maxListed     = 500
	maxDescribing = 128
)

// Describe answers [admin.Groups].
func (s *Service) Describe(c admin.Caller, q admin.GroupQuery) ([]admin.Group, *wire.Refusal) {
	if q.Name != "" {
		a, r := s.call(c, string(admin.Groups), q)
		if r != nil || a.Group == nil {
			return nil, r
		}
		return []admin.Group{*a.Group}, nil
	}
	own := &request{Method: methodList, Group: reference{Owner: ownerKey(c.Credential)}}
	a := s.askRegister(s.ctx, own)
	if a.Refusal != nil {
		return nil, a.Refusal
	}
	return s.describeAll(c.Credential, a.Entries), nil
}

// Dead answers [admin.GroupDead].
func (s *Service) Dead(c admin.Caller, q admin.GroupQuery) ([]admin.DeadJob, *wire.Refusal) {
	a, r := s.call(c, string(admin.GroupDead), q)
	return a.Dead, r
}

// Retry answers [admin.GroupRetry].
func (s *Service) Retry(c admin.Caller, q admin.GroupQuery) ([]admin.GroupCount, *wire.Refusal) {
	a, r := s.call(c, string(admin.GroupRetry), q)
	return []admin.GroupCount{{Events: a.Count}}, r
}

// Discard answers [admin.GroupDiscard].
func (s *Service) Discard(c admin.Caller, q admin.GroupQuery) ([]admin.GroupCount, *wire.Refusal) {
	a, r := s.call(c, string(admin.GroupDiscard), q)
	return []admin.GroupCount{{Events: a.Count}}, r
}

// Delete answers [admin.GroupDelete].
func (s *Service) Delete(c admin.Caller, q admin.GroupQuery) ([]admin.None, *wire.Refusal) {
	_, r := s.call(c, string(admin.GroupDelete), q)
	return nil, r
}

// call brings a call to the group's home. Its reply is never nil.
func (s *Service) call(c admin.Caller, method string, query admin.GroupQuery) (a *reply, r *wire.Refusal) {
	q := request{Method: method, Caller: c.Credential.String(), Query: query}
	if q.Group, r = refer(c.Credential, query.Name); r != nil {
		return new(reply), r
	}
	for _, q.Doubt = range []bool{false, true} {
		e, r := s.locate(s.ctx, q)
		if r != nil {
			return new(reply), r
		}
		atHome := q
		atHome.Group.Key = e.Key
		a = cmp.Or(s.ask(s.ctx, route{e.Home, e.Type}, &atHome), &reply{Refusal: errHomeAway(e)})
		if a.Refusal == nil || !a.Refusal.Temporary {
			break
		}
	}
	return a, a.Refusal
}

// Status describes the groups that this relay knows of, which at the issuer's relay are all.
func (s *Service) Status() []admin.Group { return s.describeAll(s.self(), s.entries()) }

// AtHome describes the groups that this relay keeps.
func (s *Service) AtHome() []admin.Group {
	self := s.setup.Mesh.ID()
	return s.describeAll(s.self(), slices.DeleteFunc(s.entries(), func(e entry) bool { return e.Home != self }))
}

func (s *Service) entries() (all []entry) {
	for e := range maps.Values(s.tables.entries.all()) {
		all = append(all, *e)
	}
	return all
}

// describeAll sorts by name. Of too many groups it keeps those with the largest backlogs.
func (s *Service) describeAll(caller *identity.Credential, entries []entry) (all []admin.Group) {
	ctx, cancel := context.WithTimeout(s.ctx, describeTimeout)
	defer cancel()
	var asking errgroup.Group
	asking.SetLimit(maxDescribing)
	groups := make([]*admin.Group, len(entries))
	for i, e := range entries {
		asking.Go(func() error {
			groups[i] = s.describeOne(ctx, caller, &e)
			return nil
		})
	}
	_ = asking.Wait() // none fails
	for _, g := range groups {
		if g != nil {
			all = append(all, *g)
		}
	}
	slices.SortFunc(all, func(a, b admin.Group) int { return cmp.Compare(b.Waiting+b.SetAside, a.Waiting+a.SetAside) })
	all = all[:min(len(all), maxListed)]
	slices.SortFunc(all, func(a, b admin.Group) int { return cmp.Or(cmp.Compare(a.Owner, b.Owner), cmp.Compare(a.Name, b.Name)) })
	return all
}

// describeOne returns nil for a group that is no more.
func (s *Service) describeOne(ctx context.Context, caller *identity.Credential, e *entry) *admin.Group {
	if !s.standing(e) {
		return nil
	}
	to := route{e.Home, e.Type}
	if caller.Has(identity.RoleRelay) {
		to = s.controlRoute(e.Home) // it is not told the filter
	}
	a := s.ask(ctx, to, &request{Method: string(admin.Groups), Caller: caller.String(), Group: reference{Key: e.Key}})
	if a == nil {
		return &admin.Group{Owner: e.Owner, Name: e.Name, Type: e.Type, Home: e.HomeName, OutOfReach: true}
	}
	return a.Group
}
