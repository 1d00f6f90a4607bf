package zone

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/miekg/dns"

	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/internal/textfile"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
)

const (
	minSecret     = 16
	maxSecretFile = 4096
	fudge         = 300 // seconds by which two clocks may differ, as RFC 8945 advises
)

var algorithms = map[string]func() hash.Hash{
	dns.HmacSHA256: sha256.New,
	dns.HmacSHA384: sha512.New384,
	dns.HmacSHA512: sha512.New,
}

// Keys are a policy's TSIG keys with their secrets. The zero Keys has none.
type Keys struct{ byName map[string]*key }

type key struct {
	policies.DNSKey
	secret []byte
}

func (k *key) covers(zone lists.Zone) bool { return slices.Contains(k.Zones, string(zone)) }

// LoadKeys reads the secrets that a policy names. Call it before that policy
// takes effect, and give the result to [Server.SetKeys] when it does. A secret that
// cannot be used is [wire.Invalid], like any other fault in what the operator wrote.
func LoadKeys(policy *policies.Policy) (Keys, error) {
	keys := Keys{byName: map[string]*key{}}
	for _, given := range policy.DNS.Keys {
		secret, err := readSecret(given.SecretFile)
		if err != nil {
			return Keys{}, wire.Refuse(wire.Invalid, "dns.key %q: %v; its secret_file must hold only a secret in base64, as `openssl rand -base64 32` prints one", given.Name, err)
		}
		keys.byName[dns.CanonicalName(given.Name)] = &key{given, secret}
	}
	return keys, nil
}

func readSecret(file string) ([]byte, error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(textfile.Decode(f), maxSecretFile+1))
	if err != nil {
		return nil, err
	}
	secret, err := base64.StdEncoding.DecodeString(strings.TrimSpace(string(text)))
	switch {
	case len(text) > maxSecretFile:
		return nil, errors.New(file + " is too long for a secret")
	case err != nil:
		return nil, errors.New(file + " is not base64")
	case len(secret) < minSecret:
		return nil, fmt.Errorf("the secret in %s has %d bytes, fewer than %d", file, len(secret), minSecret)
	}
	return secret, nil
}

// A keyring signs and verifies for the DNS library, whose own table of secrets
// cannot be replaced while it serves and does not bind a key to an algorithm.
type keyring struct{ current atomic.Pointer[Keys] }

func (r *keyring) all() map[string]*key {
	if keys := r.current.Load(); keys != nil {
		return keys.byName
	}
	return nil
}

func (r *keyring) find(t *dns.TSIG) *key { return r.all()[dns.CanonicalName(t.Hdr.Name)] }

func (r *keyring) Generate(msg []byte, t *dns.TSIG) ([]byte, error) {
	k := r.find(t)
	if k == nil {
		return nil, dns.ErrSecret
	}
	algorithm := dns.Fqdn(k.Algorithm)
	if dns.CanonicalName(t.Algorithm) != algorithm {
		return nil, dns.ErrKeyAlg
	}
	mac := hmac.New(algorithms[algorithm], k.secret)
	mac.Write(msg)
	return mac.Sum(nil), nil
}

func (r *keyring) Verify(msg []byte, t *dns.TSIG) error {
	want, err := r.Generate(msg, t)
	if err != nil {
		return err
	}
	if got, err := hex.DecodeString(t.MAC); err != nil || !hmac.Equal(got, want) {
		return dns.ErrSig
	}
	return nil
}
