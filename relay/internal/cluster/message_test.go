package cluster

import (
	"bytes"
	"net/netip"
	"reflect"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
)

func FuzzMessage(f *testing.F) {
	for _, member := range []string{
		`"beat":{"address":"a:1","leads":"5","lacks":["b"],"archives":[{"type":"quake","log":"AAAAAAAAAAA="}]}`,
		`"beat":{"address":"a:1","wants":[0,7],"version":2,"routes":{"b":{"last":3,"version":1,"quiet":9}}}`,
		`"gap":{"family":"quake","cause":{"reason":"unavailable"}}`,
		`"tidings":{"type":"quake","waits":true,"stamp":"7"}`,
		`"claim":{"source":2,"kind":2,"type":"quake","filter":"mag > 4"}`,
		`"letter":{"kind":9,"way":[],"type":"quake","seq":1}`,
		`"ask":{"type":"quake","ref":"r"},"answer":{"ref":"r","peers":[{}]}`,
	} {
		seed := []byte("{" + member + "}\ntail\n")
		if _, _, ok := parseMessage(seed); !ok {
			f.Fatalf("cannot read %s", seed)
		}
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		m, tail, ok := parseMessage(data)
		if !ok {
			return
		}
		line, err := json.Marshal(m)
		again, sameTail, ok := parseMessage(bytes.Join([][]byte{line, tail}, []byte{'\n'}))
		if second, _ := json.Marshal(again); err != nil || !ok || !bytes.Equal(line, second) || !bytes.Equal(tail, sameTail) {
			t.Fatalf("%s came back as %s, %v", line, second, err)
		}
	})
}

func FuzzEnvelope(f *testing.F) {
	packet := events{chain: 1, source: 2, flags: flagWanted, mark: 66, eventType: "quake", packet: []byte("packet")}
	charge := spent{1, 2, 300, "quake", netip.MustParseAddr("192.0.2.1")}
	seed := envelope{"a", 5, 3, 1, time.UnixMilli(7), charge.append(packet.append(nil))}
	got, ok := parseEnvelope(seed.append(nil))
	var bodies [][]byte
	for _, body := range got.eachRecord {
		bodies = append(bodies, body)
	}
	if !ok || !reflect.DeepEqual(got, seed) || len(bodies) != 2 {
		f.Fatalf("%+v came back as %+v", seed, got)
	}
	gotPacket, _ := parseEvents(bodies[0])
	gotCharge, _ := parseSpent(bodies[1])
	if !reflect.DeepEqual(gotPacket, packet) || gotCharge != charge {
		f.Fatalf("the records came back as %+v and %+v", gotPacket, gotCharge)
	}
	f.Add(seed.append(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		e, ok := parseEnvelope(data)
		if ok && !bytes.Equal(e.append(nil), data) {
			t.Fatalf("%x came back as %x", data, e.append(nil))
		}
		for _, body := range e.eachRecord {
			parseSpent(body)
			if p, ok := parseEvents(body); ok && !bytes.HasSuffix(p.append(nil), body) {
				t.Fatalf("%x came back as %x", body, p.append(nil))
			}
		}
	})
}
