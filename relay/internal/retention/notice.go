package retention

import (
	"hash/crc32"
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
)

const (
	// Pages is how many notices a relay's rules are spread over, by a hash of their types.
	Pages = 16
	// maxPerPage keeps a page of the longest names within a notice.
	maxPerPage = 300
	// maxRuleText is more than a rule takes in a page, with the longest name and key.
	maxRuleText = 2 << 10
)

// A page is the body of a notice of retention.
type page struct {
	Types rules `json:"types,omitempty"`
	// Announced has a bit for each of the signer's pages, so that a listener knows when it has all.
	Announced uint16 `json:"announced"`
	// Waits says that the signer has itself yet to hear its organisation.
	Waits bool `json:"waits,omitzero"`
}

// A notice is a page as it was heard.
type notice struct {
	page
	by     *identity.Credential
	number int
	seq    uint64
	expiry time.Time
}

type noticeKey struct {
	by     identity.ID
	number int
}

func (n notice) key() noticeKey { return noticeKey{n.by.ID(), n.number} }

func pageOf(eventType string) int { return int(crc32.ChecksumIEEE([]byte(eventType)) % Pages) }

func paged(all rules) (pages [Pages]rules) {
	for name, r := range all {
		number := pageOf(name)
		if pages[number] == nil {
			pages[number] = rules{}
		}
		pages[number][name] = r
	}
	return pages
}

// encodePages leaves out the empty ones but the first, which tells a new relay that there are no
// rules. No rule is ever deleted, so no page has to be withdrawn.
func encodePages(own rules, waits bool) (bodies [Pages][]byte) {
	pages, announced := paged(own), uint16(1)
	for number, types := range pages {
		if len(types) > 0 {
			announced |= 1 << number
		}
	}
	for number, types := range pages {
		if announced&(1<<number) != 0 {
			bodies[number] = page{types, announced, waits}.encode()
		}
	}
	return bodies
}

// encode deletes the last rules of a page that has too many, or whose keys make it too long.
func (p page) encode() []byte {
	names := slices.Sorted(maps.Keys(p.Types))
	for count := min(len(names), maxPerPage); ; {
		for _, name := range names[count:] {
			delete(p.Types, name)
		}
		body, _ := json.Marshal(p, json.Deterministic(true)) // no value can fail
		if len(body) <= wire.MaxNotice {
			return body
		}
		count -= 1 + (len(body)-wire.MaxNotice)/maxRuleText
	}
}

// Announced returns the bodies of the relay's notices. A page that it does not announce is nil.
func (t *Table) Announced() [Pages][]byte { return t.view.Load().pages }

// Hear takes an authentic notice of a trusted relay, and reports whether it can be read. It never waits for the store.
func (t *Table) Hear(by *identity.Credential, number int, signed *wire.Notice) bool {
	n := notice{by: by, number: number, seq: signed.First, expiry: signed.Expiry}
	if json.Unmarshal(signed.Body, &n.page) != nil || len(n.Types) > maxPerPage {
		return false
	}
	for name, r := range n.Types {
		eventType, isValues := policies.CutValuesLog(name)
		if eventType == event.AnyType || event.CheckType(eventType) != nil || pageOf(name) != number || !r.valid(isValues) {
			return false
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if n.seq >= t.inbox[n.key()].seq {
		t.inbox[n.key()] = n
	}
	async.Wake(t.due)
	return true
}

func (r rule) valid(isValues bool) bool {
	return r.Keep.valid(isValues) && r.Stated.valid(isValues) && r.Version > 0 && r.Version <= maxVersion
}

func (l limits) valid(isValues bool) bool {
	return l == limits{} || l.retention("").Valid() && isValues == (l.Key != "")
}

// Learning reports whether rules may be about to come into force: the relay has yet to hear its
// organisation, or to act on what it has heard.
func (t *Table) Learning() bool { return len(t.heard()) > 0 || t.view.Load().waits }

// heard returns the notices that have yet to be stored and in force.
func (t *Table) heard() []notice {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Values(t.inbox))
}

// forget takes notices out of the inbox, unless later ones have replaced them.
func (t *Table) forget(heard []notice) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, n := range heard {
		if t.inbox[n.key()].seq == n.seq {
			delete(t.inbox, n.key())
		}
	}
}
