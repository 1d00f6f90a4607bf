package pla

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"flag"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/event"
)

var update = flag.Bool("update", false, "rewrite testdata/vectors.json")

type hexBytes []byte

func (h hexBytes) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, h), nil }

func (h *hexBytes) UnmarshalText(text []byte) (err error) {
	*h, err = hex.AppendDecode(nil, text)
	return err
}

// vectors is the layout of testdata/vectors.json, which docs/reference/protocol.md explains.
type vectors struct {
	Seed       hexBytes       `json:"seed"`
	Signer     hexBytes       `json:"signer"`
	Credential hexBytes       `json:"credential"`
	Ingress    hexBytes       `json:"ingress"`
	Stream     hexBytes       `json:"stream"`
	Type       string         `json:"type"`
	First      uint64         `json:"first"`
	Time       time.Time      `json:"time"`
	Expiry     time.Time      `json:"expiry"`
	Events     []eventVector  `json:"events"`
	BadEvents  []badEvent     `json:"bad_events"`
	Packets    []packetVector `json:"packets"`
}

type eventVector struct {
	JSON    string   `json:"json"`
	Payload hexBytes `json:"payload"`
	Encoded hexBytes `json:"encoded"`
	Salt    hexBytes `json:"salt"`
}

type badEvent struct {
	Name    string   `json:"name"`
	Encoded hexBytes `json:"encoded"`
}

type packetVector struct {
	Name    string   `json:"name"`
	Outcome string   `json:"outcome"`
	Leaves  []int    `json:"leaves,omitempty"`
	Packet  hexBytes `json:"packet"`
}

func loadVectors(t testing.TB) vectors {
	t.Helper()
	var v vectors
	if err := json.Unmarshal(must(os.ReadFile("testdata/vectors.json")), &v); err != nil {
		t.Fatal(err)
	}
	if len(v.Events) == 0 || len(v.BadEvents) == 0 || len(v.Packets) == 0 {
		t.Fatal("vectors are missing")
	}
	return v
}

func makeVectors(t *testing.T) vectors {
	h := testHeader()
	h.Credential = [32]byte(must(hex.DecodeString("70262984ec26b90cb1582ac64875f549e1ff9780bdee32ddde52ec5753fa9c21")))
	h.Ingress, h.Stream = sha256.Sum256(keyOf(4)[ed25519.SeedSize:]), StreamID([]byte("0123456789abcdef"))
	v := vectors{
		Seed: testKey.Seed(), Signer: hexBytes(testKey[ed25519.SeedSize:]), Credential: h.Credential[:], Ingress: h.Ingress[:],
		Stream: h.Stream[:], Type: h.Type, First: h.First, Time: h.Time, Expiry: h.Expiry,
		Events: []eventVector{
			{JSON: `{"mag":5}`, Payload: hexBytes{0, 0xff}},
			{JSON: `{"mag":6.10,"ok":false,"n":null,"s":"é\n"}`},
			{JSON: `{"mag":4.5,"at":{"sea":true}}`},
			{JSON: `{"mag":7E0,"l":[1.0, "\u00e9\/\u001F\u000a", {"b": [], "a": 0}]}`},
			{JSON: `{"mag":8,"a.b":{"":{}},"long":"` + strings.Repeat("x", 128) + `"}`},
		},
		BadEvents: []badEvent{
			{"no payload length", hexBytes("")},
			{"padded length", hexBytes("\x80\x00")},
			{"form 7", hexBytes("\x00\x07\x01a\x00")},
			{"true with text", hexBytes("\x00\x02\x01a\x011")},
			{"number with a leading zero", hexBytes("\x00\x03\x01a\x0201")},
			{"invalid UTF-8", hexBytes("\x00\x04\x01a\x01\xff")},
			{"space in an array", hexBytes("\x00\x05\x01a\x03[ ]")},
			{"needless escape in an array", hexBytes("\x00\x05\x01a\x06[\"\\/\"]")},
			{"depth without an object", hexBytes("\x00\x08\x03a.b\x00")},
			{"path outside its object", hexBytes("\x00\x06\x01a\x00\x08\x03b.c\x00")},
			{"repeated path", hexBytes("\x00\x06\x01a\x00\x08\x03a.b\x00\x00\x03a.b\x00")},
		},
	}
	var leaves [][]byte
	for i, e := range v.Events {
		v.Events[i].Encoded = must(must(event.ParseJSON([]byte(e.JSON))).WithPayload(e.Payload)).Bytes()
		leaves = append(leaves, v.Events[i].Encoded)
	}
	whole := verified(t, signed(t, h, leaves))
	for i, leaf := range whole.Leaves {
		v.Events[i].Salt = leaf.salted[:saltSize]
	}
	state := h
	state.Kind = KindSubscription
	v.Packets = append(packetVectors(whole), packetVector{"subscription", "ok", []int{0}, signed(t, state, [][]byte{[]byte("\x01mag >= 6")})})
	return v
}

