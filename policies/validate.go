package policies

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/weir-relay/weir/blacklist"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/pow"
	"github.com/weir-relay/weir/internal/spelling"
	"github.com/weir-relay/weir/internal/units"
	"github.com/weir-relay/weir/internal/wire"
)

// These bounds are far beyond any use, and keep arithmetic from overflowing.
const (
	maxCount  = 1_000_000_000
	maxRate   = 1e12
	maxWeight = 1_000_000
	maxPeriod = Duration(24 * time.Hour)
	maxAge    = 36500 * maxPeriod
)

// These are the bounds of what a credential can hold.
const (
	minAllowance = 1e-6
	maxGrants    = 256
)

// Validate reports the first bad value in a Policy that Go code has changed.
// [Load] and [Parse] return only valid ones.
func (p *Policy) Validate() error {
	if f := p.check(); f != nil {
		return fmt.Errorf("policy: %s: %s", string(f.key), f.problem)
	}
	return nil
}

func (p *Policy) check() *fault {
	return cmp.Or(
		p.Connections.check("connections"),
		p.Subscribers.check("subscribers"),
		p.RateLimit.check("ratelimit"),
		p.Schema.Mode.check("schema"),
		p.BlackHole.check("blackhole"),
		p.Floodwatch.check("floodwatch"),
		p.Ladder.check("ladder"),
		p.Blacklist.check("blacklist"),
		p.DNS.check("dns", p.Blacklist.Serve),
		p.Greylist.check("greylist"),
		p.Enrolment.check("enrolment"),
		p.Mesh.check("mesh"),
		p.Catalog.check("catalog"),
		p.Retention.check("retention"),
		p.Current.check("current"),
		p.MQTT.check("mqtt"),
		p.Web.check("web"),
		p.checkTypes("type"),
	)
}

func (m Mode) check(table key) *fault {
	return among(table.child("mode"), m, Enforce, Observe, Off)
}

func (c Catalog) check(k key) *fault {
	return cmp.Or(
		between(k.child("max"), c.Max, 0, maxCount),
		between(k.child("per_relay"), c.PerRelay, 0, maxCount),
		between(k.child("per_sponsor"), c.PerSponsor, 0, maxCount),
		between(k.child("per_identity"), c.PerIdentity, 0, maxCount),
	)
}

func (c Connections) check(k key) *fault {
	return cmp.Or(
		between(k.child("max"), c.Max, 1, maxCount),
		between(k.child("per_identity"), c.PerIdentity, 1, maxCount),
		between(k.child("per_prefix"), c.PerPrefix, 1, maxCount),
		between(k.child("handshakes"), c.Handshakes, 1, maxCount),
		between(k.child("handshake_timeout"), c.HandshakeTimeout, Duration(time.Millisecond), maxPeriod),
		positive(k.child("rate"), c.Rate, maxRate),
		between(k.child("burst"), c.Burst, 1, maxCount),
		between(k.child("keepalive"), c.Keepalive, Duration(time.Second), maxPeriod),
	)
}

func (s Subscribers) check(k key) *fault {
	return cmp.Or(
		between(k.child("queue"), s.Queue, 1<<20, units.MaxSize),
		between(k.child("total_queue"), s.TotalQueue, 1<<20, units.MaxSize),
		between(k.child("max_filters"), s.MaxFilters, 1, maxCount),
		between(k.child("matching"), s.Matching, 0.01, 1),
		notAbove(k, "queue", s.Queue, "total_queue", s.TotalQueue),
	)
}

func (r RateLimit) check(k key) *fault {
	return cmp.Or(
		r.Mode.check(k),
		each(k.child("exempt"), r.Exempt, func(k key, p netip.Prefix) *fault {
			return require(k, p.IsValid() && p == p.Masked() && !p.Addr().Is4In6(), "the prefix is invalid, IPv4-mapped or has bits set beyond its length; use one such as 10.0.0.0/8")
		}),
		between(k.child("ipv4_prefix"), r.IPv4Prefix, 1, 32),
		between(k.child("ipv6_prefix"), r.IPv6Prefix, 1, 128),
		positive(k.child("changes"), r.Changes, maxRate),
		between(k.child("changes_burst"), r.ChangesBurst, 1, maxCount),
		r.Identity.check(k.child("identity")),
		r.Sponsor.check(k.child("sponsor")),
		r.Prefix.check(k.child("prefix")),
	)
}

