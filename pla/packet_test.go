package pla

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

var (
	testKey = keyOf(3)
	noon    = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
)

func keyOf(b byte) ed25519.PrivateKey { return ed25519.NewKeyFromSeed(bytes.Repeat([]byte{b}, 32)) }

func publicOf(t testing.TB, key ed25519.PrivateKey) *PublicKey {
	t.Helper()
	public, err := NewPublicKey(key.Public().(ed25519.PublicKey))
	if err != nil {
		t.Fatal(err)
	}
	return public
}

func testHeader() Header {
	return Header{
		Kind: KindEvents, Credential: [32]byte{1}, Ingress: [32]byte{2}, Type: "quake",
		Stream: StreamID{3}, First: 7, Time: noon, Expiry: noon.Add(5 * time.Minute),
	}
}

func numbered(n int) (leaves [][]byte) {
	for i := range n {
		leaves = append(leaves, fmt.Append(nil, "leaf ", i))
	}
	return leaves
}

// signed makes the same packet on every run.
func signed(t testing.TB, h Header, leaves [][]byte) []byte {
	t.Helper()
	s := NewSigner(testKey)
	s.salts = rand.NewChaCha8([32]byte{})
	raw, err := s.Sign(nil, h, leaves)
	if err != nil {
		t.Fatal(err)
	}
	return raw
}

func open(p *Packet, raw []byte, key *PublicKey) error {
	if err := p.Parse(raw); err != nil {
		return err
	}
	return p.Verify(key)
}

func verified(t testing.TB, raw []byte) *Packet {
	t.Helper()
	p := new(Packet)
	if err := open(p, raw, publicOf(t, testKey)); err != nil {
		t.Fatal(err)
	}
	return p
}

func TestSignedPacketReadsBack(t *testing.T) {
	want, leaves := testHeader(), [][]byte{{}, []byte("x"), make([]byte, 128), make([]byte, 20_000)}
	want.Type, want.First, want.Time = strings.Repeat("t", 255), math.MaxInt64, noon.Add(1)
	out, err := NewSigner(testKey).Sign([]byte("before"), want, leaves)
	raw, kept := bytes.CutPrefix(out, []byte("before"))
	if err != nil || !kept {
		t.Fatalf("Sign gives %.20q, %v", out, err)
	}
	p := verified(t, raw)
	got := p.Header
	got.Time, got.Expiry = got.Time.UTC(), got.Expiry.UTC()
	want.Signer, want.Count = publicOf(t, testKey).raw, len(leaves)
	if got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if !slices.EqualFunc(p.Leaves, leaves, func(l Leaf, data []byte) bool { return bytes.Equal(l.Data, data) }) {
		t.Error("the leaves differ")
	}
}

func TestSaltsNeverRepeat(t *testing.T) {
	seen := map[string]bool{}
	for _, s := range []*Signer{NewSigner(testKey), NewSigner(testKey)} {
		for range 2 {
			raw, err := s.Sign(nil, testHeader(), make([][]byte, 10))
			if err != nil {
				t.Fatal(err)
			}
			for _, leaf := range verified(t, raw).Leaves {
				seen[string(leaf.salted)] = true
			}
		}
	}
	if len(seen) != 40 {
		t.Errorf("40 equal leaves have %d salts", len(seen))
	}
}

func TestSubsetsOfSubsetsVerifyAlone(t *testing.T) {
	rng, key := rand.New(rand.NewPCG(1, 1)), publicOf(t, testKey)
	var p Packet // reused, as a relay does
	for range 150 {
		leaves := numbered(1 + rng.IntN(MaxLeaves>>rng.IntN(8)))
		whole := verified(t, signed(t, testHeader(), leaves))
		raw := whole.Bytes()
		for {
			if err := open(&p, raw, key); err != nil {
				t.Fatalf("%d of %d leaves: %v", len(p.Leaves), len(leaves), err)
			}
			if len(p.Leaves) == 1 {
				break
			}
			keep := rng.Perm(len(p.Leaves))[:1+rng.IntN(len(p.Leaves))]
			slices.Sort(keep)
			var indexes []int
			for _, i := range keep {
				indexes = append(indexes, p.Leaves[i].Index)
			}
			raw = p.AppendSubset(nil, keep)
			if !bytes.Equal(raw, whole.AppendSubset(nil, indexes)) {
				t.Fatalf("leaves %v of %d have two encodings", indexes, len(leaves))
			}
			if !slices.EqualFunc(verified(t, raw).Leaves, indexes, func(l Leaf, i int) bool { return l.Index == i && bytes.Equal(l.Data, leaves[i]) }) {
				t.Fatalf("leaves %v of %d came back changed", indexes, len(leaves))
			}
		}
	}
}