func packetVectors(whole *Packet) []packetVector {
	subset := func(name string, keep ...int) packetVector {
		return packetVector{name, "ok", keep, whole.AppendSubset(nil, keep)}
	}
	one := whole.AppendSubset(nil, []int{2})
	patched := func(at int, b ...byte) []byte { return slices.Concat(one[:at], b, one[at+1:]) }
	oddlySigned := func(sign func([]byte) []byte) []byte {
		return resigned(one, func(header []byte) []byte { return sign(appendMessage(nil, header)) })
	}
	atSkip := len(whole.header) + ed25519.SignatureSize + 2
	return []packetVector{
		subset("whole", 0, 1, 2, 3, 4),
		subset("one leaf", 2),
		subset("cousins", 0, 3),
		subset("siblings and the carried leaf", 0, 1, 4),
		{"R of mixed order", "ok", []int{2}, oddlySigned(signMixedOrderR)},
		{"R of small order", "ok", []int{2}, oddlySigned(signSmallOrderR)},
		{"R not canonical", "bad-signature", nil, oddlySigned(signNonCanonicalR)},
		{"S not reduced", "bad-signature", nil, oddlySigned(signUnreducedS)},
		{"context of another kind", "bad-signature", nil, resigned(one, signWith(testKey, contexts[KindSubscription]))},
		{"changed sequence number", "bad-signature", nil, patched(atFirst+7, 8)},
		{"changed event", "bad-signature", nil, patched(bytes.Index(one, []byte("\x034.5"))+1, '9')},
		{"moved leaf", "bad-signature", nil, patched(atSkip, 3)},
		{"short proof", "bad-signature", nil, one[:len(one)-hashSize]},
		{"trailing byte", "bad-signature", nil, slices.Concat(one, []byte{0})},
		{"version 2", "malformed", nil, patched(0, 2)},
		{"kind 0", "malformed", nil, patched(1, 0)},
		{"count above 1024", "malformed", nil, patched(atCount, 4)},
		{"space in the type", "malformed", nil, patched(atType, ' ')},
		{"no leaves", "malformed", nil, patched(atSkip-1, 0)},
		{"index beyond the count", "malformed", nil, patched(atSkip, 5)},
		{"padded varint", "malformed", nil, patched(atSkip, 0x82, 0)},
		{"cut inside a leaf", "malformed", nil, one[:atSkip+20]},
	}
}

func TestVectorsAreWhatIsWritten(t *testing.T) {
	const path = "testdata/vectors.json"
	text := append(must(json.MarshalIndent(makeVectors(t), "", " ")), '\n')
	if *update {
		if err := os.WriteFile(path, text, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if stored := bytes.ReplaceAll(must(os.ReadFile(path)), []byte("\r"), nil); !bytes.Equal(text, stored) {
		t.Errorf("the format differs from %s; if only the cases changed, run go test -update", path)
	}
}

func TestVectorOutcomes(t *testing.T) {
	v := loadVectors(t)
	for _, bad := range v.BadEvents {
		if e, err := event.Decode(bad.Encoded); err == nil {
			t.Errorf("%s: decoded as %v", bad.Name, e)
		}
	}
	key := must(NewPublicKey(ed25519.PublicKey(v.Signer)))
	outcomes := map[string]error{"ok": nil, "malformed": ErrMalformed, "bad-signature": ErrSignature}
	for _, c := range v.Packets {
		var p Packet
		err := open(&p, c.Packet, key)
		if want, ok := outcomes[c.Outcome]; !ok || !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %s", c.Name, err, c.Outcome)
		}
		if err == nil && !slices.EqualFunc(p.Leaves, c.Leaves, func(l Leaf, i int) bool {
			return l.Index == i && (p.Kind != KindEvents || bytes.Equal(l.Data, v.Events[i].Encoded))
		}) {
			t.Errorf("%s: got the leaves %v", c.Name, p.Leaves)
		}
	}
}

func TestWorkedExample(t *testing.T) {
	_, example, _ := strings.Cut(string(must(os.ReadFile("../docs/reference/protocol.md"))), "## A worked example")
	// A line of the listing is hex, then two spaces and a remark.
	var listing string
	for _, match := range regexp.MustCompile(`(?m)^([0-9a-f]{2,}(?: [0-9a-f]{2,})*)  `).FindAllStringSubmatch(example, -1) {
		listing += strings.ReplaceAll(match[1], " ", "")
	}
	raw, v := must(hex.DecodeString(listing)), loadVectors(t)
	if !slices.ContainsFunc(v.Packets, func(c packetVector) bool { return c.Name == "one leaf" && bytes.Equal(c.Packet, raw) }) {
		t.Fatalf("the listing is not the vector that it names: %x", raw)
	}
	if e := must(event.Decode(verified(t, raw).Leaves[0].Data)); !strings.Contains(example, "`"+e.String()+"`") {
		t.Errorf("the example does not give its event as %v", e)
	}
}
