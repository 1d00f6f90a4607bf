package main

import (
	"cmp"
	"errors"
	"io/fs"
	"os"

	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay"
)

// newRelay is relay.New. An embedded store makes files all the time, so a relay that root starts in
// another user's home runs as that user, if that user has all that it needs. Call leaveRoot once
// the ports, which may need root, are open.
func newRelay(cfg relay.Config, policySource string) (r *relay.Relay, leaveRoot func() error, err error) {
	var hindrance error
	owner := otherOwner(cfg.Opened.Dir())
	if owner != nil && cfg.NATS.URL == "" {
		if r, hindrance = newRelayAs(owner, cfg, policySource); hindrance == nil {
			cfg.Logger.Info("running as the home's owner", "user", owner.name)
			return r, owner.become, nil
		}
	}
	if r, err = relay.New(cfg); err == nil && hindrance != nil {
		cfg.Logger.Warn("running as root, since the home's owner could not run this relay; that user gets the store's new files when it stops",
			"user", owner.name, "error", hindrance)
	}
	return r, func() error { return nil }, err
}

// newRelayAs also tries, as that user, what the relay does only later.
func newRelayAs(owner *account, cfg relay.Config, policySource string) (r *relay.Relay, _ error) {
	h := cfg.Opened
	// The age identity may be one that only root can read, and is remembered.
	_, err := h.RelayIdentity()
	if err := cmp.Or(err, h.GiveBack()); err != nil {
		return nil, err
	}
	if info, err := os.Stat(policySource); err == nil && !info.Mode().IsRegular() {
		policySource = "default" // a pipe can be read only once
	}
	err = owner.during(func() error {
		_, homeErr := h.Reopen()
		_, policyErr := policies.Load(policySource)
		err := cmp.Or(homeErr, policyErr, tryWriting(cfg.Record))
		if err == nil {
			r, err = relay.New(cfg)
		}
		return err
	})
	return r, err
}

// tryWriting reports why no file can be made in dir, if that exists.
func tryWriting(dir string) error {
	if dir == "" {
		return nil
	}
	f, err := os.CreateTemp(dir, ".weir-")
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(f.Close(), os.Remove(f.Name()))
}