func TestAnyDamageIsNoticed(t *testing.T) {
	whole, key := verified(t, signed(t, testHeader(), numbered(7))), publicOf(t, testKey)
	var p Packet
	for _, raw := range [][]byte{whole.Bytes(), whole.AppendSubset(nil, []int{1, 6}), signed(t, testHeader(), numbered(1))} {
		for bit := range 8 * len(raw) {
			flipped := slices.Clone(raw)
			flipped[bit/8] ^= 1 << (bit % 8)
			if open(&p, flipped, key) == nil {
				t.Errorf("bit %d of byte %d can be flipped", bit%8, bit/8)
			}
		}
		for n := range len(raw) {
			if open(&p, raw[:n:n], key) == nil {
				t.Errorf("%d of %d bytes verify", n, len(raw))
			}
		}
		for _, n := range []int{1, hashSize} {
			if open(&p, slices.Concat(raw, make([]byte, n)), key) == nil {
				t.Errorf("%d bytes can be added", n)
			}
		}
	}
}

// resigned replaces a packet's signature by what sign makes of its header.
func resigned(raw []byte, sign func(header []byte) []byte) []byte {
	raw, end := slices.Clone(raw), atType+int(raw[atTypeLength])
	copy(raw[end:], sign(raw[:end]))
	return raw
}

func signWith(key ed25519.PrivateKey, context string) func([]byte) []byte {
	return func(header []byte) []byte { return ed25519.Sign(key, append([]byte(context), header...)) }
}

func TestSignatureServesOneKind(t *testing.T) {
	contexts := []string{"", "weir/1 events\x00", "weir/1 subscription\x00", "weir/1 advertisement\x00", "weir/1 call\x00",
		"weir/1 routes\x00", "weir/1 link state\x00", "weir/1 audit\x00", "weir/1 revocation\x00", "weir/1 trust\x00", "weir/1 listing\x00",
		"weir/1 fetch\x00", "weir/1 page\x00"}
	key, h := publicOf(t, testKey), testHeader()
	for h.Kind = KindEvents; h.Kind <= KindPage; h.Kind++ {
		raw := signed(t, h, numbered(1))
		for other, context := range contexts {
			relabelled := slices.Clone(raw)
			relabelled[1] = byte(other)
			for _, attempt := range [][]byte{relabelled, resigned(raw, signWith(testKey, context))} {
				if err := open(new(Packet), attempt, key); (err == nil) != (Kind(other) == h.Kind) {
					t.Errorf("kind %d as kind %d: %v", h.Kind, other, err)
				}
			}
		}
	}
}

func TestKeyMustBeTheOneNamed(t *testing.T) {
	raw := resigned(signed(t, testHeader(), numbered(1)), signWith(keyOf(9), contexts[KindEvents]))
	for _, key := range []ed25519.PrivateKey{testKey, keyOf(9)} {
		if err := open(new(Packet), raw, publicOf(t, key)); !errors.Is(err, ErrSignature) {
			t.Errorf("got %v", err)
		}
	}
}

func TestSignRefusesBadHeaders(t *testing.T) {
	for _, c := range []struct {
		h      Header
		leaves int
		ok     bool
	}{
		{Header{Kind: KindEvents, Type: "a"}, MaxLeaves, true},
		{Header{Kind: KindSubscription, Type: "*"}, 1, true},
		{Header{Kind: KindEvents, Type: "a"}, MaxLeaves + 1, false},
		{Header{Kind: KindEvents, Type: "a"}, 0, false},
		{Header{Kind: KindEvents, Type: "*"}, 1, false},
		{Header{Kind: KindEvents, Type: strings.Repeat("a", 256)}, 1, false},
		{Header{Kind: KindEvents, Type: "a", First: 1 << 63}, 1, false},
		{Header{Kind: 0, Type: "a"}, 1, false},
		{Header{Kind: 99, Type: "a"}, 1, false},
	} {
		if _, err := NewSigner(testKey).Sign(nil, c.h, numbered(c.leaves)); (err == nil) != c.ok {
			t.Errorf("kind %d, type %.9q, first %d, %d leaves: %v", c.h.Kind, c.h.Type, c.h.First, c.leaves, err)
		}
	}
}

