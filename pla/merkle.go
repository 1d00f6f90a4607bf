package pla

import (
	"crypto/sha256"
	"slices"
)

const hashSize = sha256.Size

type hash = [hashSize]byte

// A tree is an RFC 6962 Merkle tree, of which only some nodes may be known.
// Pairing each level from the left and carrying an odd last node up gives the
// same root as the RFC's recursive split.
type tree struct {
	width  int
	nodes  []hash  // level after level, leaves first
	known  []int   // scratch: ascending positions within the current level
	hasher *hasher // borrowed from reset until root
}

// reset prepares for width leaves, none of them known.
func (t *tree) reset(width int) {
	const carried = 11 // at most one node a level
	t.width = width
	t.nodes = slices.Grow(t.nodes[:0], 2*width+carried)[:2*width+carried]
	t.known, t.hasher = t.known[:0], hashers.Get().(*hasher)
}

// setLeaf gives a leaf, which must not change before root is called. Calls must come in ascending order of index.
func (t *tree) setLeaf(index int, leaf []byte) {
	t.hasher.addLeaf(&t.nodes[index], leaf)
	t.known = append(t.known, index)
}

// root climbs from the leaves that were set, taking each missing sibling from
// proof. It reports whether proof held exactly the hashes needed.
func (t *tree) root(proof []byte) (root hash, ok bool) {
	defer t.returnHasher()
	t.hasher.flush()
	level := t.nodes
	for width := t.width; width > 1; width = (width + 1) / 2 {
		above, parents := level[width:], t.known[:0]
		for i := 0; i < len(t.known); i++ {
			at := t.known[i]
			switch sibling := at ^ 1; {
			case sibling == width:
				above[at/2] = level[at]
				parents = append(parents, at/2)
				continue
			case i+1 < len(t.known) && t.known[i+1] == sibling:
				i++
			case len(proof) < hashSize:
				return hash{}, false
			default:
				level[sibling], proof = hash(proof), proof[hashSize:]
			}
			t.hasher.addNode(&above[at/2], &level[at&^1], &level[at|1])
			parents = append(parents, at/2)
		}
		t.hasher.flush()
		level, t.known = above, parents
	}
	return level[0], len(proof) == 0
}

func (t *tree) returnHasher() {
	t.hasher.flush() // a proof that was too short has left work in it
	hashers.Put(t.hasher)
	t.hasher = nil
}

// appendProof appends the hashes that root needs for the known leaves,
// which must be among those of an earlier call to root. It overwrites known.
func (t *tree) appendProof(dst []byte, known []uint16) []byte {
	level := t.nodes
	for width := t.width; width > 1; width = (width + 1) / 2 {
		parents := known[:0]
		for i := 0; i < len(known); i++ {
			at := known[i]
			if sibling := at ^ 1; i+1 < len(known) && known[i+1] == sibling {
				i++
			} else if int(sibling) < width {
				dst = append(dst, level[sibling][:]...)
			}
			parents = append(parents, at/2)
		}
		level, known = level[width:], parents
	}
	return dst
}
