package admin

import (
	"bytes"
	"cmp"
	"crypto/ed25519"
	"errors"
	"io"
	"slices"

	"filippo.io/age"
	"filippo.io/age/agessh"
	"golang.org/x/crypto/ssh"
)

// MaxOIDCToken is the most bytes in an OIDC token.
const MaxOIDCToken = 16 << 10

const oidcContext = "weir/1 oidc\x00"

// SealOIDC encrypts a token to an issuer, for the sake of one holder's key. So a relay
// on the way can neither read it nor use it for another key.
func SealOIDC(token string, holder, issuer ed25519.PublicKey) ([]byte, error) {
	public, err := ssh.NewPublicKey(issuer)
	if err != nil {
		return nil, err
	}
	recipient, err := agessh.NewEd25519Recipient(public)
	if err != nil {
		return nil, err
	}
	var sealed bytes.Buffer
	w, err := age.Encrypt(&sealed, recipient)
	if err != nil {
		return nil, err
	}
	_, err = w.Write(slices.Concat([]byte(oidcContext), holder, []byte(token)))
	err = cmp.Or(err, w.Close())
	return sealed.Bytes(), err
}

// OpenOIDC undoes [SealOIDC]. If that was for another issuer, the error wraps [age.ErrIncorrectIdentity].
func OpenOIDC(sealed []byte, holder ed25519.PublicKey, issuer ed25519.PrivateKey) (token string, _ error) {
	if len(sealed) > MaxOIDCToken+1<<10 {
		return "", errors.New("it is too long")
	}
	id, err := agessh.NewEd25519Identity(issuer)
	if err != nil {
		return "", err
	}
	r, err := age.Decrypt(bytes.NewReader(sealed), id)
	if err != nil {
		return "", err
	}
	text, err := io.ReadAll(r)
	if err != nil {
		return "", err
	}
	text, found := bytes.CutPrefix(text, append([]byte(oidcContext), holder...))
	if !found {
		return "", errors.New("it is sealed for another key")
	}
	return string(text), nil
}