func (l Limit) check(k key) *fault {
	return cmp.Or(
		between(k.child("events"), l.Events, 0, maxRate),
		between(k.child("burst"), l.Burst, 0, maxCount),
		between(k.child("bytes"), l.Bytes, 0, units.MaxSize),
		between(k.child("byte_burst"), l.ByteBurst, 0, units.MaxSize),
	)
}

func (b BlackHole) check(k key) *fault {
	return cmp.Or(
		b.Mode.check(k),
		positive(k.child("max_share"), b.MaxShare, 1),
		positive(k.child("max_advertised_share"), b.MaxAdvertisedShare, 1),
		among(k.child("standing"), b.Standing, Report, Cut),
	)
}

func (f Floodwatch) check(k key) *fault {
	return cmp.Or(
		f.Mode.check(k),
		f.Hold.check(k),
		between(k.child("max_tags"), f.MaxTags, 0, event.MaxSize),
		between(k.child("hold_for"), f.HoldFor, Duration(time.Second), Duration(wire.MaxHold)),
		between(k.child("hold_size"), f.HoldSize, 1<<10, units.MaxSize),
		between(k.child("hold_total"), f.HoldTotal, 1<<10, units.MaxSize),
		notAbove(k, "hold_size", f.HoldSize, "hold_total", f.HoldTotal),
	)
}

func (h Hold) check(k key) *fault {
	return among(k.child("hold"), h, HoldStrangers, HoldEveryone, HoldNobody)
}

func (l Ladder) check(k key) *fault {
	const second = Duration(time.Second)
	return cmp.Or(
		between(k.child("throttle"), l.Throttle, second, maxAge),
		positive(k.child("throttle_events"), l.ThrottleEvents, maxRate),
		between(k.child("quarantine"), l.Quarantine, second, maxAge),
		between(k.child("list"), l.List, second, maxAge),
		between(k.child("memory"), l.Memory, second, maxAge),
	)
}

func (b Blacklist) check(k key) *fault {
	seen := names{}
	return cmp.Or(
		b.Mode.check(k),
		between(k.child("threshold"), b.Threshold, 1, maxWeight),
		among(k.child("on_failure"), b.OnFailure, Allow, Refuse),
		between(k.child("timeout"), b.Timeout, Duration(time.Millisecond), Duration(time.Minute)),
		between(k.child("recheck"), b.Recheck, Duration(time.Millisecond), maxPeriod),
		between(k.child("probe"), b.Probe, Duration(time.Millisecond), maxPeriod),
		between(k.child("min_ttl"), b.MinTTL, 0, Duration(time.Hour)),
		each(k.child("allow"), b.Allow, parsed),
		each(k.child("deny"), b.Deny, parsed),
		checkZoneName(k.child("serve"), b.Serve),
		require(k.child("serve"), len(b.Serve) <= 253-64-len("ip6."), "the name leaves no room for a query; use at most 185 characters"),
		each(k.child("zone"), b.Zones, checkZone),
		each(k.child("zone"), b.Zones, func(k key, z blacklist.Zone) *fault {
			// One list may appear twice, to weigh its answers differently.
			id := fmt.Sprint(plainName(z.Name), z.Checks, z.Server, z.Answers, z.Mask)
			return require(k.child("name"), seen.add(id), "this zone is given twice and would count twice; remove one, or give them different answers")
		}),
	)
}

