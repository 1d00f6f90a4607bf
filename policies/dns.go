package policies

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// DNS says how the relay serves its own zones, those under [Blacklist.Serve].
type DNS struct {
	TTL         Duration `toml:"ttl"`          // How long others may cache a listing.
	NegativeTTL Duration `toml:"negative_ttl"` // How long others may cache "not listed".
	Nameservers []string `toml:"nameservers"`  // The zones' NS records; up to 16. Set them if you delegate the zones.
	Rate        float64  `toml:"rate"`         // UDP answers a second to one address prefix, or 0 for no limit.
	Burst       int      `toml:"burst"`        // Such answers at once.
	// Past the rate, one query in this many is told to use TCP. The rest, or with 0 all, are dropped.
	Slip        int      `toml:"slip"`
	Connections int      `toml:"connections"`   // Open TCP connections in all.
	PerPrefix   int      `toml:"per_prefix"`    // Open TCP connections from one address prefix.
	Keys        []DNSKey `toml:"key,omitempty"` // A TSIG key. Without one, transfers and updates are refused.
}

// A DNSKey is a TSIG key and what its holder may do.
type DNSKey struct {
	Name       string   `toml:"name"` // The key's name, as the other side has it. Required.
	Algorithm  string   `toml:"algorithm"`
	SecretFile string   `toml:"secret_file"`      // A file with at least 16 bytes in base64, read at each reload. Required.
	Zones      []string `toml:"zones"`            // The zones for which the key holds.
	Transfer   bool     `toml:"transfer"`         // The holder may copy the zones.
	Update     bool     `toml:"update"`           // The holder may ban and unban by DNS update.
	Notify     []string `toml:"notify,omitempty"` // Up to 64 secondaries to tell of changes, each a host and optional port.
}

var servedZones = []string{"ip4", "ip6", "id", "domain"}

func (d DNS) check(k key, serve string) *fault {
	const second = Duration(time.Second)
	seen := names{}
	return cmp.Or(
		between(k.child("ttl"), d.TTL, second, maxPeriod),
		between(k.child("negative_ttl"), d.NegativeTTL, second, maxPeriod),
		require(k.child("nameservers"), len(d.Nameservers) > 0 && len(d.Nameservers) <= 16, `name from 1 to 16 servers, as in ["ns1.example"]`),
		each(k.child("nameservers"), d.Nameservers, func(k key, name string) *fault {
			return cmp.Or(
				checkHostName(k, name, "ns1.example"),
				each(k, servedZones, func(_ key, zone string) *fault {
					inside := strings.HasSuffix("."+plainName(name), "."+zone+"."+plainName(serve))
					return require(k, !inside, "this name is inside a served zone, which holds only listings; use one outside")
				}),
			)
		}),
		between(k.child("rate"), d.Rate, 0, maxRate),
		between(k.child("burst"), d.Burst, 1, maxCount),
		between(k.child("slip"), d.Slip, 0, 100),
		between(k.child("connections"), d.Connections, 1, maxCount),
		between(k.child("per_prefix"), d.PerPrefix, 1, maxCount),
		each(k.child("key"), d.Keys, func(k key, t DNSKey) *fault {
			return cmp.Or(t.check(k), require(k.child("name"), seen.add(plainName(t.Name)), "two keys have this name; merge them, or rename one"))
		}),
	)
}

func (t DNSKey) check(k key) *fault {
	return cmp.Or(
		checkHostName(k.child("name"), t.Name, "secondary"),
		among(k.child("algorithm"), t.Algorithm, "hmac-sha256", "hmac-sha384", "hmac-sha512"),
		require(k.child("secret_file"), t.SecretFile != "", "the key has no secret; name a file that holds it in base64, as `openssl rand -base64 32` prints one"),
		require(k.child("zones"), len(t.Zones) > 0, "the list is empty; name some zones, or remove it to mean all four"),
		each(k.child("zones"), t.Zones, func(k key, zone string) *fault { return among(k, zone, servedZones...) }),
		require(k.child("transfer"), t.Transfer || t.Update, "the key allows nothing; set transfer = true or update = true"),
		require(k.child("notify"), t.Transfer || len(t.Notify) == 0, "these servers could not fetch the zones; set transfer = true"),
		require(k.child("notify"), len(t.Notify) <= 64, "a key notifies at most 64 servers; let some secondaries feed the rest"),
		each(k.child("notify"), t.Notify, checkServer),
	)
}

func checkHostName(k key, name, example string) *fault {
	return require(k, dnsName.MatchString(name) && len(name) <= 253, `this is not a DNS name; write one such as "`+example+`"`)
}

func plainName(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) }

// findSecrets makes the secret files relative to the policy's own, wherever the
// relay runs. A missing one is only a warning: a policy may be checked elsewhere.
func (p *Policy) findSecrets(policyFile string) error {
	folder, err := filepath.Abs(filepath.Dir(policyFile))
	if err != nil {
		return err
	}
	p.findOIDCFiles(policyFile, folder)
	for i := range p.DNS.Keys {
		t := &p.DNS.Keys[i]
		if !filepath.IsAbs(t.SecretFile) {
			t.SecretFile = filepath.Join(folder, t.SecretFile)
		}
		if _, err := os.Stat(t.SecretFile); err != nil {
			p.warnings = append(p.warnings, fmt.Sprintf("%s: dns.key %q: %v; a relay will refuse this policy until it can read that file", policyFile, t.Name, err))
		}
	}
	return nil
}
