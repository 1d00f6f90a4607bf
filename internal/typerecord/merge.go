package typerecord

import (
	"bytes"
	"cmp"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/pla"
)

// SameClaim reports whether two records of a name are versions of one owner's type.
func SameClaim(a, b *Type) bool {
	return a.OwnerID() == b.OwnerID() && a.Since.Equal(b.Since) && a.Assigned.Time.Equal(b.Assigned.Time)
}

// Merge returns what a relay holds after it has heard two records of a name, in either
// order. That is a itself if b adds nothing.
func Merge(a, b *Type) *Type {
	if !SameClaim(a, b) {
		if compareClaims(a, b) < 0 {
			return b
		}
		return a
	}
	// An owner and its issuer may each have signed while the other was out of reach.
	latest, confirmed := a, a
	if compareDefinitions(a, b) < 0 {
		latest = b
	}
	if compareConfirmations(a.Issuer, b.Issuer) < 0 {
		confirmed = b
	}
	if compareConfirmations(latest.Issuer, confirmed.Issuer) == 0 {
		return latest
	}
	return latest.withConfirmationOf(confirmed)
}

// compareClaims is positive if a wins. An admin's order comes first. A confirmation comes before
// the date, since an owner and a relay together can write any date. Of one date, the later
// confirmation wins: that is how a type passes to its owner's next key.
func compareClaims(a, b *Type) int {
	if later := a.Assigned.Time.Compare(b.Assigned.Time); later != 0 && identity.SameOrganisation(a.Owner.By, b.Owner.By) {
		return later
	}
	if (a.Issuer == nil) != (b.Issuer == nil) {
		return compareConfirmations(a.Issuer, b.Issuer)
	}
	return cmp.Or(b.Since.Compare(a.Since), compareConfirmations(a.Issuer, b.Issuer),
		bytes.Compare(b.Owner.Signer[:], a.Owner.Signer[:]), compareDefinitions(a, b))
}

func compareDefinitions(a, b *Type) int {
	return cmp.Or(cmp.Compare(a.Version, b.Version), a.Owner.Time.Compare(b.Owner.Time),
		bytes.Compare(a.Owner.Packet, b.Owner.Packet), bytes.Compare(a.Relay.Packet, b.Relay.Packet))
}

func compareConfirmations(a, b *Signature) int {
	if a == nil || b == nil {
		return bytes.Compare(a.signed().Packet, b.signed().Packet)
	}
	return cmp.Or(cmp.Compare(a.First, b.First), bytes.Compare(a.Packet, b.Packet))
}

func (t *Type) withConfirmationOf(other *Type) *Type {
	merged := *t
	merged.Issuer, merged.confirmed = other.Issuer, other.confirmed
	return &merged
}

// Confirm returns t with an issuer's confirmation, which outranks that of held, if there is one.
// It ends with the record, so that it cannot win back a name that has since gone to another.
func (v Verifier) Confirm(now time.Time, issuer *identity.Identity, t, held *Type) (*Type, error) {
	h := pla.Header{Kind: pla.KindConfirmation, Ingress: t.OwnerID(), Type: t.Name, First: uint64(now.UnixNano()), Time: now, Expiry: t.KeptUntil()}
	for _, earlier := range []*Type{t, held} {
		if earlier != nil && earlier.Issuer != nil {
			h.First = max(h.First, earlier.Issuer.First+1)
		}
	}
	body, err := json.Marshal(confirmation{t.Since, [32]byte(t.Relay.Body), t.Assigned.Time})
	if err != nil {
		return nil, err
	}
	signed, err := sign(issuer, h, body)
	if err != nil {
		return nil, err
	}
	signature, err := signed.open(h.Kind)
	if err != nil {
		return nil, err
	}
	confirmed := *t
	v.addConfirmation(now, &confirmed, signature)
	return &confirmed, nil
}
