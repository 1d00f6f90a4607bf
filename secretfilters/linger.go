package secretfilters

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"math/bits"
	"time"

	"github.com/weir-relay/weir/filter/region"
)

// keyedHash is the source of every random choice. It is a hash and not a draw from a
// stream, so it does not depend on what else has happened.
func keyedHash(seed *[32]byte, id region.ID, at time.Time) [32]byte {
	buf := append(append(make([]byte, 0, 64), seed[:]...), id[:]...)
	return sha256.Sum256(binary.BigEndian.AppendUint64(buf, uint64(at.UnixMicro())))
}

// lingerTime returns how long a box stays that was last released at left: from
// half of longest to all of it.
func lingerTime(seed *[32]byte, id region.ID, left time.Time, longest time.Duration) time.Duration {
	sum := keyedHash(seed, id, left)
	less, _ := bits.Mul64(binary.BigEndian.Uint64(sum[:]), uint64(longest/2))
	return longest - time.Duration(less)
}

// A queue is a heap of the cells that nobody holds, the first to go on top.
type queue []*cell

func (q queue) Len() int { return len(q) }

func (q queue) Less(i, j int) bool {
	return cmp.Or(q[i].until().Compare(q[j].until()), bytes.Compare(q[i].id[:], q[j].id[:])) < 0
}

func (q queue) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].queued, q[j].queued = i+1, j+1
}

func (q *queue) Push(c any) {
	*q = append(*q, c.(*cell))
	c.(*cell).queued = len(*q)
}

func (q *queue) Pop() any {
	end := len(*q) - 1
	c := (*q)[end]
	(*q)[end], *q, c.queued = nil, (*q)[:end], 0
	return c
}
