package relaytest

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/weir-relay/weir/client/adminclient"
	"github.com/weir-relay/weir/internal/admin"
)

// tokenLife is that of a token, and of the credential that it gives.
const tokenLife = admin.Seconds(24 * time.Hour / time.Second)

// Token returns what `weir invite` would print, for one use in [client.Enroll]. The grants are as in [Relay.Config].
func (r *Relay) Token(name string, grants ...Grant) string {
	invitation := admin.Invitation{Terms: termsOf(name, grants), Uses: 1, Lasts: tokenLife}
	invitation.TTL = tokenLife
	token, err := r.invite(invitation)
	r.check(err)
	return token
}

func (r *Relay) invite(invitation admin.Invitation) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	operator, err := r.home.Identity()
	if err != nil {
		return "", err
	}
	conn, err := adminclient.Dial(ctx, r.address, nil, operator)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	var inviter adminclient.Inviter
	made, err := inviter.Invite(ctx, conn, invitation)
	if len(made) == 0 {
		return "", cmp.Or(err, errors.New("the relay made no invite"))
	}
	inviter.Token.Root, inviter.Token.Address = made[0].Root, r.address
	return inviter.Token.Encode(), nil
}
