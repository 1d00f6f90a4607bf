// Package policies loads and checks a relay's policy: a strict TOML file that
// states what differs from one of the presets. docs/policy.md describes each
// key; the fields here are named after them.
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
	Connections Connections    `toml:"connections"`
	Subscribers Subscribers    `toml:"subscribers"`
	RateLimit   RateLimit      `toml:"ratelimit"`
	Schema      Gate           `toml:"schema"`
	BlackHole   BlackHole      `toml:"blackhole"`
	Floodwatch  Floodwatch     `toml:"floodwatch"`
	Ladder      Ladder         `toml:"ladder"`
	Blacklist   Blacklist      `toml:"blacklist"`
	DNS         DNS            `toml:"dns"`
	Greylist    Greylist       `toml:"greylist"`
	Enrolment   Enrolment      `toml:"enrolment"`
	Mesh        Mesh           `toml:"mesh"`
	Catalog     Catalog        `toml:"catalog"`
	Retention   LocalRetention `toml:"retention"`
	Current     Current        `toml:"current"`
	MQTT        MQTT           `toml:"mqtt"`
	Web         Web            `toml:"web"`

	types    []typeTable          // as the file states them
	resolved map[string]*resolved // by name, with what each inherits
	warnings []string
}

// Warnings returns a sentence for each setting in the file that has no effect,
// and for each secret file that is missing.
func (p *Policy) Warnings() []string { return slices.Clone(p.warnings) }

// Connections bounds what peers can hold open.
type Connections struct {
	Max              int      `toml:"max"`
	PerIdentity      int      `toml:"per_identity"`
	PerPrefix        int      `toml:"per_prefix"`
	Handshakes       int      `toml:"handshakes"` // under way at once
	HandshakeTimeout Duration `toml:"handshake_timeout"`
	Rate             float64  `toml:"rate"` // new connections a second from one address prefix
	Burst            int      `toml:"burst"`
	Keepalive        Duration `toml:"keepalive"` // a peer silent for three periods is dropped
}

// Subscribers bounds what the relay holds for its readers.
type Subscribers struct {
	Queue      Size    `toml:"queue"`
	TotalQueue Size    `toml:"total_queue"`
	MaxFilters int     `toml:"max_filters"` // an identity's subscriptions, and likewise its advertisements
	Matching   float64 `toml:"matching"`    // the cores that one identity's costly filters may take
}

// RateLimit holds the nested budgets.
type RateLimit struct {
	Mode         Mode           `toml:"mode"`
	Exempt       []netip.Prefix `toml:"exempt"` // free of the per-prefix limits
	IPv4Prefix   int            `toml:"ipv4_prefix"`
	IPv6Prefix   int            `toml:"ipv6_prefix"`
	Changes      float64        `toml:"changes"` // to an identity's subscriptions and advertisements, a second
	ChangesBurst int            `toml:"changes_burst"`
	Identity     Limit          `toml:"identity"`
	Sponsor      Limit          `toml:"sponsor"` // shared by the identities of one invite or issuer
	Prefix       Limit          `toml:"prefix"`
}

// A Limit is a budget of events and bytes a second. A rate of 0 sets no limit
// beyond the credential's, and a burst of 0 means one second's worth.
type Limit struct {
	Events    float64 `toml:"events"`
	Burst     int     `toml:"burst"`
	Bytes     Size    `toml:"bytes"`
	ByteBurst Size    `toml:"byte_burst"`
}

// A Gate is a check whose only setting is its mode.
type Gate struct {
	Mode Mode `toml:"mode"`
}

// BlackHole bounds the share of a type that one identity may attract.
type BlackHole struct {
	Mode               Mode     `toml:"mode"`
	MaxShare           float64  `toml:"max_share"`
	MaxAdvertisedShare float64  `toml:"max_advertised_share"`
	Standing           Standing `toml:"standing"`
}

// Floodwatch says whose suspect events are held and not only marked, and how much may be held.
type Floodwatch struct {
	Mode      Mode     `toml:"mode"`
	Hold      Hold     `toml:"hold"`
	MaxTags   int      `toml:"max_tags"`
	HoldFor   Duration `toml:"hold_for"`
	HoldSize  Size     `toml:"hold_size"` // for each sponsor
	HoldTotal Size     `toml:"hold_total"`
}

// Ladder says what verdicts for sweeping or flooding bring, and for how long.
type Ladder struct {
	Throttle       Duration `toml:"throttle"`
	ThrottleEvents float64  `toml:"throttle_events"` // a second, while throttled
	Quarantine     Duration `toml:"quarantine"`
	List           Duration `toml:"list"`
	Memory         Duration `toml:"memory"` // after a step's end, within which a verdict is a repeat
}

// Blacklist says which lists judge a connection.
type Blacklist struct {
	Mode      Mode              `toml:"mode"`
	Threshold int               `toml:"threshold"`
	OnFailure OnFailure         `toml:"on_failure"`
	Timeout   Duration          `toml:"timeout"`
	Recheck   Duration          `toml:"recheck"` // between checks of a live connection
	Probe     Duration          `toml:"probe"`
	MinTTL    Duration          `toml:"min_ttl"` // of a public zone's clean answer
	Allow     []blacklist.Entry `toml:"allow"`
	Deny      []blacklist.Entry `toml:"deny"`
	Serve     string            `toml:"serve"` // the name above the relay's own zones
	Zones     []blacklist.Zone  `toml:"zone,omitempty"`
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
	Delay Duration `toml:"delay"`
}

// Enrolment bounds attempts to enrol, and sets the terms of open enrolment.
type Enrolment struct {
	Rate  float64    `toml:"rate"` // attempts a second from one address prefix, exempt or not
	Burst int        `toml:"burst"`
	Open  bool       `toml:"open"`
	OIDC  []OIDCRule `toml:"oidc,omitempty"`

	// The rest holds for open enrolment only.
	Publish         []string `toml:"publish"` // grants, as identity.ParseGrant reads them
	Subscribe       []string `toml:"subscribe"`
	PerPrefix       int      `toml:"per_prefix"` // identities a day
	Difficulty      int      `toml:"difficulty"` // in bits of proof of work
	MaxDifficulty   int      `toml:"max_difficulty"`
	Probation       Duration `toml:"probation"`
	ProbationEvents float64  `toml:"probation_events"` // a second, when probation starts
	Events          float64  `toml:"events"`           // a second, once it is over
	TTL             Duration `toml:"ttl"`
	Renewable       Duration `toml:"renewable"`
}

// Catalog bounds the owned types that a relay holds. A record counts once for each 8 KiB.
type Catalog struct {
	Max         int `toml:"max"`
	PerRelay    int `toml:"per_relay"`    // that countersigned them
	PerSponsor  int `toml:"per_sponsor"`  // an invite, a delegated issuer or another organisation
	PerIdentity int `toml:"per_identity"` // other than an admin
}
