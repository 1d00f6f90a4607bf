package evidence

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

// The relay imports this package, and the testbed the relay, so these tests issue
// their own credentials.

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var start = time.Now().Add(-48 * time.Hour).Truncate(time.Second)

// issue makes an identity under a new root or an issuer. It expired a day ago.
func issue(issuer *identity.Identity, rate float64, burst int) *identity.Identity {
	public, key, _ := ed25519.GenerateKey(nil)
	claims := identity.Claims{
		Name: "sensor", IssuedAt: start, Expires: start.Add(24 * time.Hour), Roles: []identity.Role{identity.RoleIssuer, identity.RoleAdmin},
		Publish: []identity.Grant{{Type: "*", Wide: true}}, Subscribe: []identity.Grant{{Type: "*", Wide: true}},
		Allowance: identity.Allowance{Events: rate, Burst: burst},
	}
	if issuer != nil {
		claims.Roles = nil
		return &identity.Identity{Key: key, Credential: must(issuer.Issue(public, claims)), Roots: issuer.Roots}
	}
	rootPublic, root, _ := ed25519.GenerateKey(nil)
	return &identity.Identity{Key: key, Credential: must(identity.IssueFromRoot(root, public, claims)), Roots: identity.NewRoots(rootPublic)}
}

func sign(id *identity.Identity, stream byte, first, count int, at time.Duration, changes ...func(*pla.Header)) *pla.Packet {
	h := pla.Header{
		Kind: pla.KindEvents, Credential: id.Credential.Hash(), Type: "quake", Stream: pla.StreamID{stream},
		First: uint64(first), Time: start.Add(at), Expiry: start.Add(at + time.Minute),
	}
	for _, change := range changes {
		change(&h)
	}
	p := new(pla.Packet)
	return must(p, p.Parse(must(pla.NewSigner(id.Key).Sign(nil, h, slices.Repeat([][]byte{[]byte("secret")}, count)))))
}

// flood returns n packets of each of the streams, in turn.
func flood(id *identity.Identity, streams, n, size int, every time.Duration) (all []*pla.Packet) {
	for i := range n * streams {
		all = append(all, sign(id, byte(i%streams), i/streams*size, size, time.Duration(i/streams)*every))
	}
	return all
}

func witness(id *identity.Identity, packets []*pla.Packet) (proofs [][]byte) {
	var w Witness
	for _, p := range packets {
		if proof, _ := w.Note(p, id.Credential); proof != nil {
			proofs = append(proofs, proof)
		}
	}
	return proofs
}

// forge makes the best proof that any headers can be dressed up as.
func forge(id *identity.Identity, packets ...*pla.Packet) []byte {
	var s span
	var headers [][]byte
	for _, p := range packets {
		s.add(&p.Header)
		headers = append(headers, p.SignedHeader())
	}
	return must(marshal(Flood{id.Credential, "quake", s.events, s.from, s.to}, headers))
}

func check(id *identity.Identity, proof []byte) (Flood, error) {
	return Check(proof, id.Roots, identity.Revocations{})
}

func TestFloodsAreProven(t *testing.T) {
	id := issue(nil, 100, 200)
	var bursts []*pla.Packet
	for i := range 50 {
		bursts = append(bursts, sign(id, 0, i*10, 10, time.Duration(i/25)*20*time.Second))
	}
	for name, packets := range map[string][]*pla.Packet{
		"one packet":         flood(id, 1, 1, 201, 0),
		"single events":      flood(id, 1, 500, 1, time.Millisecond),
		"a tenth too fast":   flood(id, 1, 450, 11, 100*time.Millisecond),
		"ten streams":        flood(id, 10, 12, 50, time.Millisecond),
		"bursts with pauses": bursts,
	} {
		proofs := witness(id, packets)
		if len(proofs) != 1 {
			t.Fatalf("%s: %d proofs", name, len(proofs))
		}
		f, err := check(id, proofs[0])
		if err != nil || f.Publisher.ID() != id.Credential.ID() || f.Events <= 200 || !Is(proofs[0]) {
			t.Errorf("%s: %v, %v", name, f.Events, err)
		}
		var l proofJSON
		if _ = json.Unmarshal(proofs[0], &l); bytes.Contains(must(headerEncoding.DecodeString(l.Headers[0])), []byte("secret")) {
			t.Errorf("%s: the proof holds an event", name)
		}
	}
	var w Witness
	if _, why := w.Note(sign(id, 0, 0, 500, 0), id.Credential); why != "it signed 500 events at once, where its allowance is 100 a second with a burst of 200" {
		t.Error(why)
	}
}

