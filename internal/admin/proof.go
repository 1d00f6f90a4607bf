package admin

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"slices"
)

// InviteID returns the public id of the invite whose secret has this hash.
func InviteID(secretHash []byte) string {
	sum := sha256.Sum256(secretHash)
	return hex.EncodeToString(sum[:6])
}

// Proof shows that whoever asks for this key and name has the token, and is of no use for any
// other. It is the ClientProof of RFC 5802, with the token's secret as the ClientKey.
func (t Token) Proof(key ed25519.PublicKey, name string) []byte {
	return mask(t.Secret[:], t.SecretHash(), key, name)
}

// Proves reports whether proof is the [Token.Proof] of the token whose secret has this hash.
func Proves(proof, secretHash []byte, key ed25519.PublicKey, name string) bool {
	if len(proof) != len(Token{}.Secret) {
		return false
	}
	hash := sha256.Sum256(mask(proof, secretHash, key, name))
	return hmac.Equal(hash[:], secretHash)
}

// mask turns a secret into its proof, and a proof back into its secret.
func mask(text, secretHash []byte, key ed25519.PublicKey, name string) []byte {
	mac := hmac.New(sha256.New, secretHash)
	mac.Write(slices.Concat([]byte("weir/1 enrolment\x00"), key, []byte(name)))
	masked := make([]byte, len(text))
	subtle.XORBytes(masked, text, mac.Sum(nil))
	return masked
}
