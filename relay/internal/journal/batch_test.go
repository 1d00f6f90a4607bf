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
	b := Batch{Entries: make([]Entry, maxEntries+1)}
	if _, err := ParseBatch(b.Append(nil)); err == nil {
		t.Error("it was read")
	}
}

func FuzzBatch(f *testing.F) {
	f.Add(someBatch.Append(nil))
	f.Add(new(Batch).Append(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		b, err := ParseBatch(data)
		if err != nil {
			return
		}
		if again, err := ParseBatch(b.Append(nil)); err != nil || !reflect.DeepEqual(b, again) {
			t.Fatalf("%+v came back as %+v, %v", b, again, err)
		}
	})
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
