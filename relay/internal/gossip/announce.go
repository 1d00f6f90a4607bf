package gossip

import (
	"encoding/hex"
	"fmt"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

const day = 24 * time.Hour

var (
	lenient = jsontext.AllowInvalidUTF8(true)
	// lifetimes are how long notices last. Each is signed anew after a third of that.
	lifetimes = map[pla.Kind]time.Duration{pla.KindTrust: 90 * day, pla.KindRevocation: admin.RevocationLife, pla.KindListing: 7 * day, pla.KindRetention: 30 * day}
)

// An announcement is something that the relay wants known.
type announcement struct {
	subject pla.StreamID
	signer  *identity.Identity // the relay if nil
	version string             // changes with the body, which is made only then
	body    func() []byte      // nil from it means that there is nothing to say after all
	until   time.Time          // if it is of no use after that
	entries entries            // what it says, if the relay is to relearn that
}

// A sentNotice is what has been announced about a subject. It outlasts a restart, so that the next
// notice outranks it whatever the clock does, and so that a listing can be withdrawn.
type sentNotice struct {
	Kind    pla.Kind     `json:"kind"`
	Subject pla.StreamID `json:"subject"`
	Seq     uint64       `json:"seq"`
	Expiry  time.Time    `json:"expiry"` // the latest of any
	// Signed is an admin's notice, which the relay can only repeat.
	Signed *admin.Announcement `json:"signed,omitzero"`
	// Entries say when each was last changed. No notice up to the number Floor has anything to add.
	Entries entries `json:"entries,omitzero"`
	Floor   uint64  `json:"floor,omitzero"`

	version    string
	credential [32]byte
	due        time.Time // zero until it has been announced in this run
}

func sentName(kind pla.Kind, subject pla.StreamID) string {
	return fmt.Sprintf("%d-%s", kind, hex.EncodeToString(subject[:]))
}

// announceAll announces those of a kind, and withdraws any others.
func (g *Gossip) announceAll(now time.Time, trust *authority.Trust, kind pla.Kind, announcements []announcement) {
	g.mu.Lock()
	defer g.mu.Unlock()
	wanted := map[pla.StreamID]bool{}
	for _, s := range announcements {
		wanted[s.subject] = true
		g.announce(now, trust, kind, s)
	}
	for name, n := range g.sent {
		switch {
		case n.Kind != kind || wanted[n.Subject]:
		case !now.Before(n.Expiry):
			if g.setup.Records.Refusal(g.stored.Delete(name)) == nil {
				delete(g.sent, name)
			}
		case n.Signed != nil:
			g.repeat(n)
		case kind == pla.KindListing:
			g.announce(now, trust, kind, announcement{subject: n.Subject, version: "withdrawn", body: func() []byte { return []byte("{}") }, until: n.Expiry, entries: entries{}})
		}
	}
}

func (g *Gossip) announce(now time.Time, trust *authority.Trust, kind pla.Kind, s announcement) {
	key, cred := trust.Key(), trust.Self
	if s.signer != nil {
		key, cred = s.signer.Key, s.signer.Credential
	}
	name := sentName(kind, s.subject)
	n := g.sent[name]
	if n == nil {
		n = &sentNotice{Kind: kind, Subject: s.subject}
		g.sent[name] = n
	}
	if n.version == s.version && n.credential == cred.Hash() && now.Before(n.due) || cred.ValidAt(now) != nil {
		return
	}
	n.version, n.credential, n.due = s.version, cred.Hash(), now.Add(lifetimes[kind]/3)
	body := s.body()
	if body == nil {
		return
	}
	h := pla.Header{Kind: kind, Type: event.AnyType, Stream: s.subject, First: max(n.Seq+1, uint64(now.UnixNano())), Time: now, Expiry: now.Add(lifetimes[kind])}
	if s.entries != nil && !n.noteEntries(now, s.entries, h.First) {
		h.First = n.Seq + 1
	}
	if !s.until.IsZero() && s.until.Before(h.Expiry) {
		h.Expiry = s.until
	}
	if h.Expiry.Before(n.Expiry) {
		h.Expiry = n.Expiry // it must outlive what it replaces
	}
	signed, err := wire.SignNotice(key, cred, h, body)
	if err != nil {
		g.setup.Log.Error("cannot sign a notice, so other relays are not told", "kind", kind, "error", err)
		return
	}
	n.Seq, n.Expiry = h.First, h.Expiry
	// Revocations only add up, so it does not matter which of their notices came first.
	if kind != pla.KindRevocation {
		g.setup.Records.LogFailure(g.stored.Put(name, *n)) // which is no reason to keep silent
	}
	g.Notices.Announce(&Notice{Notice: signed})
}

// repeat announces an admin's notice once in each run.
func (g *Gossip) repeat(n *sentNotice) {
	if n.due.IsZero() {
		n.due = n.Expiry
		if signed, err := wire.ParseNotice(n.Signed.Credential, n.Signed.Packet); err == nil {
			g.Notices.Announce(&Notice{Notice: signed})
		}
	}
}

// restore takes note of a notice of our own that a neighbour has and the store has not, as
// after a restore, so that it is replaced or withdrawn.
func (g *Gossip) restore(own *wire.Notice) {
	g.mu.Lock()
	defer g.mu.Unlock()
	name := sentName(own.Kind, own.Stream)
	if n := g.sent[name]; n == nil || n.Seq < own.First {
		g.sent[name] = &sentNotice{Kind: own.Kind, Subject: own.Stream, Seq: own.First, Expiry: own.Expiry}
		async.Wake(g.recovered)
	}
}
