package adminclient

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"strings"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/textfile"
	"github.com/weir-relay/weir/internal/wire"
)

// EnrollOIDC is [Enroll] with an OIDC token, which only the issuer of the organisation with that root can read.
func EnrollOIDC(ctx context.Context, address string, root identity.ID, token string, key ed25519.PrivateKey) (*identity.Identity, []string, error) {
	e := enrolment{root: root, key: key, request: func(relay *identity.Credential) (*wire.Enrolment, error) {
		steps := relay.Steps()
		if len(steps) < 2 {
			return nil, wire.Refuse(wire.Untrusted, "the relay has no issuer above it, so it was not shown the token; dial another")
		}
		sealed, err := admin.SealOIDC(token, key.Public().(ed25519.PublicKey), steps[len(steps)-1].Key)
		return &wire.Enrolment{OIDC: sealed}, err
	}}
	return e.tryEach(ctx, address)
}

// ReadOIDCToken reads a token from a file. Its errors never repeat the text.
func ReadOIDCToken(path string) (string, error) {
	text, err := textfile.ReadFile(path, admin.MaxOIDCToken)
	if err != nil {
		return "", fmt.Errorf("cannot read the OIDC token: %w", err)
	}
	text = strings.TrimSpace(text)
	if strings.Count(text, ".") != 2 || strings.ContainsAny(text, " \n\"{") {
		return "", fmt.Errorf("%s does not hold an OIDC token; write the JWT alone there, which starts with eyJ", path)
	}
	return text, nil
}

// ParseRoot takes a root's id, or the file that `weir trust export` prints.
func ParseRoot(text string) (identity.ID, error) {
	if id, err := identity.ParseID(strings.TrimSpace(text)); err == nil {
		return id, nil
	}
	roots, err := home.ReadRoots(text)
	if err != nil || len(roots.Keys()) != 1 {
		return identity.ID{}, fmt.Errorf("%.80q is neither a root's id nor a file with its key; ask the relay's operator for what `weir trust export` prints", text)
	}
	return identity.IDOf(roots.Keys()[0]), nil
}
