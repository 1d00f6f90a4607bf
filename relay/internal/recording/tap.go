package recording

import (
	"bytes"
	"math"
	"net/netip"
	"sync"
	"time"

	"github.com/weir-relay/weir/blacklist"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
)

// A Tap records one connection. It is safe for concurrent use, and the nil Tap does nothing.
type Tap struct {
	recorder *Recorder
	conn     uint64

	mu      sync.Mutex
	closed  bool // in the recording, which it may be before its time
	listing listing
}

// Connect starts the record of a connection that the gate has let in. The Tap must be closed.
func (r *Recorder) Connect(now time.Time, addr netip.Addr) *Tap {
	if r == nil {
		return nil
	}
	t := &Tap{recorder: r, conn: r.conns.Add(1)}
	t.closed = !r.add(&record{Op: opConnect, Time: now, Conn: t.conn, Address: addr}, queueRoom)
	return t
}

// add gives up on the connection once it has lost more than a packet.
func (t *Tap) add(rec *record) {
	t.mu.Lock()
	defer t.mu.Unlock()
	rec.Conn = t.conn
	switch {
	case t.closed:
		t.recorder.add(rec, 0) // counts it as lost
	case rec.Op == opPublish:
		t.recorder.add(rec, bulkRoom)
	case !t.recorder.add(rec, queueRoom):
		t.close(rec.Time)
	}
}

// Identify records the credential that a client is taken in with, or its renewal.
func (t *Tap) Identify(now time.Time, cred *identity.Credential, firstSeen time.Time, trust *authority.Trust) {
	if t == nil {
		return
	}
	s := &shownCredential{Credential: cred.String(), Roots: trust.Roots.Keys(), Ingress: trust.Self.ID(), FirstSeen: firstSeen}
	if _, foreign := cred.Voucher(); foreign {
		s.Statements = trust.Statements
	}
	t.add(&record{Op: opIdentify, Time: now, Shown: s})
}

// Listing records what the lists say, if that is news.
func (t *Tap) Listing(now time.Time, v blacklist.Verdict) {
	if t == nil {
		return
	}
	l := listing{Status: v.Status.String(), Reason: v.Reason, ByAddress: v.ByAddress, Allowed: v.Allowed}
	if len(v.Zones) > 0 {
		l.Source = fromZone
	} else if v.ByEntry {
		l.Source = fromPolicy
	}
	t.mu.Lock()
	news := l != t.listing && !t.closed
	t.listing = l
	t.mu.Unlock()
	if news {
		t.add(&record{Op: opListing, Time: now, Listing: &l})
	}
}

// Claim records a change to a subscription or an advertisement, before it is judged.
func (t *Tap) Claim(now time.Time, p *pla.Packet) {
	if t == nil || p.Kind != pla.KindSubscription && p.Kind != pla.KindAdvertisement {
		return
	}
	withdraw := bytes.HasPrefix(p.Leaves[0].Data, []byte{wire.OpWithdraw})
	t.add(&record{Op: opClaim, Time: now, Subject: p.Stream, Withdraw: withdraw, Packet: bytes.Clone(p.Bytes()), expiry: p.Expiry})
}

// Ended records that a claim was refused or cut.
func (t *Tap) Ended(subject pla.StreamID) {
	if t != nil {
		t.add(&record{Op: opEnded, Time: time.Now(), Subject: subject})
	}
}

// Publish records a packet of events that came at now, with the next number that its
// ack left undecided, or else its rejection.
func (t *Tap) Publish(now time.Time, b *admission.Burst, next uint64, rejected *wire.Refusal) {
	if t != nil && b.Kind == pla.KindEvents {
		t.add(&record{Op: opPublish, Time: now, Packet: bytes.Clone(b.Bytes()), Resume: b.Resume, Atomic: b.Atomic, Next: next, Rejected: rejected})
	}
}

// Close records the end of the connection.
func (t *Tap) Close(now time.Time) {
	if t != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.close(now)
	}
}

// close always finds room, since there is only one for each connection that did.
func (t *Tap) close(now time.Time) {
	if !t.closed {
		t.closed = true
		t.recorder.add(&record{Op: opClose, Time: now, Conn: t.conn}, math.MaxInt)
	}
}