func checkZone(k key, z blacklist.Zone) *fault {
	return cmp.Or(
		checkZoneName(k.child("name"), z.Name),
		checkServer(k.child("server"), cmp.Or(z.Server, "localhost")), // none means the system's
		require(k.child("checks"), len(z.Checks) > 0, `the zone checks nothing; list "address", "identity" or "domain"`),
		each(k.child("checks"), z.Checks, func(k key, kind blacklist.Kind) *fault {
			return among(k, kind, blacklist.Address, blacklist.Identity, blacklist.Domain)
		}),
		between(k.child("weight"), z.Weight, -maxWeight, maxWeight),
		require(k.child("weight"), z.Weight != 0, "a weight of 0 never counts; use 1, or a negative weight for an allowlist"),
		each(k.child("answers"), z.Answers, parsed),
		each(k.child("errors"), z.Errors, parsed),
		require(k.child("label"), len(z.Label) <= 80 && !strings.ContainsFunc(z.Label, unicode.IsControl), "clients are shown this label; keep it to one line of at most 80 bytes"),
	)
}

var dnsName = regexp.MustCompile(`^([A-Za-z0-9_-]{1,63}\.)*[A-Za-z_][A-Za-z0-9_-]{0,62}\.?$`)

// checkZoneName never repeats the name, which can hold a secret.
func checkZoneName(k key, name string) *fault {
	const longest = 253 - 64 // leaves room for an IPv6 address
	return cmp.Or(
		require(k, name != "", `the name is missing; give one such as "bl.example"`),
		require(k, dnsName.MatchString(name), `this is not a DNS name; write one such as "bl.example", and give filters and weights their own keys`),
		require(k, len(name) <= longest, fmt.Sprintf("the name leaves no room for a query; use at most %d characters", longest)),
	)
}

func checkServer(k key, server string) *fault {
	host, port, err := net.SplitHostPort(server)
	if err != nil {
		host, port = strings.TrimSuffix(strings.TrimPrefix(server, "["), "]"), "53"
	}
	_, notAddress := netip.ParseAddr(host)
	n, notPort := strconv.ParseUint(port, 10, 16)
	ok := (notAddress == nil || dnsName.MatchString(host)) && notPort == nil && n > 0
	return require(k, ok, `this is not a server; write a host with an optional port, as in "192.0.2.53" or "[2001:db8::53]:5353"`)
}

func (g Greylist) check(k key) *fault {
	return cmp.Or(
		g.Mode.check(k),
		between(k.child("delay"), g.Delay, Duration(time.Millisecond), maxPeriod),
	)
}

func (e Enrolment) check(k key) *fault {
	return cmp.Or(
		positive(k.child("rate"), e.Rate, maxRate),
		between(k.child("burst"), e.Burst, 1, maxCount),
		checkOIDC(k.child("oidc"), e.OIDC),
		checkGrants(k.child("publish"), e.Publish),
		checkGrants(k.child("subscribe"), e.Subscribe),
		require(k.child("open"), !e.Open || len(e.Publish)+len(e.Subscribe) > 0, `those who enrol could do nothing; give them grants, as in publish = ["report"]`),
		between(k.child("per_prefix"), e.PerPrefix, 1, maxCount),
		between(k.child("difficulty"), e.Difficulty, 0, pow.MaxBits),
		between(k.child("max_difficulty"), e.MaxDifficulty, 0, pow.MaxBits),
		notAbove(k, "difficulty", e.Difficulty, "max_difficulty", e.MaxDifficulty),
		between(k.child("probation"), e.Probation, 0, maxAge),
		between(k.child("probation_events"), e.ProbationEvents, minAllowance, maxRate),
		between(k.child("events"), e.Events, minAllowance, maxRate),
		notAbove(k, "probation_events", e.ProbationEvents, "events", e.Events),
		between(k.child("ttl"), e.TTL, Duration(time.Second), maxAge),
		between(k.child("renewable"), e.Renewable, 0, maxAge),
	)
}

func checkGrants(k key, grants []string) *fault {
	return cmp.Or(
		require(k, len(grants) <= maxGrants, fmt.Sprintf("a credential holds at most %d grants each way; grant a parent type", maxGrants)),
		each(k, grants, func(k key, text string) *fault {
			_, err := identity.ParseGrant(text)
			return wrap(k, err)
		}),
	)
}

