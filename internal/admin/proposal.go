package admin

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/units"
)

// The calls by which the console asks for a command that needs the admin's key. Each reaches only
// the caller's own proposals, and none of them runs the command: `weir console approve` does.
const (
	Propose      Method[Proposal, Proposed]     = "console.propose"
	ShowProposal Method[ProposalCode, Proposed] = "console.proposal"
	Withdraw     Method[ProposalCode, Proposed] = "console.withdraw"
	// Settle says what the admin has decided, and then how the command has ended.
	Settle Method[Settlement, Proposed] = "console.settle"
)

// The states of a proposal. Only one that is waiting can be approved, declined or withdrawn,
// and only one that is approved can become done or failed.
const (
	ProposalWaiting   = "waiting"
	ProposalExpired   = "expired"
	ProposalWithdrawn = "withdrawn"
	ProposalDeclined  = "declined"
	ProposalApproved  = "approved"
	ProposalDone      = "done"
	ProposalFailed    = "failed"
)

// These bounds keep all of a proposal in view in a terminal.
const (
	maxOptions       = 32
	maxProposalBytes = 4096
)

// A Proposal is a weir command, with its one argument and its flags.
type Proposal struct {
	Command string   `json:"command"` // such as "device add"
	Target  string   `json:"target"`
	Options []Option `json:"options,omitempty"`
}

// An Option is a flag, as it would be typed.
type Option struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// A ProposalCode names a proposal. Its case and its dash do not matter.
type ProposalCode struct {
	Code string `json:"code"`
}

// Proposed is a proposal as it stands. It never holds what the command prints.
type Proposed struct {
	Proposal
	Code    string    `json:"code"`
	Asked   time.Time `json:"asked"`
	From    string    `json:"from"` // the address of the browser, or of its proxy
	Expires time.Time `json:"expires"`
	State   string    `json:"state"`
	Fault   string    `json:"fault,omitempty"` // why it has failed
}

// A Settlement moves a proposal to its next state.
type Settlement struct {
	Code  string `json:"code"`
	State string `json:"state"`
	Fault string `json:"fault,omitempty"`
}

var termOptions = []string{"publish", "subscribe", "wide", "domain", "rate", "burst", "byte-rate", "ttl", "renewable"}

// ProposalOptions has the commands that can be proposed, each with its flags.
// No flag that reads a file, or that chooses a home or a relay, belongs here.
var ProposalOptions = map[string][]string{
	"invite":         slices.Concat([]string{"role"}, termOptions, []string{"uses", "expires", "address"}),
	"invites cancel": nil,
	"device add":     termOptions,
	"device reset":   nil,
	"grant":          slices.Concat([]string{"role"}, termOptions),
	"revoke":         {"reason"},
}

// Check refuses what the console may not ask for, and mistakes that can be mended in its form.
// The command and the relay still have the last word.
func (p *Proposal) Check() error {
	allowed, known := ProposalOptions[p.Command]
	size := len(p.Target)
	for _, o := range p.Options {
		size += len(o.Value)
	}
	switch {
	case !known:
		return fmt.Errorf("the console cannot ask for %.40q; type the command in a terminal", p.Command)
	case p.Target == "":
		return fmt.Errorf("the name is missing; say whom `weir %s` is for", p.Command)
	case len(p.Options) > maxOptions || size > maxProposalBytes:
		return fmt.Errorf("that is more than the %d terms and %d bytes that can be approved at once; run `weir %s` in a terminal", maxOptions, maxProposalBytes, p.Command)
	}
	for _, o := range p.Options {
		if !slices.Contains(allowed, o.Name) {
			return fmt.Errorf("the console cannot give %.40q to `weir %s`; type the command in a terminal", o.Name, p.Command)
		}
		if err := o.check(); err != nil {
			return fmt.Errorf("%s: %w", o.Name, err)
		}
	}
	return nil
}

func (o Option) check() (err error) {
	switch o.Name {
	case "publish", "subscribe":
		_, err = identity.ParseGrant(cmp.Or(o.Value, "*")) // an empty one takes all grants away
	case "ttl", "renewable", "expires":
		_, err = units.ParseDuration(o.Value)
	case "byte-rate":
		_, err = units.ParseSize(o.Value)
	case "rate", "burst", "uses":
		n, bad := strconv.ParseFloat(o.Value, 64)
		if bad != nil || n < 0 || math.IsNaN(n) || math.IsInf(n, 0) {
			err = fmt.Errorf("%.40q is not a number of 0 or more; write it like 100", o.Value)
		}
	}
	return err
}
