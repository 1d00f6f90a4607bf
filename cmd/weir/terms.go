package main

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/units"
)

// A credential is renewed with about a third of its life left. That third outlasts a long weekend
// without the issuer, and a relay's also a week's holiday. Nobody should have to extend a relay's renewals.
const (
	defaultTTL, relayTTL             = 14 * day, 30 * day
	defaultRenewable, relayRenewable = 365 * day, 3650 * day
)

// claimFlags say what a new credential allows.
type claimFlags struct {
	domain, byteRate          string
	publish, subscribe, roles []string
	wide                      bool
	rate                      float64
	burst                     int
	ttl, renewable            duration
	given                     func(flag string) bool
}

func (c *claimFlags) register(cmd *cobra.Command) {
	f := cmd.Flags()
	c.ttl, c.renewable = duration(defaultTTL), duration(defaultRenewable)
	c.given = f.Changed
	f.StringArrayVar(&c.publish, "publish", nil, "a `GRANT` to publish: TYPE, 'TYPE: FILTER' or '*'; may be repeated")
	f.StringArrayVar(&c.subscribe, "subscribe", nil, "a `GRANT` to subscribe; may be repeated")
	f.BoolVar(&c.wide, "wide", false, "let the grants take in a whole type, as an archiver needs")
	f.StringSliceVar(&c.roles, "role", nil, "a `ROLE`: relay, admin or issuer")
	f.StringVar(&c.domain, "domain", "", "the holder's DNS `NAME`, which blacklists can list")
	f.Float64Var(&c.rate, "rate", admin.DefaultRate, "events a second; 0 is no limit")
	f.IntVar(&c.burst, "burst", 0, "events at once (default one second's worth)")
	f.StringVar(&c.byteRate, "byte-rate", "", "the bytes allowed a second, as a `SIZE` (default 1KiB for each event of --rate, at least 1MiB)")
	f.Var(&c.ttl, "ttl", "how long the credential lasts; 30d for a relay")
	f.Var(&c.renewable, "renewable", "how long its holder may renew it; 0 is never, and a relay gets 10 years")
}

// terms returns those of a new party.
func (c *claimFlags) terms(name string) (admin.Terms, error) {
	if slices.Contains(c.roles, string(identity.RoleRelay)) {
		if len(c.publish)+len(c.subscribe) == 0 {
			c.publish, c.subscribe = []string{event.AnyType}, []string{event.AnyType}
		}
		if !c.given("ttl") {
			c.ttl = duration(relayTTL)
		}
		if !c.given("renewable") {
			c.renewable = duration(relayRenewable)
		}
	}
	t, err := c.read()
	t.Name = name
	return t, err
}

// read returns the flags' values as they stand.
func (c *claimFlags) read() (t admin.Terms, err error) {
	t = admin.Terms{
		Domain: c.domain, Publish: c.publish, Subscribe: c.subscribe, Wide: c.wide,
		Rate: c.rate, Burst: c.burst, TTL: c.ttl.seconds(), Renewable: c.renewable.seconds(),
	}
	if c.ttl == 0 {
		return t, badInputf("--ttl must be above 0, such as 24h")
	}
	for _, role := range c.roles {
		t.Roles = append(t.Roles, identity.Role(role))
	}
	if err := checkGrants("--publish", t.Publish); err != nil {
		return t, err
	}
	if err := checkGrants("--subscribe", t.Subscribe); err != nil {
		return t, err
	}
	t.ByteRate, err = c.bytesPerSecond()
	return t, err
}

func checkGrants(flag string, texts []string) error {
	for _, text := range texts {
		if _, err := identity.ParseGrant(text); err != nil {
			return badInputf("%s: %w", flag, err)
		}
	}
	return nil
}

func (c *claimFlags) bytesPerSecond() (float64, error) {
	if c.byteRate == "" {
		return admin.DefaultByteRate(c.rate), nil
	}
	size, err := units.ParseSize(c.byteRate)
	if err != nil {
		return 0, badInputf("--byte-rate: %w", err)
	}
	return float64(size), nil
}

func warnOfNoGrants(t admin.Terms) {
	if len(t.Publish)+len(t.Subscribe) == 0 {
		note("It has no grants, so it can neither publish nor subscribe; see --publish and --subscribe.")
	}
}
