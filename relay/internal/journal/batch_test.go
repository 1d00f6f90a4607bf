package journal

import (
	"reflect"
	"testing"

	"github.com/weir-relay/weir/internal/wire"
)

var someBatch = &batch{stamp: 7, previous: 5, entries: []entry{
	{"a", []byte("one"), 0, 0}, {}, {"b", []byte("two"), wire.MarkSweep, 0}, {"a", []byte("three"), wire.MarkReleased, 3},
}}

func TestABatchOfEmptyEntriesIsBounded(t *testing.T) {
	b := batch{entries: make([]entry, maxEntries+1)}
	if _, err := parseBatch(b.append(nil)); err == nil {
		t.Error("it was read")
	}
}

func FuzzBatch(f *testing.F) {
	f.Add(someBatch.append(nil))
	f.Add(new(batch).append(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		b, err := parseBatch(data)
		if err != nil {
			return
		}
		if again, err := parseBatch(b.append(nil)); err != nil || !reflect.DeepEqual(b, again) {
			t.Fatalf("%+v came back as %+v, %v", b, again, err)
		}
	})
}

func FuzzPage(f *testing.F) {
	f.Add(appendBatch(appendBatch([]byte{3}, someBatch), &batch{stamp: 9, previous: 7}), int64(7))
	f.Add([]byte{0}, int64(-1))
	f.Fuzz(func(t *testing.T, data []byte, after int64) {
		p, news, ok := parsePage(data, after)
		if !ok && news {
			t.Fatal("a page that cannot be read has news")
		}
		var found bool
		for ok && len(p.batches) > 0 {
			b, rest, err := cutBatch(p.batches)
			p.batches = rest
			if err != nil {
				t.Fatalf("a batch of a sound page: %v", err)
			}
			found = found || b.stamp > after
		}
		if found != news {
			t.Fatalf("news is %v", news)
		}
	})
}

func TestABatchKeepsItsBytes(t *testing.T) {
	const stamps = "\x00\x00\x00\x00\x00\x00\x00\x07\x00\x00\x00\x00\x00\x00\x00\x05"
	for data, want := range map[string][]entry{
		"\x01" + stamps + "\x00\x01a\x03one\x00\x03two":                                         {{"a", []byte("one"), 0, 0}, {"a", []byte("two"), 0, 0}},
		"\x02" + stamps + "\x00\x01a\x03one\x41\x00\x00\x00\x00\x00\x00\x00\x06\x00\x03two\x02": {{"a", []byte("one"), 0x41, 6}, {"a", []byte("two"), 2, 0}},
	} {
		if b, err := parseBatch([]byte(data)); err != nil || !reflect.DeepEqual(b, &batch{7, 5, want}) {
			t.Errorf("version %d was read as %+v, %v", data[0], b, err)
		}
	}
}
