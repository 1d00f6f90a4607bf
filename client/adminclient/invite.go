package adminclient

import (
	"context"
	"crypto/rand"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
)

// An Inviter makes one invite, over as many connections as that takes.
type Inviter struct {
	Token admin.Token // only its secret is set
	shown identity.ID // the relay that has seen the secret's hash
}

// Invite shows each secret's hash to one relay only, since the hash and a holder's
// proof together give the secret away.
func (i *Inviter) Invite(ctx context.Context, c *Conn, invitation admin.Invitation) ([]admin.Invited, error) {
	if relay := c.greeting.Relay.ID(); relay != i.shown {
		i.shown = relay
		rand.Read(i.Token.Secret[:])
	}
	invitation.SecretHash = i.Token.SecretHash()
	return Do(ctx, c, admin.Invite, invitation)
}