func TestNoChoiceOfHeadersFramesAPublisher(t *testing.T) {
	const rate, burst = 100, 50
	id := issue(nil, rate, burst)
	for seed := range uint64(10) {
		rng := rand.New(rand.NewPCG(seed, 0))
		var signed []*pla.Packet
		for process := range byte(2) { // each spends the whole allowance, with resends and skipped numbers
			var at time.Duration
			for tokens, next, n := burst, 0, 0; n < 40; n++ {
				wait := rng.IntN(30) + 1
				at, tokens = at+time.Duration(wait)*time.Second/rate, min(burst, tokens+wait)
				count := []int{tokens, rng.IntN(tokens) + 1}[rng.IntN(2)]
				first := []int{next, next, rng.IntN(next + 1), next + 5000}[rng.IntN(4)]
				signed, tokens, next = append(signed, sign(id, process, first, count, at)), tokens-count, max(next, first+count)
			}
		}
		for range 20 {
			picked := slices.DeleteFunc(slices.Clone(signed), func(*pla.Packet) bool { return rng.IntN(3) == 0 })
			if rng.IntN(2) == 0 {
				rng.Shuffle(len(picked), func(i, j int) { picked[i], picked[j] = picked[j], picked[i] })
			} else {
				slices.SortStableFunc(picked, func(a, b *pla.Packet) int { return int(a.First) - int(b.First) })
			}
			if witness(id, slices.Concat(picked, picked)) != nil {
				t.Fatalf("seed %d: a proof was made", seed)
			}
			from := rng.IntN(len(picked) - 8)
			if f, err := check(id, forge(id, picked[from:][:1+rng.IntN(8)]...)); err == nil {
				t.Fatalf("seed %d: %v", seed, f)
			}
		}
	}
}

func TestUnsoundProofsFail(t *testing.T) {
	id := issue(nil, 100, 200)
	one, free := sign(id, 0, 0, 150, 0), issue(nil, 0, 0)
	if _, err := check(id, forge(id, one, sign(id, 0, 150, 151, time.Second))); err != nil {
		t.Fatal("one event too many:", err)
	}
	for name, second := range map[string]*pla.Packet{
		"just within":          sign(id, 0, 150, 150, time.Second),
		"the same again":       one,
		"a resend":             sign(id, 0, 0, 150, 1),
		"an overlap":           sign(id, 0, 50, 150, 0),
		"skipped numbers":      sign(id, 0, 1e6, 1, 0),
		"a later number first": sign(id, 0, 150, 150, -time.Second),
		"another stream":       sign(id, 1, 150, 150, 0),
		"another credential":   sign(id, 0, 150, 150, 0, func(h *pla.Header) { h.Credential[31]++ }),
		"another kind":         sign(id, 0, 150, 150, 0, func(h *pla.Header) { h.Kind = pla.KindCall }),
		"another signer":       sign(free, 0, 150, 150, 0, func(h *pla.Header) { h.Credential = id.Credential.Hash() }),
	} {
		if _, err := check(id, forge(id, one, second)); err == nil {
			t.Errorf("%s passed", name)
		}
	}
	proof := forge(id, sign(id, 0, 0, 500, 0))
	_, revoked := Check(proof, id.Roots, identity.Revocations{}.With(id.Credential.ID().String()))
	errOf := func(_ Flood, err error) error { return err }
	for _, c := range []struct {
		err  error
		want wire.Reason
	}{
		{errOf(check(id, forge(id))), wire.Invalid},
		{errOf(check(free, forge(free, sign(free, 0, 0, 500, 0)))), wire.Invalid},
		{errOf(check(id, forge(id, sign(id, 0, 0, 500, 25*time.Hour)))), wire.Expired},
		{errOf(check(free, proof)), wire.Untrusted},
		{revoked, wire.Revoked},
		{errOf(check(id, forge(id, slices.Repeat([]*pla.Packet{one}, maxHeaders+1)...))), wire.TooLarge},
	} {
		if r, ok := errors.AsType[*wire.Refusal](c.err); !ok || r.Reason != c.want {
			t.Errorf("got %v, want %s", c.err, c.want)
		}
	}
}

