// Package defence is what relays tell each other of revocations, trusted roots and
// listings, and what they believe of it. It is specified in docs/shared-defence.md.
package defence

import (
	"context"
	"log/slog"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/notice"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/authority"
	"github.com/weir-relay/weir/relay/internal/desk"
)

// Setup is what a Defence works with.
type Setup struct {
	Authority *authority.Authority
	Desk      *desk.Desk
	Policy    func() *policies.Policy
	Log       *slog.Logger
	// Announce floods one of ours. It is quick, safe for concurrent use, and never calls back.
	Announce func(*notice.Notice)
}

// A Defence is safe for concurrent use.
type Defence struct {
	setup Setup
}

// New returns a Defence.
func New(setup Setup) *Defence { return &Defence{setup: setup} }

// Run lasts until ctx ends. The relay announces nothing yet.
func (d *Defence) Run(ctx context.Context) { <-ctx.Done() }

// Hear judges a verified notice. None is believed or passed on yet.
func (d *Defence) Hear(time.Time, *notice.Notice, *identity.Credential) (pass bool, reject *wire.Refusal) {
	return false, nil
}

// Blame lists a neighbouring relay for the policy's ladder.list time.
func (d *Defence) Blame(now time.Time, relay *identity.Credential, why string) {
	d.setup.Desk.Blame(now, relay, why, now.Add(time.Duration(d.setup.Policy().Ladder.List)))
}
