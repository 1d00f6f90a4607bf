// Package policies loads and checks a relay's policy: a strict TOML file that
// states what differs from one of the presets.
//
// The comment on a field is the description of its key for users. `go test ./policies -update` writes
// docs/reference/policy.md from those comments, the presets, and the ranges that validation enforces.
package policies

import (
	"net/netip"
	"slices"
	"time"

	"github.com/weir-relay/weir/blacklist"
)

// A Policy holds every setting of a relay's gates. Get one from [Default],
// [Load] or [Parse], and call [Policy.Validate] after changing it. It is
// read-only once a relay has it.
type Policy struct {
	Connections Connections `toml:"connections"`
	Subscribers Subscribers `toml:"subscribers"`
	RateLimit   RateLimit   `toml:"ratelimit"`
	Schema      Gate        `toml:"schema"` // Holds events and filters to the attributes that their type declares.
	// A black hole is a subscription or advertisement that attracts nearly all of a type. A wide grant exempts one identity, and a
	// type's `open` exempts everyone.
	BlackHole  BlackHole  `toml:"blackhole"`
	Floodwatch Floodwatch `toml:"floodwatch"` // Marks or holds events that look like spam.
	// Each verdict, for flooding or from `weir spam confirm`, moves an identity one step up.
	Ladder Ladder `toml:"ladder"`
	// Judges each connection by its address, id and domain. Admins are exempt. Mode "off" sends no DNS queries, and ignores `deny`.
	Blacklist Blacklist `toml:"blacklist"`
	DNS       DNS       `toml:"dns"`      // How the relay serves its own blacklist zones.
	Greylist  Greylist  `toml:"greylist"` // Makes a new identity wait before it is served. Admins are exempt.
	Enrolment Enrolment `toml:"enrolment"`
	Mesh      Mesh      `toml:"mesh"`
	// Limits on owned types. A type counts once for each 8 KiB, and after its retirement until its end, if it has one.
	Catalog   Catalog        `toml:"catalog"`
	Retention LocalRetention `toml:"retention"`
	// Limits on the current values published here. A value counts once for each started 512 bytes. Past a limit, only new keys are
	// refused.
	Current Current `toml:"current"`
	MQTT    MQTT    `toml:"mqtt"`
	Web     Web     `toml:"web"`

	types    []typeTable          // as the file states them
	resolved map[string]*resolved // by name, with what each inherits
	warnings []string
}

// Warnings returns a sentence for each setting in the file that has no effect,
// and for each secret file that is missing.
func (p *Policy) Warnings() []string { return slices.Clone(p.warnings) }

// Connections bounds what peers can hold open.
type Connections struct {
	Max              int      `toml:"max"`               // Open connections in all.
	PerIdentity      int      `toml:"per_identity"`      // Open connections of one identity.
	PerPrefix        int      `toml:"per_prefix"`        // Open connections from one address prefix.
	Handshakes       int      `toml:"handshakes"`        // Handshakes under way at once.
	HandshakeTimeout Duration `toml:"handshake_timeout"` // Time allowed for a handshake.
	Rate             float64  `toml:"rate"`              // New connections a second from one address prefix.
	Burst            int      `toml:"burst"`             // Such connections at once.
	Keepalive        Duration `toml:"keepalive"`         // The period of pings. A peer that is silent for three periods is dropped.
}

// Subscribers bounds what the relay holds for its readers.
type Subscribers struct {
	Queue      Size    `toml:"queue"`       // Queued for one slow subscriber; at most `total_queue`.
	TotalQueue Size    `toml:"total_queue"` // Queued for all subscribers together.
	MaxFilters int     `toml:"max_filters"` // Subscriptions of one identity, and likewise advertisements.
	Matching   float64 `toml:"matching"`    // The share of a core that one identity's costly filters may take.
}

// RateLimit holds the nested budgets.
type RateLimit struct {
	Mode       Mode           `toml:"mode"`
	Exempt     []netip.Prefix `toml:"exempt"`      // Addresses and prefixes that are free of the per-prefix limits.
	IPv4Prefix int            `toml:"ipv4_prefix"` // IPv4 addresses that share this many leading bits are one prefix.
	IPv6Prefix int            `toml:"ipv6_prefix"` // The same for IPv6.
	Changes    float64        `toml:"changes"`     // Changes a second to one identity's subscriptions and advertisements.
	// Such changes at once. Keep it above twice `subscribers.max_filters`, so that reconnecting clients need not wait.
	ChangesBurst int `toml:"changes_burst"`
	// Each identity's budget. This and the next two apply on top of a credential's allowance, and not to admins.
	Identity Limit `toml:"identity"`
	Sponsor  Limit `toml:"sponsor"` // Shared by the identities of one invite or issuer.
	Prefix   Limit `toml:"prefix"`  // Shared by an address prefix.
}

// A Limit is a budget of events and bytes a second. A rate of 0 sets no limit
// beyond the credential's, and a burst of 0 means one second's worth.
type Limit struct {
	Events    float64 `toml:"events"`     // Events a second, or 0 for no limit.
	Burst     int     `toml:"burst"`      // Events at once, or 0 for one second's worth.
	Bytes     Size    `toml:"bytes"`      // Bytes a second, or 0 for no limit.
	ByteBurst Size    `toml:"byte_burst"` // Bytes at once, or 0 for one second's worth.
}

// A Gate is a check whose only setting is its mode.
type Gate struct {
	Mode Mode `toml:"mode"`
}

// BlackHole bounds the share of a type that one identity may attract.
type BlackHole struct {
	Mode               Mode     `toml:"mode"`
	MaxShare           float64  `toml:"max_share"`            // The share of a type that one identity's subscriptions may match together.
	MaxAdvertisedShare float64  `toml:"max_advertised_share"` // The share of other publishers' events that its advertisements may match.
	Standing           Standing `toml:"standing"`             // What happens to a filter that passed, and later grows past its share.
}

