package durable

import (
	"math"
	"testing"

	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/journal"
)

func FuzzPage(f *testing.F) {
	p := page{next: 3}
	p.add(pageBatch{&journal.Batch{Stamp: 7, Entries: []journal.Entry{{Chain: "a", Packet: []byte("one")}, {}}}, []wire.Reason{wire.Listed}})
	p.add(pageBatch{Batch: &journal.Batch{Stamp: 9, Previous: 7}})
	f.Add(p.bytes())
	f.Add([]byte{0})
	f.Fuzz(func(t *testing.T, data []byte) {
		p, last := parsePage(data)
		found := int64(math.MinInt64)
		for len(p.batches) > 0 {
			b, ok := p.cut()
			if !ok {
				t.Fatal("a batch of a sound page cannot be read")
			}
			found = max(found, b.Stamp)
		}
		if found != last {
			t.Fatalf("the last stamp is %d, not %d", found, last)
		}
	})
}
