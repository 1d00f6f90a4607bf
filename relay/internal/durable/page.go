package durable

import (
	"encoding/binary"
	"math"

	"github.com/weir-relay/weir/internal/varint"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/journal"
)

// A page is the number to go on from, and then batches. They stay as they came until they are
// wanted, since a relay can make them far larger to hold.
type page struct {
	next    uint64
	batches []byte
}

// A pageBatch has the reasons for which the log's relay has left out events that were wanted.
type pageBatch struct {
	*journal.Batch
	withheld []wire.Reason
}

func (p *page) add(b pageBatch) {
	p.batches = binary.AppendUvarint(varint.AppendString(p.batches, b.Append(nil)), uint64(len(b.withheld)))
	for _, reason := range b.withheld {
		p.batches = varint.AppendString(p.batches, string(reason))
	}
}

func (p *page) bytes() []byte { return append(binary.AppendUvarint(nil, p.next), p.batches...) }

// cut takes the first batch off a page, and reports false if that cannot be read.
func (p *page) cut() (b pageBatch, ok bool) {
	data, rest, _ := varint.CutString(p.batches)
	count, rest, ok := varint.Cut(rest)
	b.Batch, _ = journal.ParseBatch(data)
	ok = ok && b.Batch != nil && count <= uint64(len(withheldFor))
	for ; ok && count > 0; count-- {
		data, rest, ok = varint.CutString(rest)
		b.withheld = append(b.withheld, wire.Reason(data))
		ok = ok && withheldFor[wire.Reason(data)] != ""
	}
	p.batches = rest
	return b, ok
}

// parsePage also returns the latest stamp in a page, which is the least of all if that is empty or not sound.
func parsePage(data []byte) (p page, last int64) {
	p.next, p.batches, _ = varint.Cut(data)
	last = math.MinInt64
	for rest := p; len(rest.batches) > 0; {
		b, ok := rest.cut()
		if !ok {
			return page{}, math.MinInt64
		}
		last = max(last, b.Stamp)
	}
	return p, last
}
