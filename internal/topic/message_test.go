package topic

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/weir-relay/weir/event"
)

func template(t testing.TB, text string) *Template {
	t.Helper()
	parsed, err := ParseTemplate(text)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func native(t testing.TB, members, payload string) event.Event {
	t.Helper()
	e, err := event.ParseJSON([]byte(members))
	if err == nil {
		e, err = e.WithPayload([]byte(payload))
	}
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func show(m Message) string {
	properties, _ := json.Marshal(m.Properties)
	return fmt.Sprintf("%s %s %s", m.Topic, m.Payload, properties)
}

// carry returns a message's event, and checks that a relay with no template gets the message back.
func carry(t testing.TB, m Message, bind *Template, schema *event.Schema) (event.Event, error) {
	t.Helper()
	enc, err := m.AppendEvent([]byte("before"), bind, schema)
	if !strings.HasPrefix(string(enc), "before") || err != nil && len(enc) > len("before") {
		t.Fatalf("the buffer has become %.40q", enc)
	}
	if err != nil {
		return event.Event{}, err
	}
	e, err := event.Decode(enc[len("before"):])
	if err != nil {
		t.Fatalf("%.200s: %v", show(m), err)
	}
	if got, _ := Read([]byte("before"), TypeOf(m.Topic), e, nil); checkPlace(TypeOf(m.Topic), m.Topic) == nil && show(got) != show(m) {
		t.Fatalf("%.200q came back as %.200q", show(m), show(got))
	}
	return e, nil
}

func TestPayloads(t *testing.T) {
	const none = `{"$topic":"w/oslo"}`
	const one = `{"t":1.50,"$topic":"w/oslo"}`
	for _, c := range []struct {
		payload, members string
		kept             bool
	}{
		{`{"t":1.50}`, one, false},
		{`{"a":{"b":[1,{"c":"é\n"}]},"s":"oslo"}`, `{"a":{"b":[1,{"c":"é\n"}]},"s":"oslo","$topic":"w/oslo"}`, false},
		{`{"t": 1.50}`, one, true},
		{`{"\u0074":1.50}`, one, true},
		{"\ufeff \n{\"t\":1.50}\r\n", one, true},
		{"{\"t\":1.50}\x00", one, true},
		{`{"t":1.50} and more`, one, true},
		{"", none, false},
		{"{}", none, true},
		{"21.5", none, true},
		{`[{"t":1}]`, none, true},
		{`{"t":1`, none, true},
		{`{'t': 1}`, none, true},
		{"{\x00\xff\x01", none, true},
		{strings.Repeat("x", 20000), none, true},
	} {
		e, err := carry(t, Message{Topic: "w/oslo", Payload: []byte(c.payload)}, nil, nil)
		if err != nil || e.String() != c.members || (len(e.Payload()) > 0) != c.kept {
			t.Errorf("%.40q gives %v with the payload %.40q: %v", c.payload, e, e.Payload(), err)
		}
	}
}

func manyMembers(n int) string {
	var members []string
	for i := range n {
		members = append(members, fmt.Sprintf(`"%d":0`, i))
	}
	return "{" + strings.Join(members, ",") + "}"
}

func wide(text, unit string) string {
	var out strings.Builder
	for _, r := range text {
		fmt.Fprintf(&out, unit, r)
	}
	return out.String()
}

// unjudged are payloads in which some reader finds members that weir's filters cannot see.
var unjudged = map[string]bool{ // whether for their size
	`{"t":1,"t":99}`: false, `{"a.b":1,"a":{"b":2}}`: false, `{"a":[{"b":1,"b":2}]}`: false,
	"{\"t\":99,\"s\":\"\xff\"}": false, `{"t":99,"s":"\ud800"}`: false, "{\"t\":99,\"s\":\"\n\"}": false,
	`{"t":99,"x":NaN}`: false, `{"t":99,"x":-Infinity}`: false, "{}\n{\"t\":99}": false,
	`{"$topic":"w/bergen"}`: false, `{"$mqtt":{}}`: false, `{"$mqtt.expiry":1}`: false,
	wide(` {"t":99}`, "%c\x00"): false, "\xfe\xff" + wide(`{"t":99}`, "\x00%c"): false, wide(`{"t":99}`, "\x00\x00\x00%c"): false,
	strings.Repeat(`{"a":`, 40) + "1" + strings.Repeat("}", 40): true,
	manyMembers(1025): true,
}

func TestPayloadThatCannotBeJudgedReachesNobody(t *testing.T) {
	for payload, large := range unjudged {
		if _, err := carry(t, Message{Topic: "w", Payload: []byte(payload)}, nil, nil); err == nil || errors.Is(err, event.ErrTooLarge) != large {
			t.Errorf("%.40q: %v", payload, err)
		}
		if m, _ := Read(nil, "w", native(t, `{"$topic":"w"}`, payload), nil); string(m.Payload) != "{}" {
			t.Errorf("a native publisher has delivered %.40q", m.Payload)
		}
	}
}

func TestTooLarge(t *testing.T) {
	for _, payload := range []string{
		strings.Repeat("x", event.MaxSize+1), strings.Repeat("x", event.MaxSize-8),
		`{"a": "` + strings.Repeat("x", event.MaxSize/2) + `"}`, manyMembers(1024),
	} {
		if _, err := carry(t, Message{Topic: "w", Payload: []byte(payload)}, nil, nil); !errors.Is(err, event.ErrTooLarge) {
			t.Errorf("%.20q of %d bytes: %v", payload, len(payload), err)
		}
	}
}

func TestProperties(t *testing.T) {
	all := &Properties{
		UTF8: true, Expiry: new(uint32(0)), ContentType: "text/plain", ResponseTopic: "re/1", Correlation: []byte{0, 0xff},
		User: []Property{{"k", `"é\`}, {"k", ""}},
	}
	e, err := carry(t, Message{Topic: "w", Payload: []byte("hi"), Properties: all}, nil, nil)
	want := `{"$topic":"w","$mqtt":{"utf8":true,"expiry":0,"content_type":"text/plain","response_topic":"re/1","correlation":"AP8=","user":[["k","\"é\\"],["k",""]]}}`
	if err != nil || e.String() != want {
		t.Errorf("got %v: %v", e, err)
	}
	for _, p := range []*Properties{all, {Correlation: []byte{}}} {
		var stored Message
		will := Message{Topic: "w", Properties: p}
		if text, _ := json.Marshal(will); json.Unmarshal(text, &stored) != nil || !reflect.DeepEqual(stored, will) {
			t.Errorf("%s was stored as %s", show(will), text)
		}
		if _, err := carry(t, will, nil, nil); err != nil {
			t.Error(err)
		}
	}
	for _, bad := range []Properties{{UTF8: true}, {ResponseTopic: "re/#"}, {ContentType: "a\x00"}, {User: []Property{{"k", "\xff"}}}} {
		if _, err := carry(t, Message{Topic: "w", Payload: []byte{0xff}, Properties: &bad}, nil, nil); err == nil {
			t.Errorf("%+v was taken", bad)
		}
	}
}

func TestBinding(t *testing.T) {
	bind := template(t, "w/{station}/obs/{geo.cell}")
	numbers := &event.Schema{Attributes: []event.Attribute{{Name: "station", Type: event.TypeInt}, {Name: "geo.cell", Type: event.TypeBool}}}
	for _, c := range []struct {
		topic, payload string
		schema         *event.Schema
		want           string // or nothing if the gate refuses it
	}{
		{"w", `1`, nil, `{"$topic":"w"}`},
		{"w/17", ``, nil, `{"$topic":"w/17","station":"17"}`},
		{"w.sub/17/x/y", `1`, nil, `{"$topic":"w.sub/17/x/y","station":"17"}`},
		{"w/17/obs/true/more", `{"t":1}`, numbers, `{"t":1,"$topic":"w/17/obs/true/more","station":17,"geo.cell":true}`},
		{"w/017", `{"t": 1}`, numbers, `{"t":1,"$topic":"w/017","station":"017"}`},
		{"w/17/obs/c", `{"station":17.0,"geo":{"cell":"c"}}`, nil, `{"station":17.0,"geo":{"cell":"c"},"$topic":"w/17/obs/c"}`},
		{"w/17", `{"station":18}`, nil, ""},
		{"w/17", `{"station":null}`, nil, ""},
		{"w/17", `{"station":["17"]}`, nil, ""},
		{"w/17/obs/c", `{"geo":{"cell":"d"}}`, nil, ""},
	} {
		e, err := carry(t, Message{Topic: c.topic, Payload: []byte(c.payload)}, bind, c.schema)
		refusal := Check(TypeOf(c.topic), e, bind)
		if err != nil || (refusal != nil) != (c.want == "") || refusal == nil && e.String() != c.want {
			t.Errorf("%s %s gives %v: %v, %v", c.topic, c.payload, e, err, refusal)
		}
	}
}

func TestBadTemplates(t *testing.T) {
	for _, text := range []string{"", "{a}/b", "w/+", "w/#", "w/{}", "w/a{b}", "w/{a}{b}", "w/{a}/{a}", "w/{$topic}", "w/{a[0]}", "w/{ a }"} {
		if _, err := ParseTemplate(text); err == nil {
			t.Errorf("%q was taken", text)
		}
	}
}

func TestNativeEvents(t *testing.T) {
	bind := template(t, "w/{station}/obs")
	for _, c := range []struct {
		members, payload, want string
		refused                bool
	}{
		{`{}`, "", `w.sub {} null`, false},
		{`{}`, "hi", `w.sub hi null`, false},
		{`{}`, `{"t":99}`, `w.sub {} null`, false},
		{`{"t":1}`, "hi", `w.sub {"t":1} null`, false},
		{`{"t":1}`, `{"t": 99}`, `w.sub {"t":1} null`, false},
		{`{"station":"oslo"}`, "", `w.sub/oslo/obs {"station":"oslo"} null`, false},
		{`{"station":17.0}`, "", `w.sub/17/obs {"station":17.0} null`, false},
		{`{"station":"oslo/obs"}`, "", `w.sub {"station":"oslo/obs"} null`, false},
		{`{"station":"+"}`, "", `w.sub {"station":"+"} null`, false},
		{`{"station":"a\u0000"}`, "", `w.sub {"station":"a\u0000"} null`, false},
		{`{"$topic":"w.sub/a","x":"a","y":{"z":"a"},"t":1}`, "", `w.sub/a {"y":{"z":"a"},"t":1} null`, false},
		{`{"$topic":"w/a","t":1}`, "", `w.sub {"t":1} null`, true},
		{`{"$topic":"w.sub/#"}`, "", `w.sub {} null`, true},
		{`{"$topic":["w.sub"]}`, "", `w.sub {} null`, true},
		{`{"t":1,"$topic":{"a":1},"u":2}`, "", `w.sub {"t":1,"u":2} null`, true},
		{`{"$mqtt":"x","t":1}`, "", `w.sub {"t":1} null`, false},
		{`{"$mqtt":{"utf8":true,"expiry":-1,"content_type":"a\n","response_topic":"#","correlation":"?","user":{"a":"b"}}}`, "\xff", "w.sub \xff null", false},
		{`{"$mqtt":{"user":[["WEIR-publisher","x"],["a"],["a",1],["a","b","c"],"a",["a","\u0000"],["a","b"]]}}`, "hi", `w.sub hi {"user":[{"name":"a","value":"b"}]}`, false},
	} {
		e := native(t, c.members, c.payload)
		m, _ := Read(nil, "w.sub", e, bind)
		if err := Check("w.sub", e, bind); show(m) != c.want || (err != nil) != c.refused {
			t.Errorf("%s with %q reads as %q, and the gate says %v", c.members, c.payload, show(m), err)
		}
	}
	for name, allowed := range map[string]bool{"$x/a": true, "/a": true, "mqtt/a": true, "w/a": false, "$SYS/a": false, "$weir": false, "$share/g/a": false} {
		if err := Check("mqtt", native(t, `{"$topic":"`+name+`"}`, ""), nil); (err == nil) != allowed {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func FuzzMessage(f *testing.F) {
	f.Add("w/17/obs/c", []byte(`{"station": 17,"a":[1, 2]}`), "k", []byte{1})
	f.Add("/", []byte("{\x00}\x00"), "", []byte{})
	bind := template(f, "w/{station}/obs/{geo.cell}")
	schema := &event.Schema{Attributes: []event.Attribute{{Name: "station", Type: event.TypeFloat}}}
	f.Fuzz(func(t *testing.T, name string, payload []byte, text string, data []byte) {
		m := Message{Topic: name, Payload: payload}
		if u := (Property{text, text}); text != "" && !u.isReserved() {
			m.Properties = &Properties{ContentType: text, Correlation: data, User: []Property{u}}
		}
		e, err := carry(t, m, bind, schema)
		var members map[string]json.RawMessage
		if err == nil && json.Unmarshal(payload, &members) == nil {
			for name := range members {
				if !hasMember(membersOf(e.Bytes()), name) {
					t.Fatalf("%q has the member %q, and its event %v does not", payload, name, e)
				}
			}
		}
	})
}

func FuzzRead(f *testing.F) {
	f.Add(`{"a":1,"$topic":"w/1","b":1,"$mqtt":{"correlation":"AA==","user":[["a","b"]]},"c":{}}`, []byte(`{"a":1,"c":{}}`))
	f.Add(`{"station":1.5e3}`, []byte("hi"))
	bind := template(f, "w/{station}")
	f.Fuzz(func(t *testing.T, members string, payload []byte) {
		e, err := event.ParseJSON([]byte(members))
		if err == nil {
			e, err = e.WithPayload(payload)
		}
		if err != nil {
			return
		}
		m, _ := Read(nil, "w", e, bind)
		if err := checkPlace("w", m.Topic); err != nil {
			t.Fatal(err)
		}
		if m.Properties != nil {
			if _, err := m.Properties.appendMembers(nil, m.Payload); err != nil {
				t.Fatal(err)
			}
		}
		delivered, _ := event.ParseJSON(m.Payload)
		for field := range delivered.All() {
			if !hasMember(membersOf(e.Bytes()), field.Name) {
				t.Fatalf("%v is delivered with %q", e, field.Name)
			}
		}
	})
}

func BenchmarkMessage(b *testing.B) {
	object := `{"temp":21.5,"humidity":48,"battery":97,"state":"ok","note":"` + strings.Repeat("x", 65) + `"}`
	for name, payload := range map[string]string{"opaque": strings.Repeat("x", 128), "json": object, "spaced": strings.ReplaceAll(object, ":", ": ")} {
		m, bind := Message{Topic: "weather/oslo", Payload: []byte(payload)}, template(b, "weather/{station}")
		e, _ := carry(b, m, bind, nil)
		buf := make([]byte, 0, 1024)
		run := func(step string, do func()) {
			b.Run(name+"/"+step, func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					do()
				}
			})
		}
		run("append", func() { _, _ = m.AppendEvent(buf, bind, nil) })
		run("check", func() { _ = Check("weather", e, bind) })
		run("read", func() { Read(buf, "weather", e, bind) })
	}
}
