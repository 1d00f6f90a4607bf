package devices

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
)

// maxAsking bounds the requests to the issuer's relay that are under way.
const maxAsking = 64

// renewals has the devices whose credentials are to be renewed by another relay, or stored now that they have been.
type renewals struct {
	wake chan struct{}

	mu      sync.Mutex
	waiting map[*device]struct{}
}

func (r *renewals) add(d *device) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.waiting == nil {
		r.waiting = map[*device]struct{}{}
	}
	r.waiting[d] = struct{}{}
	async.Wake(r.wake)
}

func (r *renewals) drain() map[*device]struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	waiting := r.waiting
	r.waiting = nil
	return waiting
}

// noteRenewal has a renewal stored if it came from another relay, which may be out of reach after a restart.
// Any other only takes the old chain's place in memory.
func (t *Table) noteRenewal(d *device, cred *identity.Credential) {
	if _, elsewhere := t.setup.Authority.Trust().RenewalElsewhere(cred); elsewhere {
		t.renewals.add(d)
		return
	}
	old := d.record.Load()
	renewed := *old
	renewed.Credential = cred.String()
	d.record.CompareAndSwap(old, &renewed)
}

// Run has credentials renewed at the issuer's relay, and stores those, until ctx ends.
func (t *Table) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-t.renewals.wake:
		}
		var asking errgroup.Group
		asking.SetLimit(maxAsking)
		for d := range t.renewals.drain() {
			if ctx.Err() == nil {
				asking.Go(func() error { t.renew(ctx, d); return nil })
			}
		}
		_ = asking.Wait()
	}
}

func (t *Table) renew(ctx context.Context, d *device) {
	l, v, r := t.judge(time.Now(), d)
	if v.Ask {
		t.setup.Issuance.Renew(ctx, l.Credential)
		l, _, r = t.judge(time.Now(), d)
	}
	if r == nil && l.Credential.String() != d.record.Load().Credential {
		t.setup.Records.LogFailure(t.saveCredential(d, l.Credential.String()))
	}
}

func (t *Table) saveCredential(d *device, chain string) error {
	unlock, err := t.lock()
	defer unlock()
	renewed := *d.record.Load()
	if err != nil || t.held(renewed.Holder) != d {
		return err
	}
	renewed.Credential = chain
	_, err = t.save(&renewed)
	return err
}
