package journal

import (
	"reflect"
	"testing"

	"github.com/weir-relay/weir/internal/wire"
)

var someBatch = &Batch{Stamp: 7, Previous: 5, Entries: []Entry{
	{"a", []byte("one"), 0, 0}, {}, {"b", []byte("two"), wire.MarkSweep, 0}, {"a", []byte("three"), wire.MarkReleased, 3},
}}

func TestABatchOfEmptyEntriesIsBounded(t *testing.T) {
	for _, entries := range []int{maxEntries, maxEntries + 1} {
		_, err := ParseBatch((&Batch{Stamp: 1, Entries: make([]Entry, entries)}).Append(nil))
		if (err == nil) != (entries <= maxEntries) {
			t.Errorf("%d entries: %v", entries, err)
		}
	}
}

func TestABatchKeepsItsBytes(t *testing.T) {
	const stamps = "\x00\x00\x00\x00\x00\x00\x00\x07\x00\x00\x00\x00\x00\x00\x00\x05"
	for data, want := range map[string][]Entry{
		"\x01" + stamps + "\x00\x01a\x03one\x00\x03two":                                         {{"a", []byte("one"), 0, 0}, {"a", []byte("two"), 0, 0}},
		"\x02" + stamps + "\x00\x01a\x03one\x41\x00\x00\x00\x00\x00\x00\x00\x06\x00\x03two\x02": {{"a", []byte("one"), 0x41, 6}, {"a", []byte("two"), 2, 0}},
	} {
		if b, err := ParseBatch([]byte(data)); err != nil || !reflect.DeepEqual(b, &Batch{7, 5, want}) {
			t.Errorf("version %d was read as %+v, %v", data[0], b, err)
		}
	}
}
