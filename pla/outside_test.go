package pla

import (
	"bytes"
	"crypto/ed25519"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
)

// loadAll reads every file that matches pattern, of which there must be one.
func loadAll[T any](t testing.TB, dir, pattern string) []T {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	if err != nil || len(paths) == 0 {
		t.Fatalf("%s has no %s (%v)", dir, pattern, err)
	}
	all := make([]T, len(paths))
	for i, path := range paths {
		text, err := os.ReadFile(path)
		if err == nil {
			err = json.Unmarshal(text, &all[i])
		}
		if err != nil {
			t.Fatalf("%s: %v", path, err)
		}
	}
	return all
}

// TestOutsideKnownAnswers checks the vectors of RFC 8032 section 7.1 and of
// github.com/transparency-dev/merkle, which are not kept in this repository.
func TestOutsideKnownAnswers(t *testing.T) {
	dir := os.Getenv("WEIR_TEST_VECTORS")
	if dir == "" {
		t.Skip("set WEIR_TEST_VECTORS to a folder with ed25519/rfc8032-7.1.json and merkle/{roots,inclusion-N,consistency-N}.json")
	}
	t.Run("ed25519", func(t *testing.T) { checkKnownSignatures(t, dir) })
	t.Run("merkle", func(t *testing.T) { checkKnownTrees(t, dir) })
}

func checkKnownSignatures(t *testing.T, dir string) {
	answers := loadAll[[]struct {
		Name                     string
		Seed, Message, Signature hexBytes
		Public                   hexBytes `json:"public_key"`
	}](t, dir, "ed25519/rfc8032-7.1.json")[0]
	if len(answers) == 0 {
		t.Fatal("no signatures were loaded")
	}
	for _, v := range answers {
		if got := sign(ed25519.NewKeyFromSeed(v.Seed), v.Message); !bytes.Equal(got, v.Signature) {
			t.Errorf("%s: signed %x", v.Name, got)
		}
		key, err := NewPublicKey(ed25519.PublicKey(v.Public))
		if err != nil || !key.verify(v.Message, v.Signature) || key.verify(append(v.Message, 0), v.Signature) {
			t.Errorf("%s: verification disagrees (%v)", v.Name, err)
		}
	}
	t.Logf("%d signatures", len(answers))
}

func checkKnownTrees(t *testing.T, dir string) {
	known := loadAll[struct {
		Leaves []hexBytes
		Roots  []hexBytes `json:"roots_by_size"`
	}](t, dir, "merkle/roots.json")[0]
	if len(known.Roots) < 2 {
		t.Fatal("no roots were loaded")
	}
	checkRoot := func(size int, want []byte) *tree {
		t.Helper()
		if size < 1 || size > len(known.Leaves) {
			t.Fatalf("a tree of %d leaves cannot be made from roots.json", size)
		}
		whole := new(tree)
		whole.reset(size)
		for i, leaf := range known.Leaves[:size] {
			whole.setLeaf(i, leaf)
		}
		if got, ok := whole.root(nil); !ok || !bytes.Equal(got[:], want) {
			t.Errorf("%d leaves: the root is %x, want %x", size, got, want)
		}
		return whole
	}
	for size := 1; size < len(known.Roots); size++ { // no packet is empty
		checkRoot(size, known.Roots[size])
	}

	pairs := loadAll[struct {
		Size1, Size2 int
		Root1, Root2 []byte
	}](t, dir, "merkle/consistency-*.json")
	for _, v := range pairs {
		checkRoot(v.Size1, v.Root1)
		checkRoot(v.Size2, v.Root2)
	}

	inclusions := loadAll[struct {
		LeafIdx, TreeSize int
		Root, LeafHash    []byte
		Proof             [][]byte
	}](t, dir, "merkle/inclusion-*.json")
	for _, v := range inclusions {
		whole, proof := checkRoot(v.TreeSize, v.Root), bytes.Join(v.Proof, nil)
		if got := whole.appendProof(nil, []uint16{uint16(v.LeafIdx)}); !bytes.Equal(got, proof) {
			t.Errorf("leaf %d of %d: the proof is %x, want %x", v.LeafIdx, v.TreeSize, got, proof)
		}
		var alone tree
		alone.reset(v.TreeSize)
		alone.setLeaf(v.LeafIdx, known.Leaves[v.LeafIdx])
		if got, ok := alone.root(proof); !ok || !bytes.Equal(got[:], v.Root) || !bytes.Equal(alone.nodes[v.LeafIdx][:], v.LeafHash) {
			t.Errorf("leaf %d of %d: the known proof fails", v.LeafIdx, v.TreeSize)
		}
	}
	t.Logf("%d roots, %d pairs of roots, %d inclusion proofs", len(known.Roots)-1, len(pairs), len(inclusions))
}
