package main

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/cmd/weir/demo"
	"github.com/weir-relay/weir/identity"
)

const eventType = "reading"

// largeAllowance is far above what a run can reach, yet metered like any other.
var largeAllowance = identity.Allowance{Events: 1e8, Bytes: 1e11}

// A site is a throwaway organisation, whose operator's home is also the relay's.
type organisation struct{ *demo.Organisation }

func newOrganisation() (*organisation, error) {
	org, err := demo.NewOrganisation()
	if err != nil {
		return nil, err
	}
	// The servers and commands inherit this, and leave the user's own key alone.
	return &organisation{org}, errors.Join(os.Setenv("WEIR_AGE_IDENTITY", org.AgeIdentity), writeCertificate(org.Dir))
}

// saveHome makes a home in the organisation's folder, under the name of a new identity.
func (o *organisation) saveHome(claims identity.Claims) (dir string, _ error) {
	id, err := o.IssueClaims(claims)
	if err != nil {
		return "", err
	}
	return o.SaveHome(id)
}

// ordinary returns a plain party's claims. To read a whole feed it must be wide.
func ordinary(wide bool) identity.Claims {
	return identity.Claims{
		Name: "bench", Allowance: largeAllowance, Expires: time.Now().Add(time.Hour),
		Publish: []identity.Grant{{Type: eventType}}, Subscribe: []identity.Grant{{Type: eventType, Wide: wide}},
	}
}

// dialType connects as a new identity that may publish and read all of a type.
func (o *organisation) dialType(ctx context.Context, s *server, name string) (*client.Client, error) {
	id, err := o.issueFor(name)
	if err != nil {
		return nil, err
	}
	return client.Dial(ctx, client.Config{Relay: s.address, Identity: id})
}

func (o *organisation) issueFor(name string) (*identity.Identity, error) {
	claims := ordinary(true)
	claims.Publish[0].Type, claims.Subscribe[0].Type = name, name
	return o.IssueClaims(claims)
}

// dial connects as a new identity.
func (o *organisation) dial(ctx context.Context, cfg client.Config, wide bool) (c *client.Client, err error) {
	if cfg.Identity, err = o.IssueClaims(ordinary(wide)); err != nil {
		return nil, err
	}
	return client.Dial(ctx, cfg)
}