func (p *Policy) checkTypes(k key) *fault {
	seen := names{}
	return each(k, p.types, func(k key, t typeTable) *fault {
		return cmp.Or(
			require(k.child("name"), t.Name != "", `the type has no name; add one, as in name = "alert.fire"`),
			require(k.child("name"), t.Name != event.AnyType, "the top-level tables hold the settings for every type; move these there"),
			wrap(k.child("name"), event.CheckType(t.Name)),
			require(k.child("name"), seen.add(t.Name), fmt.Sprintf("the type %q is declared twice; merge the two tables", t.Name)),
			t.check(k),
		)
	})
}

func (t *typeTable) check(k key) *fault {
	// Laid over valid settings, an override is checked by the rules for those.
	r := Rules{SchemaMode: Off, Floodwatch: Off, Hold: HoldNobody, RateMode: Off, BlackHole: BlackHole{Off, 1, 1, Report}}
	t.apply(&r)
	age, size := Duration(0), Size(defaultRetainSize)
	override(&age, t.Retain)
	override(&size, t.RetainSize)
	_, notID := identity.ParseID(r.Owner)
	f := cmp.Or(
		require(k.child("owner"), r.Owner == "" || notID == nil, "the owner is not an id; give that of a party, an issuer or a root"),
		between(k.child("retain"), cmp.Or(age, maxAge), Duration(time.Second), maxAge),
		between(k.child("retain_size"), size, minRetainSize, units.MaxSize),
		t.checkKey(k),
		t.checkTopic(k.child("topic")),
		r.SchemaMode.check(k.child("schema")),
		r.Floodwatch.check(k.child("floodwatch")),
		r.Hold.check(k.child("floodwatch")),
		between(k.child("floodwatch").child("max_tags"), r.MaxTags, 0, event.MaxSize),
		r.BlackHole.check(k.child("blackhole")),
		r.RateMode.check(k.child("ratelimit")),
		t.RateLimit.over(Limit{}).check(k.child("ratelimit")),
	)
	for _, name := range slices.Sorted(maps.Keys(t.Attributes)) {
		f = cmp.Or(f, t.Attributes[name].check(k.child("attributes").child(name), name))
	}
	return f
}

type names map[string]bool

// add reports whether a name is new.
func (n names) add(name string) bool {
	isNew := !n[name]
	n[name] = true
	return isNew
}

func require(k key, ok bool, problem string) *fault {
	if ok {
		return nil
	}
	return &fault{key: k, problem: problem}
}

func wrap(k key, err error) *fault {
	if err == nil {
		return nil
	}
	return faultf(k, "%v", err)
}

func each[T any](k key, items []T, check func(key, T) *fault) *fault {
	for i, item := range items {
		if f := check(k.item(i), item); f != nil {
			return f
		}
	}
	return nil
}

// parsed refuses the zero value of a type whose others come from a parser.
func parsed[T comparable](k key, v T) *fault {
	var zero T
	return require(k, v != zero, "the item is empty; fill it with UnmarshalText")
}

func between[T cmp.Ordered](k key, v, low, high T) *fault {
	if v >= low && v <= high { // false for NaN
		return nil
	}
	return faultf(k, "%v is out of range; use a value from %v to %v", v, low, high)
}

// notAbove orders two keys of a table, of which a file may state either.
func notAbove[T cmp.Ordered](table key, lowName string, low T, highName string, high T) *fault {
	if low <= high {
		return nil
	}
	f := faultf(table.child(highName), "%s (%v) is above %s (%v); lower %[1]s or raise %[3]s", lowName, low, highName, high)
	f.other = table.child(lowName)
	return f
}

func positive(k key, v, high float64) *fault {
	if v > 0 && v <= high {
		return nil
	}
	return faultf(k, "%v is out of range; use a number above 0 and at most %v", v, high)
}

func among[T ~string](k key, v T, choices ...T) *fault {
	if slices.Contains(choices, v) {
		return nil
	}
	var quoted []string
	for _, choice := range choices {
		quoted = append(quoted, strconv.Quote(string(choice)))
	}
	return faultf(k, "%.40q is not a choice; use %s", v, spelling.List(quoted, "or"))
}
