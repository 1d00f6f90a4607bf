package cluster

import (
	"bytes"
	"testing"

	"github.com/go-json-experiment/json"
)

func FuzzMessage(f *testing.F) {
	for _, member := range []string{
		`"beat":{"address":"a:1","leads":"5","lacks":["b"],"archives":[{"type":"quake","log":"AAAAAAAAAAA="}]}`,
		`"events":{"type":"quake","chain":"c","source":2,"mark":66}`,
		`"spent":{"chain":"c","address":"192.0.2.1","type":"quake","events":1,"bytes":9}`,
		`"gap":{"family":"quake","cause":{"reason":"unavailable"}}`,
		`"tidings":{"type":"quake","waits":true,"stamp":"7"}`,
		`"claim":{"source":2,"kind":2,"type":"quake","filter":"mag > 4"}`,
		`"letter":{"kind":9,"way":[],"type":"quake","seq":1}`,
		`"ask":{"type":"quake","ref":"r"},"answer":{"ref":"r","peers":[{}]}`,
	} {
		seed := []byte(`{"from":"a","seq":1,"time":2,` + member + "}\ntail\n")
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
