package recording

import (
	"fmt"
	"time"

	"github.com/weir-relay/weir/blacklist"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

// A recordedConn is a recorded connection. The gate may refuse one that the relay kept; its
// events then share that refusal until it is let in.
type recordedConn struct {
	simulatedConn
	state
	recordingReplay *recordingReplay
	segment         uint64 // where it was first seen
	cred            *identity.Credential

	identified, welcomed bool // on the connection as it now is
	refusal              *wire.Refusal
	retry                time.Time
	stalled              map[string]*stream // by type, those that the relay stopped
}

// play takes any record that is part of a connection's state.
func (c *recordedConn) play(rec *record) error {
	switch {
	case rec.Op == opIdentify && rec.Shown != nil:
		if err := c.takeCredential(rec); err != nil {
			return err
		}
	case rec.Op == opClaim && c.cred != nil:
		if err := rec.readClaim(); err != nil {
			return err
		}
	case rec.Op == opEnded:
		delete(c.refused, rec.Subject)
	case rec.Op != opConnect && (rec.Op != opListing || rec.Listing == nil):
		return nil
	}
	c.note(rec)
	// What is carried over goes at its own pace, lest it all meet the budgets at once.
	at := rec.Time
	if !rec.Carried {
		at = c.now()
	}
	c.apply(at, rec)
	return nil
}

func (r *record) readClaim() error {
	var packet pla.Packet
	if packet.Parse(r.Packet) != nil {
		return errDamaged
	}
	r.expiry = packet.Expiry
	if packet.Kind == pla.KindAdvertisement {
		r.advertises = packet.Type
	}
	return nil
}

// takeCredential verifies a credential, and gives its holder what the connection has met so far.
func (c *recordedConn) takeCredential(rec *record) error {
	roots, _ := identity.NewRoots(rec.Shown.Roots...).With(rec.Time, rec.Shown.Statements)
	cred, err := roots.Verify(rec.Shown.Credential)
	if err != nil {
		return fmt.Errorf("%w (its credential does not verify)", errDamaged)
	}
	renewal, unidentified := c.cred != nil, c.client
	c.cred = cred
	if renewal {
		return nil
	}
	c.client = c.replay.client(cred.ID(), cred.Name())
	if c.peer == nil && cred.Has(identity.RoleAdmin) {
		c.apply(rec.Time, c.connect) // an admin uses the bypass where its address is refused
	} else {
		c.client.inherit(unidentified)
	}
	return nil
}

func (c *recordedConn) apply(at time.Time, rec *record) {
	var r *wire.Refusal
	switch {
	case rec.Op == opConnect:
		c.close()
		c.identified, c.welcomed = false, false
		r = c.dial(at, rec.Address, c.cred != nil && c.cred.Has(identity.RoleAdmin))
	case c.peer == nil:
	case rec.Op == opIdentify && c.identified:
		c.peer.Renew(at, c.cred)
	case rec.Op == opIdentify:
		c.identified, r = true, c.peer.Identify(at, c.cred, rec.Shown.Ingress, rec.Shown.FirstSeen)
	case rec.Op == opListing:
		r = c.peer.CheckListing(at, c.verdict(rec.Listing), c.welcomed)
		if r == nil && c.identified && !c.welcomed {
			c.welcomed = true
			c.grant(c.peer.Credit(at))
		}
	case rec.Op == opClaim && c.welcomed:
		var packet pla.Packet
		_ = packet.Parse(rec.Packet) // readClaim has done so before
		at = later(at, c.cred.Claims().IssuedAt)
		c.shiftHeader(&packet.Header, at.Sub(rec.Time))
		r = c.change(at, &packet)
		if c.peer != nil {
			r = nil // only the claim is refused
		}
	}
	if r != nil {
		c.end(r)
	}
}

func (c *recordedConn) end(r *wire.Refusal) {
	c.close()
	c.refusal, c.retry = r, c.replay.now.Add(max(r.Retry(), time.Second))
}

// shiftHeader makes a header as it would be if it were signed later.
func (c *recordedConn) shiftHeader(h *pla.Header, delay time.Duration) {
	h.Credential, h.Time, h.Expiry = c.cred.Hash(), h.Time.Add(delay), h.Expiry.Add(delay)
}

// verdict judges by the policy's own entries, and else as the relay's lists and zones did.
func (c *recordedConn) verdict(l *listing) blacklist.Verdict {
	v := c.replay.listing(c.peer.Subject())
	switch {
	case l.Allowed && l.Source != fromPolicy: // `weir allow` beats a deny entry
	case v.ByEntry, l.Source == fromPolicy, l.Source == fromZone && !c.recordingReplay.asksZones:
		return v
	}
	v = blacklist.Verdict{Reason: l.Reason, ByAddress: l.ByAddress, Allowed: l.Allowed}
	for _, status := range []blacklist.Status{blacklist.Listed, blacklist.Unknown} {
		if l.Status == status.String() {
			v.Status = status
		}
	}
	return v
}

// blocked returns why the SDK would send no event of a type. Like the SDK, it
// connects again after a temporary refusal.
func (c *recordedConn) blocked(eventType string) *wire.Refusal {
	if c.peer == nil && c.refusal != nil && c.refusal.Temporary && !c.replay.now.Before(c.retry) {
		for _, rec := range c.records(c.replay.now) {
			c.apply(c.now(), rec)
		}
	}
	if c.peer == nil {
		return c.refusal
	}
	if len(c.refused) == 0 {
		return nil
	}
	var why *wire.Refusal
	for _, rec := range c.records(c.replay.now) {
		if rec.advertises != "" && event.Includes(rec.advertises, eventType) {
			why = c.refused[rec.Subject]
			if why == nil {
				break
			}
		}
	}
	return why
}

// expire does what a live connection's pings do.
func (c *recordedConn) expire() {
	if c.peer != nil && c.welcomed {
		c.peer.Expire(c.replay.now)
	}
	c.forgetExpired(c.replay.now)
}
