package outbox

import (
	"math/bits"
	"sync"
	"sync/atomic"
)

// Buffers come in sizes of 2^smallest to 2^largest bytes, which fits any frame.
const smallest, largest = 9, 20

var pools [largest + 1]sync.Pool

// A Buffer is pooled memory that several queues can share. Whoever releases the
// last reference returns it to the pool.
type Buffer struct {
	B    []byte
	refs atomic.Int32
}

// NewBuffer returns an empty Buffer with room for size bytes and one reference.
// B must not outgrow that room.
func NewBuffer(size int) *Buffer {
	class := max(smallest, bits.Len(uint(max(size, 1)-1)))
	b, _ := pools[class].Get().(*Buffer)
	if b == nil {
		b = &Buffer{B: make([]byte, 0, 1<<class)}
	}
	b.refs.Store(1)
	return b
}

// BufferOf returns a copy of b, with one reference.
func BufferOf(b []byte) *Buffer {
	buffer := NewBuffer(len(b))
	buffer.B = append(buffer.B, b...)
	return buffer
}

// Retain takes another reference.
func (b *Buffer) Retain() { b.refs.Add(1) }

// Release gives up one reference.
func (b *Buffer) Release() {
	if b.refs.Add(-1) == 0 {
		b.B = b.B[:0]
		pools[bits.Len(uint(cap(b.B)))-1].Put(b)
	}
}
