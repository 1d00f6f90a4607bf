package pla

import (
	"bytes"
	"compress/gzip"
	"crypto/ed25519"
	"encoding/hex"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/transparency-dev/merkle/proof"
	"github.com/transparency-dev/merkle/rfc6962"
	"github.com/transparency-dev/merkle/testonly"
)

// publishedVectors returns a file of public Ed25519 vectors. They come with
// curve25519-voi, which this package imports, so they are wherever it builds.
func publishedVectors(t *testing.T, name string) []byte {
	t.Helper()
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/oasisprotocol/curve25519-voi").Output()
	if err != nil {
		t.Fatalf("cannot find the module with the vectors: %v", err)
	}
	zipped := must(os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), "primitives/ed25519/testdata", name+".gz")))
	return must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(zipped)))))
}

// The vectors are a selection from ed25519.cr.yp.to/python/sign.input, by Ed25519's authors.
func TestKnownSignatures(t *testing.T) {
	lines := strings.Fields(string(publishedVectors(t, "sign.input")))
	if len(lines) == 0 {
		t.Fatal("no signatures were loaded")
	}
	for i, line := range lines {
		var fields [][]byte
		for field := range strings.SplitSeq(line, ":") {
			fields = append(fields, must(hex.DecodeString(field)))
		}
		seed, public, message, signature := fields[0][:ed25519.SeedSize], fields[1], fields[2], fields[3][:ed25519.SignatureSize]
		if got := sign(ed25519.NewKeyFromSeed(seed), message); !bytes.Equal(got, signature) {
			t.Errorf("vector %d: signed %x", i, got)
		}
		key, err := NewPublicKey(public)
		if err != nil || !key.verify(message, signature) || key.verify(append(message, 0), signature) {
			t.Errorf("vector %d: verification disagrees (%v)", i, err)
		}
	}
	t.Logf("%d signatures", len(lines))
}

// The vectors are curve25519-voi's ed25519vectors. Each satisfies the cofactored equation,
// and its flags say what is odd about it.
func TestKnownEdgeCasesFollowTheRule(t *testing.T) {
	var cases []struct {
		A, R, S hexBytes
		M       string
		Flags   []string
	}
	if err := json.Unmarshal(publishedVectors(t, "ed25519vectors.json"), &cases); err != nil {
		t.Fatal(err)
	}
	outcomes := map[bool]int{}
	for i, c := range cases {
		want := !slices.ContainsFunc(c.Flags, func(flag string) bool {
			return flag == "LowOrderA" || flag == "NonCanonicalA" || flag == "NonCanonicalR"
		})
		key, err := NewPublicKey(ed25519.PublicKey(c.A))
		if got := err == nil && key.verify([]byte(c.M), slices.Concat(c.R, c.S)); got != want {
			t.Errorf("vector %d, %v: accepted is %v", i, c.Flags, got)
		}
		outcomes[want]++
	}
	if outcomes[true] == 0 || outcomes[false] == 0 {
		t.Fatalf("%d valid and %d invalid signatures were loaded", outcomes[true], outcomes[false])
	}
	t.Logf("%d valid and %d invalid signatures", outcomes[true], outcomes[false])
}

// The leaves and roots are the RFC 6962 answers of Certificate Transparency, as
// github.com/transparency-dev/merkle publishes them.
func TestKnownTrees(t *testing.T) {
	leaves, leafHashes, roots := testonly.LeafInputs(), testonly.NodeHashes()[0], testonly.RootHashes()
	if len(roots) < 2 {
		t.Fatal("no roots were loaded")
	}
	for size := 1; size < len(roots); size++ { // no packet is empty
		var whole tree
		whole.reset(size)
		for i, leaf := range leaves[:size] {
			whole.setLeaf(i, leaf)
		}
		if got, ok := whole.root(nil); !ok || !bytes.Equal(got[:], roots[size]) {
			t.Errorf("%d leaves: the root is %x, want %x", size, got, roots[size])
		}
		for i, leaf := range leaves[:size] {
			path := whole.appendProof(nil, []uint16{uint16(i)})
			hashes := slices.Collect(slices.Chunk(path, hashSize))
			if err := proof.VerifyInclusion(rfc6962.DefaultHasher, uint64(i), uint64(size), leafHashes[i], hashes, roots[size]); err != nil {
				t.Errorf("leaf %d of %d: the proof is not the audit path: %v", i, size, err)
			}
			var alone tree
			alone.reset(size)
			alone.setLeaf(i, leaf)
			if got, ok := alone.root(path); !ok || !bytes.Equal(got[:], roots[size]) || !bytes.Equal(alone.nodes[i][:], leafHashes[i]) {
				t.Errorf("leaf %d of %d: the audit path does not lead to the known root", i, size)
			}
		}
	}
}
