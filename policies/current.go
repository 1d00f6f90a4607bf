package policies

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/weir-relay/weir/event/layout"
)

const (
	keySeparator = "\n"
	maxKeyPaths  = 4
	// maxKeyText bounds a key's paths together, since every relay repeats them in its notices.
	maxKeyText = 200
)

// Current bounds the current values that a relay keeps. A value counts once for each started 512 bytes.
type Current struct {
	MaxKeys             int `toml:"max_keys"`              // In all, with MQTT's retained messages.
	IdentityKeys        int `toml:"identity_keys"`         // Of one named publisher.
	SponsorKeys         int `toml:"sponsor_keys"`          // Of one sponsor's named publishers.
	StrangerKeys        int `toml:"stranger_keys"`         // Of one stranger.
	StrangerSponsorKeys int `toml:"stranger_sponsor_keys"` // Of one sponsor's strangers.
}

func (c Current) check(k key) *fault {
	return cmp.Or(
		between(k.child("max_keys"), c.MaxKeys, 1, maxCount),
		between(k.child("identity_keys"), c.IdentityKeys, 1, maxCount),
		between(k.child("sponsor_keys"), c.SponsorKeys, 1, maxCount),
		between(k.child("stranger_keys"), c.StrangerKeys, 1, maxCount),
		between(k.child("stranger_sponsor_keys"), c.StrangerSponsorKeys, 1, maxCount),
	)
}

// KeyPaths returns the attributes of the key, sorted, or nil if the rule is not one of current values.
func (r Retention) KeyPaths() []string {
	if r.Key == "" {
		return nil
	}
	return strings.Split(r.Key, keySeparator)
}

// TTL returns how long a current value lasts, or 0 if it lasts until it is replaced.
func (r Retention) TTL() time.Duration {
	if r.Key == "" || r.Age >= time.Duration(maxAge) {
		return 0
	}
	return r.Age
}

// joinKey sorts the paths, since their order makes no other key.
func joinKey(paths []string) string {
	return strings.Join(slices.Sorted(slices.Values(paths)), keySeparator)
}

// values returns the rule of the type's current values.
func (t *typeTable) values(inherited Retention) Retention {
	if t.Key == nil && t.KeyTTL == nil {
		return inherited
	}
	rule := cmp.Or(inherited, Retention{Age: time.Duration(maxAge), Size: defaultRetainSize, Flexible: true})
	rule.Type = ValuesLog(t.Name)
	if t.Key != nil {
		rule.Key = joinKey(*t.Key)
	}
	if t.KeyTTL != nil {
		rule.Age = time.Duration(cmp.Or(*t.KeyTTL, maxAge))
	}
	if rule.Key == "" {
		return Retention{}
	}
	return rule
}

func (t *typeTable) checkKey(k key) *fault {
	var paths []string
	var ttl Duration
	override(&paths, t.Key)
	override(&ttl, t.KeyTTL)
	return cmp.Or(
		checkKeyPaths(k.child("key"), paths),
		between(k.child("key_ttl"), cmp.Or(ttl, maxAge), Duration(time.Second), maxAge),
	)
}

func checkKeyPaths(k key, paths []string) *fault {
	seen := names{}
	return cmp.Or(
		require(k, len(paths) <= maxKeyPaths, fmt.Sprintf("a key has at most %d attributes; leave some out, or join them into one", maxKeyPaths)),
		require(k, len(strings.Join(paths, "")) <= maxKeyText, fmt.Sprintf("the names of a key's attributes have at most %d bytes together; use shorter ones", maxKeyText)),
		each(k, paths, func(k key, path string) *fault {
			return cmp.Or(
				require(k, path != "" && utf8.ValidString(path) && !strings.ContainsFunc(path, unicode.IsControl),
					`this is not an attribute; write a path such as "station" or "geo.cell"`),
				require(k, !strings.HasPrefix(path, "$") || layout.IsTopic(path), "a key is made of the event's own attributes or its $topic; name one, and tie it to the signer with a grant such as \"station = $publisher\""),
				require(k, seen.add(path), fmt.Sprintf("%q is in the key twice; remove one", path)),
			)
		}),
	)
}