func TestSizeLimit(t *testing.T) {
	leaves := [][]byte{{}, make([]byte, 1<<18)}
	leaves[1] = make([]byte, 1<<18+MaxSize-len(signed(t, testHeader(), leaves)))
	raw := signed(t, testHeader(), leaves)
	p := verified(t, raw)
	// The proof does not count, or a relay could not forward all that it admits.
	if subset := p.AppendSubset(nil, []int{1}); len(raw) != MaxSize || len(verified(t, subset).Bytes()) <= MaxSize {
		t.Fatalf("the packet has %d bytes and its subset %d", len(raw), len(subset))
	}

	leaves[0] = []byte{0}
	if out, err := NewSigner(testKey).Sign([]byte("kept"), testHeader(), leaves); !errors.Is(err, ErrTooLarge) || string(out) != "kept" {
		t.Errorf("Sign: %.20q, %v", out, err)
	}
	firstSize := len(p.header) + ed25519.SignatureSize + 3
	if err := p.Parse(slices.Concat(raw[:firstSize], []byte{1, 0}, raw[firstSize+1:])); !errors.Is(err, ErrTooLarge) {
		t.Errorf("Parse: %v", err)
	}
}

func FuzzPacket(f *testing.F) {
	key, whole := publicOf(f, testKey), verified(f, signed(f, testHeader(), numbered(11)))
	f.Add(whole.Bytes(), uint64(0b101))
	f.Add(whole.AppendSubset(nil, []int{2, 3, 10}), uint64(0b110))
	for _, v := range loadVectors(f).Packets {
		f.Add([]byte(v.Packet), uint64(1))
	}
	f.Fuzz(func(t *testing.T, raw []byte, mask uint64) {
		credential, leaves, peekErr := Peek(raw)
		var p Packet
		if p.Parse(raw) != nil {
			return
		}
		if peekErr != nil || credential != p.Credential || leaves != len(p.Leaves) {
			t.Fatalf("Peek gives %x, %d, %v", credential, leaves, peekErr)
		}
		if p.Verify(key) != nil {
			// Mutation cannot forge, so sign whatever shape it made.
			if raw = vouchedFor(&p); raw == nil {
				return
			}
		} else if bytes.Equal(p.header, whole.header) {
			var indexes []int
			for _, leaf := range p.Leaves {
				indexes = append(indexes, leaf.Index)
			}
			if !bytes.Equal(raw, whole.AppendSubset(nil, indexes)) {
				t.Fatal("a second encoding of these leaves verifies")
			}
		}
		var keep []int
		var want []Leaf
		for i, leaf := range p.Leaves {
			if mask>>(i%64)&1 == 1 || len(keep) == 0 && i == len(p.Leaves)-1 {
				keep, want = append(keep, i), append(want, leaf)
			}
		}
		got := verified(t, verified(t, raw).AppendSubset(nil, keep)).Leaves
		if !slices.EqualFunc(got, want, func(a, b Leaf) bool { return a.Index == b.Index && bytes.Equal(a.Data, b.Data) }) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

// vouchedFor signs the root that p's leaves and proof lead to, if there is one.
func vouchedFor(p *Packet) []byte {
	var t tree
	t.reset(p.Count)
	for _, leaf := range p.Leaves {
		t.setLeaf(leaf.Index, leaf.salted)
	}
	root, ok := t.root(p.proof)
	if !ok {
		return nil
	}
	raw := slices.Clone(p.raw)
	copy(raw[atRoot:], root[:])
	copy(raw[atSigner:], testKey[ed25519.SeedSize:])
	return resigned(raw, signWith(testKey, contexts[p.Kind]))
}

func BenchmarkVerify(b *testing.B) {
	for _, n := range []int{1, 256} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			raw, key := signed(b, testHeader(), slices.Repeat([][]byte{make([]byte, 128)}, n)), publicOf(b, testKey)
			var p Packet
			for b.Loop() {
				if err := open(&p, raw, key); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
