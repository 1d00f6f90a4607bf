package main

import (
	"cmp"
	"crypto/ed25519"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/home"
	"github.com/weir-relay/weir/internal/units"
)

const (
	defaultRate = 5000
	// Unless it is stated, the byte rate is bytesPerEvent for each event, and at
	// least leastByteRate.
	bytesPerEvent = 1 << 10
	leastByteRate = 1 << 20
)

// claimFlags say what a new credential allows.
type claimFlags struct {
	domain, byteRate          string
	publish, subscribe, roles []string
	wide                      bool
	rate                      float64
	burst                     int
	ttl, renewable            duration
}

func (c *claimFlags) register(cmd *cobra.Command) {
	f := cmd.Flags()
	c.ttl, c.renewable = duration(24*time.Hour), duration(365*24*time.Hour)
	f.StringArrayVar(&c.publish, "publish", nil, "a `GRANT` to publish: TYPE, 'TYPE: FILTER' or '*'; may be repeated")
	f.StringArrayVar(&c.subscribe, "subscribe", nil, "a `GRANT` to subscribe; may be repeated")
	f.BoolVar(&c.wide, "wide", false, "exempt the grants from black-hole checks, as an archiver needs")
	f.StringSliceVar(&c.roles, "role", nil, "a `ROLE`: relay, admin or issuer")
	f.StringVar(&c.domain, "domain", "", "the holder's DNS `NAME`, which blacklists can list")
	f.Float64Var(&c.rate, "rate", defaultRate, "events a second; 0 is no limit")
	f.IntVar(&c.burst, "burst", 0, "events at once (default one second's worth)")
	f.StringVar(&c.byteRate, "byte-rate", "", "`SIZE` a second (default 1KiB for each event of --rate, at least 1MiB)")
	f.Var(&c.ttl, "ttl", "how long the credential lasts")
	f.Var(&c.renewable, "renewable", "how long its holder may renew it; 0 is never")
}

func (c *claimFlags) claims(name string, now time.Time) (claims identity.Claims, err error) {
	claims = identity.Claims{Name: name, Domain: c.domain, IssuedAt: now, Expires: now.Add(time.Duration(c.ttl))}
	if c.ttl == 0 {
		return claims, badInputf("--ttl must be above 0, such as 24h")
	}
	if c.renewable > 0 {
		claims.RenewUntil = now.Add(time.Duration(c.renewable))
	}
	for _, role := range c.roles {
		claims.Roles = append(claims.Roles, identity.Role(role))
	}
	publish, subscribe := c.publish, c.subscribe
	if slices.Contains(claims.Roles, identity.RoleRelay) && len(publish)+len(subscribe) == 0 {
		publish, subscribe = []string{event.AnyType}, []string{event.AnyType}
	}
	if claims.Publish, err = c.grants("--publish", publish); err != nil {
		return claims, err
	}
	if claims.Subscribe, err = c.grants("--subscribe", subscribe); err != nil {
		return claims, err
	}
	claims.Allowance, err = c.allowance()
	return claims, err
}

func (c *claimFlags) grants(flag string, texts []string) (grants []identity.Grant, _ error) {
	for _, text := range texts {
		grant, err := identity.ParseGrant(text)
		if err != nil {
			return nil, badInputf("%s: %w", flag, err)
		}
		grant.Wide = c.wide
		grants = append(grants, grant)
	}
	return grants, nil
}

func (c *claimFlags) allowance() (identity.Allowance, error) {
	a := identity.Allowance{Events: c.rate, Burst: c.burst}
	if c.byteRate == "" {
		if c.rate > 0 {
			a.Bytes = max(leastByteRate, c.rate*bytesPerEvent)
		}
		return a, nil
	}
	size, err := units.ParseSize(c.byteRate)
	if err != nil {
		return a, badInputf("--byte-rate: %w", err)
	}
	a.Bytes = float64(size)
	return a, nil
}

func issueCommand(g *globals) *cobra.Command {
	var (
		claims claimFlags
		lock   lockFlags
		out    string
	)
	cmd := &cobra.Command{
		Use:   "issue NAME --out DIR",
		Short: "Make a ready home for another party",
		Long: `Make a home with a new key and a credential signed by this home's issuer. No relay
needs to run. To hand the home to someone else, encrypt it to their age key with
--recipient.`,
		Example: `  weir issue sensor --out ./sensor --publish quake --rate 100
  weir issue desk --out ./desk --subscribe "quake: place LIKE '%Alaska'"
  weir issue archive --out ./archive --subscribe '*' --wide --ttl 90d`,
		Args: checkArgs,
		RunE: func(_ *cobra.Command, args []string) error {
			c, err := claims.claims(args[0], time.Now())
			if err := cmp.Or(err, lock.check()); err != nil {
				return err
			}
			return issue(g, c, out, &lock)
		},
	}
	cmd.Flags().StringVar(&out, "out", "", "the new home's `DIR`, which must be new or empty")
	_ = cmd.MarkFlagRequired("out") // fails only on an unknown flag
	claims.register(cmd)
	lock.register(cmd)
	return cmd
}

func issue(g *globals, claims identity.Claims, out string, lock *lockFlags) error {
	if out == "" {
		return badInputf("--out is empty; name a folder for the new home")
	}
	h, err := g.openHome()
	if err != nil {
		return err
	}
	relay, err := g.relayAddress(cmp.Or(h.Settings().Serve.Public, h.LastRun().Public, h.RelayAddress()))
	if err != nil {
		return err
	}
	issuer, err := h.Issuer()
	if err != nil {
		return err
	}
	public, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	cred, err := issuer.Issue(public, claims)
	if err != nil {
		return badInput{err}
	}
	id := &identity.Identity{Key: key, Credential: cred, Roots: issuer.Roots}
	if err := home.Create(out, id, lock.lock(g), home.Settings{Relay: relay}); err != nil {
		return err
	}
	made, err := home.Open(out, lock.lock(g))
	if err != nil {
		return err
	}
	note("Made a home in %s for %q, id %s, until %s.", out, cred.Name(), cred.ID(), cred.Expires().UTC().Format(time.RFC3339))
	if cred.Expires().Before(claims.Expires.Truncate(time.Second)) {
		note("That is sooner than --ttl asks, because a credential cannot outlast its issuer's.")
	}
	note("%s", made.ProtectedBy())
	if len(lock.recipients) == 0 && !lock.passphrase {
		note("To hand a home to someone else, issue it with --recipient and their age key.")
	}
	if len(claims.Publish)+len(claims.Subscribe) == 0 {
		note("It has no grants, so it can neither publish nor subscribe; see --publish and --subscribe.")
	}
	return printMade(g, made)
}
