package journal

import (
	"compress/flate"
	"fmt"
	"reflect"
	"testing"

	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

var someBatch = &Batch{Stamp: 7, Previous: 5, Entries: []Entry{
	{"a", []byte("one"), 0, 0, 0}, {}, {"b", []byte("two"), wire.MarkSweep, 0, 0}, {"a", []byte("three"), wire.MarkReleased, 3, 0}, {"b", []byte("four"), 0, 0, 2},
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
	whole := Entry{Chain: "c", Packet: make([]byte, pla.SenderSize+1)}
	f.Add((&Batch{Entries: []Entry{whole, whole, whole}, summary: []byte("runs")}).appendStored(nil, []place{{1, 2, 3}, {}, {1, 2, 3}}))
	deflate, _ := flate.NewWriter(nil, flate.BestSpeed)
	f.Add((&chainEntry{senders: []sender{lostSender}}).append(nil, deflate))
	f.Fuzz(func(t *testing.T, data []byte) {
		parseChainEntry(data)
		b, err := parseBatch(data, func(place) (sender, error) { return lostSender, nil })
		if err != nil {
			return
		}
		if again, err := ParseBatch(b.Append(nil)); err != nil || !reflect.DeepEqual(b.Entries, again.Entries) {
			t.Fatalf("%+v came back as %+v, %v", b, again, err)
		}
	})
}

func TestAStoredBatchKeepsItsBytes(t *testing.T) {
	const data = "\x03\x00\x00\x00\x00\x00\x00\x00\x07\x00\x00\x00\x00\x00\x00\x00\x05\x09\x01s" +
		"\x00\x00\x00\x00\x00\x00\x00\x00\x00\x04\x02\x01\x03one\x00" + "\x01\x01a\x03two\x02"
	b, err := parseBatch([]byte(data), func(at place) (sender, error) { return sender{[]byte("start "), fmt.Sprint(at)}, nil })
	want := &Batch{7, 5, []Entry{{"{4 2 1}", []byte("start one"), 0, 0, 0}, {"a", []byte("two"), 2, 0, 0}}, 9, []byte("s")}
	if err != nil || !reflect.DeepEqual(b, want) {
		t.Errorf("it was read as %+v, %v", b, err)
	}
	if _, err := ParseBatch([]byte(data)); err == nil {
		t.Error("another relay's page may refer to this one's chains")
	}
}

func TestABatchKeepsItsBytes(t *testing.T) {
	const stamps = "\x00\x00\x00\x00\x00\x00\x00\x07\x00\x00\x00\x00\x00\x00\x00\x05"
	for data, want := range map[string][]Entry{
		"\x01" + stamps + "\x00\x01a\x03one\x00\x03two":                                         {{"a", []byte("one"), 0, 0, 0}, {"a", []byte("two"), 0, 0, 0}},
		"\x02" + stamps + "\x00\x01a\x03one\xff\x00\x00\x00\x00\x00\x00\x00\x04\x01":            {{"a", []byte("one"), 1, 0, 4}},
		"\x02" + stamps + "\x00\x01a\x03one\x41\x00\x00\x00\x00\x00\x00\x00\x06\x00\x03two\x02": {{"a", []byte("one"), 0x41, 6, 0}, {"a", []byte("two"), 2, 0, 0}},
	} {
		if b, err := ParseBatch([]byte(data)); err != nil || !reflect.DeepEqual(b, &Batch{Stamp: 7, Previous: 5, Entries: want}) {
			t.Errorf("version %d was read as %+v, %v", data[0], b, err)
		}
	}
}
