package idtoken

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"

	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
)

const (
	fetchGap  = 5 * time.Second  // between two fetches from one provider
	keysFresh = 10 * time.Minute // after which a token has them fetched again
	keysLast  = 24 * time.Hour   // while the provider is down
)

var algorithms = []jose.SignatureAlgorithm{jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA}

// A Verifier remembers providers' keys. Its zero value is ready, and safe for concurrent use.
type Verifier struct {
	mu        sync.Mutex
	providers map[source]*provider
}

// A source is where a provider's keys come from.
type source struct{ issuer, caFile, keysFile string }

func sourceOf(r *policies.OIDCRule) source { return source{r.Issuer, r.CAFile, r.KeysFile} }

type provider struct {
	source
	known atomic.Pointer[keySet]

	fetching sync.Mutex
	tried    time.Time
}

type keySet struct {
	keys    []jose.JSONWebKey
	fetched time.Time
}

// provider also forgets those that have left the policy.
func (v *Verifier) provider(s source, rules []policies.OIDCRule) *provider {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.providers == nil {
		v.providers = map[source]*provider{}
	}
	if v.providers[s] == nil {
		maps.DeleteFunc(v.providers, func(old source, _ *provider) bool {
			return !slices.ContainsFunc(rules, func(r policies.OIDCRule) bool { return sourceOf(&r) == old })
		})
		v.providers[s] = &provider{source: s}
		v.providers[s].known.Store(new(keySet))
	}
	return v.providers[s]
}

// Verify checks a token's signature, issuer, audience and dates against one of the rules.
// It may wait some seconds for the provider.
func (v *Verifier) Verify(now time.Time, token string, rule *policies.OIDCRule, rules []policies.OIDCRule, log *slog.Logger) *wire.Refusal {
	signed, err := jose.ParseSignedCompact(token, algorithms)
	if err != nil {
		return wire.Refuse(wire.Untrusted, "the OIDC token is not signed with a public key; give the provider's ID token as it came")
	}
	header := signed.Signatures[0].Header
	p := v.provider(sourceOf(rule), rules)
	check := func(set *keySet) error {
		var keys oidc.StaticKeySet
		for _, key := range set.usable(now, header.KeyID) {
			keys.PublicKeys = append(keys.PublicKeys, key.Key)
		}
		config := oidc.Config{ClientID: rule.Audience, SupportedSigningAlgs: []string{header.Algorithm}, Now: func() time.Time { return now }}
		_, err := oidc.NewVerifier(rule.Issuer, &keys, &config).Verify(context.Background(), token)
		return err
	}
	set := p.keys(now, header.KeyID, log)
	err = check(set)
	expired, _ := errors.AsType[*oidc.TokenExpiredError](err)
	switch {
	case err == nil:
		return nil
	case expired != nil:
		return wire.Refuse(wire.Expired, "the OIDC token expired at %s; get a new one from its provider", expired.Expiry.UTC().Format(time.RFC3339))
	case now.Sub(set.fetched) >= keysLast:
		return wire.Defer(wire.Unavailable, time.Second, "the relay cannot get the keys of %s; if that lasts, its operator should check the log", rule.Issuer)
	case len(set.usable(now, header.KeyID)) == 0 && set.fetched.Before(now):
		// The provider may have added the key since.
		return wire.Defer(wire.Unavailable, time.Second, "the OIDC token's key is not among those that the relay last got from %s; it asks again every %v", rule.Issuer, fetchGap)
	}
	return wire.Refuse(wire.Untrusted, "the OIDC token does not verify (%.160q); get a new one from its provider", err.Error())
}

func (s *keySet) usable(now time.Time, id string) []jose.JSONWebKey {
	if now.Sub(s.fetched) >= keysLast {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(s.keys), func(key jose.JSONWebKey) bool { return id != "" && key.KeyID != id })
}

// keys fetches the provider's keys if they are old or lack the id, unless it has just tried.
func (p *provider) keys(now time.Time, id string, log *slog.Logger) *keySet {
	set := p.known.Load()
	switch {
	case len(set.usable(now, id)) == 0:
		p.fetching.Lock()
	case now.Sub(set.fetched) < keysFresh || !p.fetching.TryLock():
		return set
	}
	defer p.fetching.Unlock()
	if now.Sub(p.tried) < fetchGap {
		return p.known.Load()
	}
	began := time.Now()
	keys, err := p.fetch()
	p.tried = now.Add(time.Since(began))
	if err != nil {
		log.Warn("cannot get an OIDC provider's keys; check the rule's issuer, ca_file and keys_file", "issuer", p.issuer, "error", fmt.Sprintf("%.300s", err))
	} else {
		p.known.Store(&keySet{keys, now})
	}
	return p.known.Load()
}
