package authority

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"math"
	"math/bits"
	"net/netip"
	"slices"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/pow"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
)

const (
	// openInvite labels every open enrolment, so that they share a sponsor's budget and
	// can be revoked together.
	openInvite    = "open"
	challengeLife = 30 * time.Minute
	// freeEnrolments is the enrolments an hour that need no extra work.
	freeEnrolments = 16
)

// openEnrolments is the state of open enrolment. Challenges are not stored: each carries its
// own end and difficulty, under a MAC that binds it to one key.
type openEnrolments struct {
	secret [32]byte
	recent []enrolment // of the last day
}

type enrolment struct {
	at      time.Time
	network string
}

func (o *openEnrolments) count(at time.Time, network string) {
	o.recent = append(o.recent, enrolment{at, network})
}

// demand returns the enrolments of the last hour, and of the last day from one network.
func (o *openEnrolments) demand(now time.Time, network string) (lastHour, fromNetwork int) {
	o.recent = slices.DeleteFunc(o.recent, func(a enrolment) bool { return now.Sub(a.at) >= 24*time.Hour })
	for _, a := range o.recent {
		if now.Sub(a.at) < time.Hour {
			lastHour++
		}
		if a.network == network {
			fromNetwork++
		}
	}
	return lastHour, fromNetwork
}

func (o *openEnrolments) challenge(end int64, difficulty int, key ed25519.PublicKey) []byte {
	stamp := binary.BigEndian.AppendUint64(nil, uint64(end))
	mac := hmac.New(sha256.New, o.secret[:])
	mac.Write(slices.Concat(stamp, []byte{byte(difficulty)}, key))
	return mac.Sum(stamp)
}

// accepts allows work one bit short, since demand may have risen while it was done.
func (o *openEnrolments) accepts(now time.Time, w *wire.Work, difficulty int, key ed25519.PublicKey) bool {
	if w == nil || len(w.Challenge) < 8 || w.Bits < max(0, difficulty-1) || w.Bits > math.MaxUint8 {
		return false
	}
	end := int64(binary.BigEndian.Uint64(w.Challenge))
	return now.Unix() < end && hmac.Equal(w.Challenge, o.challenge(end, w.Bits, key)) && pow.Check(w.Challenge, w.Bits, w.Nonce)
}

func (a *Authority) enrolOpenly(now time.Time, t *Trust, addr netip.Addr, n newcomer, request *wire.Enrolment) (*identity.Credential, *wire.Refusal) {
	policy := a.setup.Policy.Load()
	rules, network := &policy.Enrolment, policy.RateLimit.Network(addr).String()
	if !rules.Open {
		return nil, wire.Refuse(wire.NotGranted, "this relay does not enrol strangers; ask its operator for a token of your own")
	}
	if request.Name != "" {
		return nil, wire.Refuse(wire.Invalid, "open enrolment gives a name of its own; leave out --name")
	}
	lastHour, fromNetwork := a.open.demand(now, network)
	if fromNetwork >= rules.PerPrefix {
		return nil, wire.Defer(wire.Rate, time.Hour, "this network has enrolled its %d identities for the day; try again tomorrow", rules.PerPrefix)
	}
	difficulty := min(rules.MaxDifficulty, rules.Difficulty+bits.Len(uint(lastHour/freeEnrolments)))
	if !a.open.accepts(now, request.Work, difficulty, n.key) {
		r := wire.Defer(wire.Rate, 0, "open enrolment takes a proof of work of %d bits; solve it and ask again", difficulty)
		r.Work = &wire.Work{Challenge: a.open.challenge(now.Add(challengeLife).Unix(), difficulty, n.key), Bits: difficulty}
		return nil, r
	}
	terms := admin.Terms{
		Name: "guest-" + identity.IDOf(n.key).String()[:10], Publish: rules.Publish, Subscribe: rules.Subscribe,
		TTL: admin.Seconds(time.Duration(rules.TTL).Seconds()), Renewable: admin.Seconds(time.Duration(rules.Renewable).Seconds()),
	}
	if !a.freeForStranger(now, t, terms.Name, openInvite) {
		return nil, wire.Refuse(wire.NotGranted, "the name %q, which goes with this key, is taken; enrol again, with a new key", terms.Name)
	}
	claims, err := terms.Claims(now)
	claims.Invite, claims.Allowance, claims.Custodian = openInvite, a.probation(now, now), n.custodian
	var cred *identity.Credential
	if err == nil {
		cred, err = t.issuer.Issue(n.key, claims)
	}
	if err != nil {
		return nil, wire.Refuse(wire.NotGranted, "the relay cannot issue what its policy promises: %v", err)
	}
	if r := a.addHolder(now, addr, cred, nil, network); r != nil {
		return nil, r
	}
	a.open.count(now, network)
	return cred, nil
}

// probation returns the allowance of a guest that has been clean since a time.
func (a *Authority) probation(now, cleanSince time.Time) identity.Allowance {
	rules := &a.setup.Policy.Load().Enrolment
	served := 0.0
	if !cleanSince.IsZero() {
		served = min(1, float64(max(0, now.Sub(cleanSince))+1)/float64(rules.Probation+1))
	}
	events := rules.ProbationEvents * math.Pow(rules.Events/rules.ProbationEvents, served)
	return identity.Allowance{Events: events, Bytes: events * (4 << 10)}
}

// NoteRefusal starts a guest's probation again if it has done wrong.
func (a *Authority) NoteRefusal(now time.Time, cred *identity.Credential, reason wire.Reason) {
	switch reason {
	case wire.NotGranted, wire.BlackHole, wire.Schema, wire.TooLarge, wire.BadSignature, wire.Malformed:
		if h := a.register.get(cred.ID()); h.EnrolledBy == openInvite && now.Sub(h.CleanSince) > time.Minute {
			a.register.note(cred.ID(), "", func(h *holder) { h.CleanSince = now })
		}
	}
}
