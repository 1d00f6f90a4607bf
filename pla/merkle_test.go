package pla

import (
	"bytes"
	"testing"

	"github.com/transparency-dev/merkle/rfc6962"
	"github.com/transparency-dev/merkle/testonly"
)

func TestTreeAgreesWithRFC6962(t *testing.T) {
	sizes := []int{127, 128, 129, 255, 257, 511, 513, 683, 1023, 1024}
	for n := 1; n <= 70; n++ {
		sizes = append(sizes, n)
	}
	for _, n := range sizes {
		p := verified(t, signed(t, testHeader(), numbered(n)))
		reference := testonly.New(rfc6962.DefaultHasher)
		for _, leaf := range p.Leaves {
			reference.AppendData(leaf.salted)
		}
		if !bytes.Equal(p.header[atRoot:][:hashSize], reference.Hash()) {
			t.Fatalf("%d leaves: the roots differ", n)
		}
		var single Packet
		for i := range n {
			path, err := reference.InclusionProof(uint64(i), uint64(n))
			if err != nil {
				t.Fatal(err)
			}
			if err := single.Parse(p.AppendSubset(nil, []int{i})); err != nil {
				t.Fatal(err)
			}
			if !bytes.Equal(single.proof, bytes.Join(path, nil)) || !single.leavesMatchRoot() {
				t.Fatalf("leaf %d of %d: the proof differs or fails", i, n)
			}
		}
	}
}
