package client

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"os"
	"time"

	"github.com/weir-relay/weir/client/adminclient"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
)

// OIDC lets a CI job or a pod enrol with its platform's token, for a key that is only in memory.
// The client enrols again after two thirds of each credential's life, and then reconnects.
type OIDC struct {
	// Root is the id of the organisation's root, or the file that `weir trust export` prints.
	// Empty means $WEIR_ROOT.
	Root string
	// TokenFile holds the token. It is read for each enrolment.
	TokenFile string
	// Token, if set, is called in place of reading a file.
	Token func(context.Context) (string, error)
}

var errEnrolledAgain = wire.Defer(wire.Unavailable, 0, "connecting again, with a new credential for the OIDC token")

// enrol tries once.
func (cfg *Config) enrol(ctx context.Context, root identity.ID, key ed25519.PrivateKey) (id *identity.Identity, err error) {
	var token string
	if cfg.OIDC.Token != nil {
		token, err = cfg.OIDC.Token(ctx)
	} else {
		token, err = adminclient.ReadOIDCToken(cfg.OIDC.TokenFile)
	}
	if err != nil {
		return nil, err
	}
	if cfg.Dial != nil {
		ctx = adminclient.WithDialer(ctx, cfg.Dial)
	}
	id, _, err = adminclient.EnrollOIDC(ctx, cfg.Relay, root, token, key)
	return id, err
}

// enrolFirst gives cfg an identity. It waits out temporary refusals until ctx ends.
func (cfg *Config) enrolFirst(ctx context.Context) error {
	cfg.Relay = cmp.Or(cfg.Relay, os.Getenv("WEIR_RELAY"))
	if cfg.Relay == "" || cfg.Home != "" {
		return errors.New("a client that enrols by OIDC has no home; set Config.Relay, and leave Config.Home empty")
	}
	root, err := adminclient.ParseRoot(cmp.Or(cfg.OIDC.Root, os.Getenv("WEIR_ROOT")))
	if err != nil {
		return err
	}
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	return cfg.keepEnrolling(ctx, func() (*identity.Identity, error) { return cfg.enrol(ctx, root, key) })
}

// enrolDue returns when the client should enrol again.
func (c *Client) enrolDue() time.Time {
	own := c.Credential().Claims()
	return own.IssuedAt.Add(own.Expires.Sub(own.IssuedAt) * 2 / 3)
}

func (c *Client) enrolAgain(ctx context.Context) error {
	ctx, cancel := async.Timeout(ctx, handshakeTimeout)
	defer cancel()
	id, err := c.cfg.enrol(ctx, c.Credential().Root(), c.cfg.Identity.Key)
	if err != nil {
		return err
	}
	return c.self.Learn(nil, wire.KindRenewed, []byte(id.Credential.String()))
}

// keepEnrolled ends a connection once the client has its next credential.
func (c *Client) keepEnrolled(ctx context.Context) error {
	if c.cfg.OIDC == nil || !async.Sleep(ctx, max(time.Until(c.enrolDue()), time.Second/4)) {
		return nil
	}
	for backoff := (async.Backoff{First: time.Second / 2, Max: time.Minute}); c.enrolAgain(ctx) != nil; {
		if !backoff.Wait(ctx, 0) {
			return nil
		}
	}
	return errEnrolledAgain
}

// enrolIfExpired is for a client that is about to connect.
func (c *Client) enrolIfExpired(ctx context.Context) *Refusal {
	if c.cfg.OIDC == nil || time.Now().Before(c.Credential().Expires()) {
		return nil
	}
	err := c.enrolAgain(ctx)
	if r, refused := errors.AsType[*wire.Refusal](err); refused {
		return refusalOf(r)
	} else if err != nil {
		return refusalOf(wire.Refuse(wire.Expired, "the credential has ended, and there is no OIDC token for another: %v", err))
	}
	return nil
}

// enrolmentMayHelp reports whether a permanent refusal only calls for another enrolment.
func (c *Client) enrolmentMayHelp(r *Refusal) bool {
	return c.cfg.OIDC != nil && r.Reason == string(wire.Expired)
}
