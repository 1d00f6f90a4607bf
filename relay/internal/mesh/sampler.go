package mesh

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
)

const (
	auditLife = 30 * time.Second
	// auditRoom is what an audit's samples may take before base64.
	auditRoom = wire.MaxNotice * 2 / 3
)

// An audit's body has packets of one event each, and the chains that they name.
type audit struct {
	Credentials []string       `json:"credentials"`
	Samples     []sample       `json:"samples"`
	Digest      jsontext.Value `json:"digest,omitzero"`
}

type sample struct {
	Credential int       `json:"credential"` // its place in Credentials
	Packet     []byte    `json:"packet"`
	Mark       wire.Mark `json:"mark,omitzero"`
}

// A sampler draws evenly from the events that have left an ingress since its last audit.
// Nobody learns which until they have been sent, so a dropper cannot spare them.
type sampler struct {
	mu     sync.Mutex
	random *rand.Rand
	events int
	drawn  []drawn
}

type drawn struct {
	chain  string
	packet []byte
	mark   wire.Mark
}

func (s *sampler) offer(b *admission.Burst, size int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.events == 0 {
		s.drawn = make([]drawn, size)
	}
	s.events += len(b.Positions)
	for i := range s.drawn {
		if at := s.random.IntN(s.events); at < len(b.Positions) {
			s.drawn[i] = drawn{b.Publisher.String(), b.AppendSubset(s.drawn[i].packet[:0], b.Positions[at:at+1]), b.Mark}
		}
	}
}

func (s *sampler) take(room int) (a audit) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, d := range s.drawn {
		at, size := slices.Index(a.Credentials, d.chain), len(d.packet)
		if at < 0 {
			at, size = len(a.Credentials), size+len(d.chain)
		}
		if size > room || slices.ContainsFunc(a.Samples, func(s sample) bool { return bytes.Equal(s.Packet, d.packet) }) {
			continue
		}
		room -= size
		if at == len(a.Credentials) {
			a.Credentials = append(a.Credentials, d.chain)
		}
		a.Samples = append(a.Samples, sample{at, d.packet, d.mark})
	}
	s.events, s.drawn = 0, nil
	return a
}

func (n *Node) sendAudit(now time.Time, f *family) {
	digest := n.dueDigest(now, f)
	a := f.sampler.take(auditRoom - len(digest))
	a.Digest = digest
	if len(a.Samples) == 0 && digest == nil {
		return
	}
	body, _ := json.Marshal(a) // chains are ASCII
	h := pla.Header{Kind: pla.KindAudit, Type: f.name, Stream: f.root, First: uint64(now.UnixNano()), Time: now, Expiry: now.Add(auditLife)}
	if signed := n.sign(h, body); signed != nil {
		n.floodAudit(f, signed, nil)
	}
}

// floodAudit uses the links off the tree too, or a dropper could drop the audits as well.
// They hold events, so they keep to the relays that trust the root.
func (n *Node) floodAudit(f *family, a *wire.Notice, from *Link) {
	for _, e := range f.edges {
		if e.link != from && e.link.carriesWhole(f.name) && n.states.graph.Trusts(e.link.id, f.root, f.name) {
			e.link.enqueue(f.key(), a)
		}
	}
}