func TestNoValueCanBeChanged(t *testing.T) {
	id := issue(nil, 100, 200)
	proof := forge(id, flood(id, 1, 2, 150, time.Millisecond)...)
	for i := range proof {
		changed := slices.Clone(proof)
		changed[i] ^= 1
		if _, err := check(id, changed); err == nil {
			t.Fatalf("byte %d of %s can be changed", i, proof)
		}
	}
	if _, err := check(id, []byte(strings.Replace(string(proof), "{", `{"note":1,`, 1))); err == nil {
		t.Error("a member can be added")
	}
	respaced := jsontext.Value(proof)
	if _, err := check(id, must(&respaced, respaced.Format(jsontext.Multiline(true), jsontext.ReorderRawObjects(true))).Clone()); err != nil {
		t.Error(err)
	}
}

func TestOnlyTheChainsOwnAllowanceCounts(t *testing.T) {
	below := issue(issue(nil, 100, 200), 0, 0)
	if witness(below, flood(below, 1, 1, 201, 0)) == nil {
		t.Error("the issuer's allowance does not count")
	}
	voucher, foreign := issue(nil, 1, 1), issue(nil, 100, 200)
	roots, _ := voucher.Roots.With(start, []string{must(voucher.Vouch(foreign.Roots.Keys()[0], "", []string{"quake"}, false, start.Add(time.Hour)))})
	foreign.Roots, foreign.Credential = roots, must(roots.Verify(foreign.Credential.String()))
	within := flood(foreign, 1, 1, 200, 0)
	if _, err := check(foreign, forge(foreign, within...)); err == nil || witness(foreign, within) != nil {
		t.Error("a limit that the publisher cannot see counts")
	}
	if witness(foreign, flood(foreign, 1, 1, 201, 0)) == nil {
		t.Error("a foreign flood is not proven")
	}
}

func TestBadSignaturesProveNothingAndBuyARest(t *testing.T) {
	id := issue(nil, 100, 200)
	forged := sign(id, 0, 0, 500, 0)
	forged.SignedHeader()[len(forged.SignedHeader())-40]++
	if witness(id, []*pla.Packet{forged, sign(id, 0, 500, 500, checkGap-1)}) != nil {
		t.Error("a proof was made")
	}
	if witness(id, []*pla.Packet{forged, sign(id, 0, 500, 500, checkGap)}) == nil {
		t.Error("no proof was made after the rest")
	}
}

func TestMemoryIsBounded(t *testing.T) {
	id := issue(nil, 100, 2000)
	var w Witness
	p := sign(id, 0, 0, 1, 0)
	for ; p.First < 20_000; p.First++ {
		if w.Note(p, id.Credential); w.suspect != nil && w.suspect.held > maxHeld {
			t.Fatalf("%d bytes are held", w.suspect.held)
		}
	}
	if w.suspect == nil {
		t.Fatal("nothing is held")
	}
	p.Time = p.Time.Add(keepHeadersFor + 1)
	if n := testing.AllocsPerRun(1000, func() { step(&w, p, id) }); n != 0 || w.suspect != nil {
		t.Errorf("within the allowance: %v allocations, and %v held", n, w.suspect)
	}
}

// step notes the next event of a publisher that sends a hundred a second.
func step(w *Witness, p *pla.Packet, id *identity.Identity) {
	p.First, p.Time = p.First+1, time.Unix(0, p.Time.UnixNano()+1e7)
	w.Note(p, id.Credential)
}

func BenchmarkNote(b *testing.B) {
	var w Witness
	id := issue(nil, 100, 200)
	p := sign(id, 0, 0, 1, 0)
	for b.Loop() {
		step(&w, p, id)
	}
}