// Floodwatch says whose suspect events are held and not only marked, and how much may be held.
type Floodwatch struct {
	Mode Mode `toml:"mode"`
	Hold Hold `toml:"hold"` // Whose suspect events are held. Those of other publishers are only marked.
	// An event with more different array elements is suspect, and counts as several. 0 turns off both, and the slow start of long lists.
	MaxTags int      `toml:"max_tags"`
	HoldFor Duration `toml:"hold_for"` // How long a held event awaits a decision before it is discarded.
	// Held for one sponsor; at most `hold_total`. Further suspect events are refused temporarily.
	HoldSize  Size `toml:"hold_size"`
	HoldTotal Size `toml:"hold_total"` // Held for all sponsors together.
}

// Ladder says what verdicts for sweeping or flooding bring, and for how long.
type Ladder struct {
	Throttle       Duration `toml:"throttle"`        // How long the first step lasts.
	ThrottleEvents float64  `toml:"throttle_events"` // Events a second that pass meanwhile.
	Quarantine     Duration `toml:"quarantine"`      // How long the second step lasts, in which no event passes.
	List           Duration `toml:"list"`            // How long the third step lasts, in which the id is blacklisted.
	Memory         Duration `toml:"memory"`          // How long after a step's end a verdict counts as a repeat.
}

// Blacklist says which lists judge a connection.
type Blacklist struct {
	Mode      Mode `toml:"mode"`
	Threshold int  `toml:"threshold"` // The total weight of zones at which a client is listed.
	// What a new connection gets when failed zones could have changed the verdict. Live connections stay.
	OnFailure OnFailure `toml:"on_failure"`
	Timeout   Duration  `toml:"timeout"` // The longest wait for DNS.
	Recheck   Duration  `toml:"recheck"` // Time between checks of a live connection. Answers are cached.
	Probe     Duration  `toml:"probe"`   // Time between health probes of a working zone.
	// The least time for which a public zone's clean answer is cached, since public lists count queries. The default costs 288 queries a
	// day for each name.
	MinTTL Duration `toml:"min_ttl"`
	// Addresses, prefixes, ids and domains that are never listed here. They win over `deny` and every zone.
	Allow []blacklist.Entry `toml:"allow"`
	Deny  []blacklist.Entry `toml:"deny"`  // Such entries that are always listed here. The relay's zones do not serve them.
	Serve string            `toml:"serve"` // The relay's own zones are `ip4.`, `ip6.`, `id.` and `domain.` under this name.
	// An outside DNS blocklist (RFC 5782). There is none by default. A zone may appear twice with different `answers`, to weigh them
	// differently. A domain is looked up in full and as its registered domain.
	Zones []blacklist.Zone `toml:"zone,omitempty"`
}

// Config returns the settings for a [blacklist.Checker]. In mode [Off] it has
// no zones, so that not even probes are sent.
func (b Blacklist) Config() blacklist.Config {
	cfg := blacklist.Config{Threshold: b.Threshold, Timeout: time.Duration(b.Timeout), Probe: time.Duration(b.Probe), MinTTL: time.Duration(b.MinTTL)}
	if b.Mode != Off {
		cfg.Zones = b.Zones
	}
	return cfg
}

// Greylist makes an identity that the relay has not seen before wait.
type Greylist struct {
	Mode  Mode     `toml:"mode"`
	Delay Duration `toml:"delay"` // The wait, from the identity's first connection.
}

// Enrolment bounds attempts to enrol, and sets the terms of open enrolment.
type Enrolment struct {
	Rate  float64 `toml:"rate"`  // Attempts to enrol a second from one address prefix, even an exempt one.
	Burst int     `toml:"burst"` // Such attempts at once.
	// Anyone with the token from `weir invite --open` may enrol. The keys below apply only to open enrolment.
	Open bool `toml:"open"`
	// Lets CI jobs or pods enrol with their platform's token, at the relay that has the issuer. The first rule that a token meets
	// applies; there may be 256. `id`, `issuer`, `audience`, `claims` and one grant are required. Removing a rule stops only new jobs,
	// and `weir revoke ID` cuts off its jobs for good.
	OIDC []OIDCRule `toml:"oidc,omitempty"`

	Publish   []string `toml:"publish"`    // Up to 256 grants, each "TYPE" or "TYPE: FILTER".
	Subscribe []string `toml:"subscribe"`  // The same for subscribing.
	PerPrefix int      `toml:"per_prefix"` // New identities a day from one address prefix.
	// Bits of proof of work. One is added each time the last hour's enrolments double past 16.
	Difficulty    int `toml:"difficulty"`
	MaxDifficulty int `toml:"max_difficulty"` // The most that demand can raise it to.
	// The time over which the allowance grows geometrically, renewal by renewal. A permanent refusal starts it again.
	Probation       Duration `toml:"probation"`
	ProbationEvents float64  `toml:"probation_events"` // Events a second at its start.
	Events          float64  `toml:"events"`           // Events a second at its end.
	TTL             Duration `toml:"ttl"`              // The life of each credential.
	Renewable       Duration `toml:"renewable"`        // How long the holder may go on renewing.
}

// Catalog bounds the owned types that a relay holds. A record counts once for each 8 KiB.
type Catalog struct {
	Max         int `toml:"max"`          // In all.
	PerRelay    int `toml:"per_relay"`    // Countersigned by one relay.
	PerSponsor  int `toml:"per_sponsor"`  // Owned under one invite, delegate or other organisation.
	PerIdentity int `toml:"per_identity"` // Owned by one identity that is not an admin.
}
