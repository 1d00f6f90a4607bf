package gossip

import (
	"encoding/hex"
	"fmt"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/chore"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

const day = 24 * time.Hour

var (
	lenient = jsontext.AllowInvalidUTF8(true)
	// lifetimes are how long notices last. Each is signed anew after a third of that.
	lifetimes = map[pla.Kind]time.Duration{pla.KindTrust: 90 * day, pla.KindRevocation: admin.RevocationLife, pla.KindListing: 7 * day}
)

// A announcement is something that the relay wants known.
type announcement struct {
	subject pla.StreamID
	signer  *identity.Identity // the relay if nil
	version string             // changes with the body, which is made only then
	body    func() []byte      // nil from it means that there is nothing to say after all
	until   time.Time          // if it is of no use after that
}

// A sentNotice is what has been said about a subject. It outlasts a restart, so that the next
// notice outranks it whatever the clock does, and so that a listing can be withdrawn.
type sentNotice struct {
	Kind    pla.Kind     `json:"kind"`
	Subject pla.StreamID `json:"subject"`
	Seq     uint64       `json:"seq"`
	Expiry  time.Time    `json:"expiry"` // the latest of any
	// Signed is an admin's notice, which the relay can only repeat.
	Signed *admin.Announcement `json:"signed,omitzero"`

	version    string
	credential [32]byte
	due        time.Time // zero until it has been said in this run
}

func sentName(kind pla.Kind, subject pla.StreamID) string {
	return fmt.Sprintf("%d-%s", kind, hex.EncodeToString(subject[:]))
}

// A announcer signs and announces what has changed or is getting old.
type announcer struct {
	setup    Setup
	recalled chan struct{}

	mu   sync.Mutex
	sent map[string]*sentNotice
}

func newAnnouncer(setup Setup) *announcer {
	v := &announcer{setup: setup, recalled: make(chan struct{}, 1), sent: map[string]*sentNotice{}}
	for _, text := range setup.Authority.Said() {
		n := new(sentNotice)
		if err := json.Unmarshal(text, n); err != nil {
			setup.Log.Warn("the note of an announcement is damaged, and is left out", "error", err)
			continue
		}
		v.sent[sentName(n.Kind, n.Subject)] = n
	}
	return v
}

// announceAll makes sayings all that the relay says of a kind.
func (v *announcer) announceAll(now time.Time, trust *authority.Trust, kind pla.Kind, sayings []announcement) {
	v.mu.Lock()
	defer v.mu.Unlock()
	wanted := map[pla.StreamID]bool{}
	for _, s := range sayings {
		wanted[s.subject] = true
		v.announce(now, trust, kind, s)
	}
	for name, n := range v.sent {
		switch {
		case n.Kind != kind || wanted[n.Subject]:
		case !now.Before(n.Expiry):
			if v.setup.Authority.NoteSaid(name, nil) == nil {
				delete(v.sent, name)
			}
		case n.Signed != nil:
			v.repeat(n)
		case kind == pla.KindListing:
			v.announce(now, trust, kind, announcement{subject: n.Subject, version: "withdrawn", body: func() []byte { return []byte("{}") }, until: n.Expiry})
		}
	}
}

func (v *announcer) announce(now time.Time, trust *authority.Trust, kind pla.Kind, s announcement) {
	key, cred := trust.Key(), trust.Self
	if s.signer != nil {
		key, cred = s.signer.Key, s.signer.Credential
	}
	name := sentName(kind, s.subject)
	n := v.sent[name]
	if n == nil {
		n = &sentNotice{Kind: kind, Subject: s.subject}
		v.sent[name] = n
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
	if !s.until.IsZero() && s.until.Before(h.Expiry) {
		h.Expiry = s.until
	}
	if h.Expiry.Before(n.Expiry) {
		h.Expiry = n.Expiry // it must outlive what it replaces
	}
	signed, err := wire.SignNotice(key, cred, h, body)
	if err != nil {
		v.setup.Log.Error("cannot sign a notice, so other relays are not told", "kind", kind, "error", err)
		return
	}
	// Revocations only add up, so it does not matter which of their notices came first.
	if n.Seq, n.Expiry = h.First, h.Expiry; kind != pla.KindRevocation {
		_ = v.setup.Authority.NoteSaid(name, encode(n)) // it is logged, and no reason to keep silent
	}
	v.setup.Announce(signed)
}

// repeat announces an admin's notice once in each run.
func (v *announcer) repeat(n *sentNotice) {
	if n.due.IsZero() {
		n.due = n.Expiry
		if signed, err := wire.ParseNotice(n.Signed.Credential, n.Signed.Packet); err == nil {
			v.setup.Announce(signed)
		}
	}
}

// recall takes note of a listing of our own that a neighbour has and the store has not, as
// after a restore, so that it is replaced or withdrawn.
func (v *announcer) recall(own *wire.Notice) {
	v.mu.Lock()
	defer v.mu.Unlock()
	name := sentName(own.Kind, own.Stream)
	if n := v.sent[name]; n == nil || n.Seq < own.First {
		v.sent[name] = &sentNotice{Kind: own.Kind, Subject: own.Stream, Seq: own.First, Expiry: own.Expiry}
		chore.Nudge(v.recalled)
	}
}
