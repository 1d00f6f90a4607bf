package adminapi

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/records"
	"github.com/weir-relay/weir/internal/wire"
)

const (
	proposalLife = 5 * time.Minute
	// maxProposals bounds those of one admin. One more ends the oldest.
	maxProposals = 8
)

// proposals are the commands that the console has asked for. They are in the store, in one record for
// each admin, since the approval may reach another process of a cluster than the page does.
type proposals struct {
	db      *records.DB
	table   records.Table[[]admin.Proposed]
	writing sync.Mutex
}

func (rt *Router) addProposals() {
	p := &proposals{db: rt.Records, table: records.NewTable[[]admin.Proposed](rt.Records, "proposals.")}
	add(rt, admins, admin.Propose, p.propose)
	add(rt, admins, admin.ShowProposal, p.show)
	add(rt, admins, admin.Settle, p.settle)
	add(rt, admins, admin.Withdraw, func(c admin.Caller, q admin.ProposalCode) ([]admin.Proposed, *wire.Refusal) {
		return p.settle(c, admin.Settlement{Code: q.Code, State: admin.ProposalWithdrawn})
	})
}

func (p *proposals) propose(c admin.Caller, proposal admin.Proposal) ([]admin.Proposed, *wire.Refusal) {
	if err := proposal.Check(); err != nil {
		return nil, wire.Refuse(wire.Invalid, "%v", err)
	}
	// A code is short enough to type. It is no secret: only its admin's key can use it.
	code, now := rand.Text(), c.Now.UTC()
	made := admin.Proposed{
		Proposal: proposal, Code: code[:4] + "-" + code[4:8], State: admin.ProposalWaiting,
		Asked: now, From: c.Addr.String(), Expires: now.Add(proposalLife),
	}
	return []admin.Proposed{made}, p.change(c, func(all []admin.Proposed) ([]admin.Proposed, *wire.Refusal) {
		return append(all[max(0, len(all)+1-maxProposals):], made), nil
	})
}

func (p *proposals) show(c admin.Caller, q admin.ProposalCode) ([]admin.Proposed, *wire.Refusal) {
	all, r := p.read(c)
	if r != nil {
		return nil, r
	}
	found, r := findProposal(c, all, q.Code)
	if r != nil {
		return nil, r
	}
	return []admin.Proposed{*found}, nil
}

// stateBefore has the one state from which a proposal can reach each other.
var stateBefore = map[string]string{
	admin.ProposalApproved: admin.ProposalWaiting, admin.ProposalDeclined: admin.ProposalWaiting, admin.ProposalWithdrawn: admin.ProposalWaiting,
	admin.ProposalDone: admin.ProposalApproved, admin.ProposalFailed: admin.ProposalApproved,
}

func (p *proposals) settle(c admin.Caller, s admin.Settlement) (settled []admin.Proposed, _ *wire.Refusal) {
	r := p.change(c, func(all []admin.Proposed) ([]admin.Proposed, *wire.Refusal) {
		found, r := findProposal(c, all, s.Code)
		if r != nil {
			return nil, r
		}
		if found.State != stateBefore[s.State] {
			return nil, wire.Refuse(wire.Invalid, "the request %s is %s, and cannot become %.20s; ask again in the console", found.Code, found.State, s.State)
		}
		found.State, found.Fault = s.State, fmt.Sprintf("%.1000s", s.Fault)
		settled = []admin.Proposed{*found}
		return all, nil
	})
	return settled, r
}

func findProposal(c admin.Caller, all []admin.Proposed, code string) (*admin.Proposed, *wire.Refusal) {
	i := slices.IndexFunc(all, func(p admin.Proposed) bool {
		return strings.EqualFold(strings.ReplaceAll(p.Code, "-", ""), strings.ReplaceAll(code, "-", ""))
	})
	if i < 0 {
		return nil, wire.Refuse(wire.Invalid, "%q has no request %.20q at this relay; check the code, and use the home that signed the console in", c.Credential.Name(), code)
	}
	return &all[i], nil
}

// read returns the caller's proposals, the oldest first.
func (p *proposals) read(c admin.Caller) ([]admin.Proposed, *wire.Refusal) {
	stored, err := p.table.Get(c.Credential.ID().String())
	if stored == nil {
		return nil, p.db.Refusal(err)
	}
	all := *stored
	for i := range all {
		if all[i].State == admin.ProposalWaiting && !c.Now.Before(all[i].Expires) {
			all[i].State = admin.ProposalExpired
		}
	}
	return all, nil
}

// change holds the cluster lock, so that of two approvals only one succeeds.
func (p *proposals) change(c admin.Caller, edit func([]admin.Proposed) ([]admin.Proposed, *wire.Refusal)) *wire.Refusal {
	unlock, err := p.db.Lock()
	defer unlock()
	if err != nil {
		return p.db.Refusal(err)
	}
	p.writing.Lock()
	defer p.writing.Unlock()
	all, r := p.read(c)
	if r == nil {
		all, r = edit(all)
	}
	if r != nil {
		return r
	}
	return p.db.Refusal(p.table.Put(c.Credential.ID().String(), all))
}
