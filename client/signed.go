package client

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/lru"
	"github.com/weir-relay/weir/internal/proof"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

// A signedLine is a message in a form that can be checked offline. The proof is the
// publisher's credential, "~", and a packet with this one event in base64url.
type signedLine struct {
	Type      string         `json:"type"`
	Publisher string         `json:"publisher"`
	Time      string         `json:"time"`
	Event     jsontext.Value `json:"event"`
	Payload   []byte         `json:"payload,omitempty"`
	Proof     string         `json:"proof"`
}

// MarshalJSON returns the message with its proof, for a [Verifier] to check later:
// {"type", "publisher", "time", "event", "proof"}, and "payload" if there is one.
func (m Message) MarshalJSON() ([]byte, error) {
	text, err := m.proof()
	if err != nil {
		return nil, err
	}
	return json.Marshal(&signedLine{
		Type: m.Type, Publisher: m.Publisher.Signer().ID, Time: m.Time.UTC().Format(time.RFC3339Nano),
		Event: m.Event.AppendJSON(nil), Payload: m.Event.Payload(),
		Proof: text,
	})
}

func (m Message) proof() (string, error) {
	if m.source == nil {
		return "", errors.New("only a message that was received has a proof, and in a match only with WatchOptions.Proofs")
	}
	if m.deleted {
		return "", errors.New("a deletion is no event, and has no proof; leave out the messages that are Deleted")
	}
	packet, err := m.source.isolate(m.leaf)
	return proof.Join(m.Publisher, packet), err
}

// isolate returns a packet with only one of the source's leaves.
func (s *source) isolate(leaf int) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.packet == nil {
		key, err := pla.NewPublicKey(s.publisher.Key())
		if err != nil {
			return nil, err
		}
		p := new(pla.Packet)
		if err := proof.VerifyPacket(p, s.raw, key); err != nil {
			return nil, err
		}
		s.packet = p
	}
	return s.packet.AppendSubset(nil, []int{leaf}), nil
}

// A Verifier checks signed messages offline. It is safe for concurrent use.
type Verifier struct {
	roots   identity.Roots
	revoked identity.Revocations
	signers lru.Shared[string, *signer] // by the chain's exact text
}

// NewVerifier returns a Verifier that trusts roots.
func NewVerifier(roots identity.Roots) *Verifier {
	return &Verifier{roots: roots, signers: lru.NewShared[string, *signer](256)}
}

// OpenVerifier returns a Verifier that trusts what a home does, and refuses whoever
// the home has learnt is revoked. dir is as [Config.Home]; no key is needed.
func OpenVerifier(dir string) (*Verifier, error) {
	h, err := home.Open(dir, home.Lock{})
	if err != nil {
		return nil, err
	}
	v := NewVerifier(h.Roots())
	v.revoked, err = h.Revoked()
	return v, err
}

// Verify checks what [Message.MarshalJSON] wrote, judging the credential at the
// signed time. Other programs may have reordered or respaced the JSON, but no value
// may differ. The error is a [*Refusal], unless line is not such an object at all.
func (v *Verifier) Verify(line []byte) (Message, error) {
	var l signedLine
	if err := json.Unmarshal(line, &l); err != nil {
		return Message{}, fmt.Errorf("this is not a signed event, as `weir sub --signed` prints: %w", err)
	}
	if l.Proof == "" {
		return Message{}, errors.New("this has no proof; signed events come from `weir sub --signed`")
	}
	m, refusal := v.open(l.Proof)
	if refusal != nil {
		return Message{}, refusal
	}
	if field := l.differs(&m); field != "" {
		return Message{}, refuse(wire.BadSignature, "%q is not what the publisher signed", field)
	}
	if json.Unmarshal(line, new(signedLine), json.RejectUnknownMembers(true)) != nil {
		return Message{}, refuse(wire.BadSignature, "the line has a member that the publisher did not sign; remove it")
	}
	return m, nil
}

func (v *Verifier) open(text string) (Message, *Refusal) {
	chain, raw, faulty := proof.Split(text)
	if faulty != nil {
		return Message{}, refusalOf(faulty)
	}
	s, refusal := v.signer(chain)
	if refusal != nil {
		return Message{}, refusal
	}
	var p pla.Packet
	e, faulty := proof.Open(&p, raw, s.cred, s.key)
	if faulty != nil {
		return Message{}, refusalOf(faulty)
	}
	return newSource(&p, s.cred).message(&p, e, 0), nil
}

func (v *Verifier) signer(chain string) (*signer, *Refusal) {
	if s, ok := v.signers.Get(chain); ok {
		return s, nil
	}
	var s signer
	var err error
	if s.cred, err = v.roots.Verify(strings.Clone(chain)); err == nil {
		s.key, err = pla.NewPublicKey(s.cred.Key())
	}
	if err != nil {
		return nil, refuse(wire.Untrusted, "the publisher: %v", err)
	}
	if err := v.revoked.Check(s.cred); err != nil {
		return nil, refuse(wire.Revoked, "the publisher: %v", err)
	}
	v.signers.Add(s.cred.String(), &s)
	return &s, nil
}

// differs names a member of l that is not as in m, or is "".
func (l *signedLine) differs(m *Message) string {
	switch t, err := time.Parse(time.RFC3339Nano, l.Time); {
	case l.Type != m.Type:
		return "type"
	case l.Publisher != m.Publisher.Signer().ID:
		return "publisher"
	case err != nil || !t.Equal(m.Time):
		return "time"
	case !bytes.Equal(l.Payload, m.Event.Payload()):
		return "payload"
	case !sameJSON(l.Event, m.Event.AppendJSON(nil)):
		return "event"
	default:
		return ""
	}
}

// sameJSON ignores spacing, member order, and how strings and numbers are spelt.
func sameJSON(a, b jsontext.Value) bool {
	if bytes.Equal(a, b) {
		return true
	}
	if a.Format(jsontext.ReorderRawObjects(true)) != nil || b.Format(jsontext.ReorderRawObjects(true)) != nil {
		return false
	}
	left, right := jsontext.NewDecoder(bytes.NewReader(a)), jsontext.NewDecoder(bytes.NewReader(b))
	for {
		x, errX := left.ReadToken()
		y, errY := right.ReadToken()
		if errX != nil || errY != nil {
			return errX != nil && errY != nil
		}
		if x.Kind() != y.Kind() || x.String() != y.String() && (x.Kind() != '0' || !sameNumber(x.String(), y.String())) {
			return false
		}
	}
}

// sameNumber lets a number be spelt anew, but not changed in digits that a float64 lacks.
func sameNumber(a, b string) bool {
	digits := func(text string) string {
		mantissa, _, _ := strings.Cut(strings.ToLower(text), "e")
		return strings.Trim(strings.Replace(mantissa, ".", "", 1), "-0")
	}
	const floatDigits = 17
	x, errX := strconv.ParseFloat(a, 64)
	y, errY := strconv.ParseFloat(b, 64)
	order, _ := event.Compare(event.ParseNumber(a), event.ParseNumber(b))
	a, b = digits(a), digits(b)
	if errX != nil || errY != nil || x != y || x == 0 && a+b != "" {
		return false
	}
	return a == b || order == 0 && max(len(a), len(b)) <= floatDigits
}
