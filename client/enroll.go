package client

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"os"

	"github.com/weir-relay/weir/client/adminclient"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
)

// Enroll gets a credential for a new key with a token from `weir invite`, and then connects as [Dial] does.
// The relay is the token's, unless cfg.Relay or $WEIR_RELAY names another.
//
// With cfg.Home, it makes that home as `weir enroll` does. If the token has made the home already,
// Enroll only connects, so a program can call it at every start. Without cfg.Home, the key is only
// in memory, and each call takes one of the token's uses.
func Enroll(ctx context.Context, token string, cfg Config) (*Client, error) {
	if cfg.Identity != nil || cfg.OIDC != nil {
		return nil, errors.New("the token gives the identity; leave Config.Identity and Config.OIDC empty")
	}
	t, err := admin.ParseToken(token)
	if err != nil {
		return nil, err
	}
	if cfg.Home == "" {
		err = cfg.enrolInMemory(ctx, t)
	} else {
		err = cfg.enrolAtHome(ctx, t)
	}
	if err != nil {
		return nil, err
	}
	return Dial(ctx, cfg)
}

func (cfg *Config) enrolInMemory(ctx context.Context, t admin.Token) error {
	_, key, err := ed25519.GenerateKey(nil)
	if err == nil {
		_, err = cfg.redeem(ctx, t, key)
	}
	return err
}

func (cfg *Config) enrolAtHome(ctx context.Context, t admin.Token) error {
	if h, err := home.Open(cfg.Home, home.Lock{}); err == nil {
		own := h.Credential()
		if t.Open() && own.Root() == t.Root || own.Claims().Invite == admin.InviteID(t.SecretHash()) {
			return nil
		}
		return fmt.Errorf("%s is the home of %q, which this token did not make; connect with Dial, or choose another folder", cfg.Home, own.Name())
	}
	newcomer, err := home.Prepare(cfg.Home, home.Lock{}, t.Encode())
	if err != nil {
		return err
	}
	statements, err := cfg.redeem(ctx, t, newcomer.Key)
	if r, refused := errors.AsType[*Refusal](err); refused && !r.Temporary {
		newcomer.Discard()
	}
	if err != nil {
		return err
	}
	_, err = newcomer.Create(cfg.Identity, home.Settings{Relay: cfg.Relay}, statements)
	return err
}

// redeem gives cfg an identity and its relay, and returns the statements that its roots rest on.
func (cfg *Config) redeem(ctx context.Context, t admin.Token, key ed25519.PrivateKey) (statements []string, _ error) {
	cfg.Relay = cmp.Or(cfg.Relay, os.Getenv("WEIR_RELAY"), t.Address)
	t.Address = cfg.Relay
	if cfg.Dial != nil {
		ctx = adminclient.WithDialer(ctx, cfg.Dial)
	}
	err := cfg.keepEnrolling(ctx, func() (id *identity.Identity, err error) {
		id, statements, err = adminclient.Enroll(ctx, t, key, func(string) {})
		return id, err
	})
	return statements, err
}

// keepEnrolling gives cfg the identity that an attempt returns. It waits out temporary refusals until ctx ends.
func (cfg *Config) keepEnrolling(ctx context.Context, attempt func() (*identity.Identity, error)) (err error) {
	for backoff := (async.Backoff{First: firstBackoff, Max: maxBackoff}); ; {
		cfg.Identity, err = attempt()
		r, refused := errors.AsType[*wire.Refusal](err)
		if !refused {
			return err
		}
		if r.Temporary && cfg.Notify != nil {
			cfg.Notify(refusalOf(r))
		}
		if !r.Temporary || !backoff.Wait(ctx, r.Retry()) {
			return errors.Join(refusalOf(r), ctx.Err())
		}
	}
}
