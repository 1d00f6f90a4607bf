package proxy_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"

	ce "github.com/cloudevents/sdk-go/v2/event"
	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/client/proxy"
	"github.com/weir-relay/weir/event"
)

// sdkFault is why the Go SDK cannot read an event, in the form that is delivered for it.
func sdkFault(e event.Event) error {
	text := proxy.ForGoSDK(e)
	if text == nil {
		text = e.AppendJSON(nil)
	}
	var got ce.Event
	if err := got.UnmarshalJSON(text); err != nil {
		return err
	}
	return got.Validate()
}

// The values of each member that the specification allows, as JSON. "" leaves the member out.
var allowed = map[string][]string{
	"specversion":         {`"1.0"`},
	"id":                  {`"1"`, `"é \"x\""`},
	"type":                {`"quake"`, `"urn:quake"`},
	"source":              {`"/s"`, `"urn:a:b"`, `"https://example.com/a?b#c"`, `"1-555-123"`},
	"subject":             {"", `null`, `"5"`},
	"time":                {"", `null`, `"2026-01-31T12:00:00Z"`, `"2026-01-31T12:00:00.123456789+05:30"`},
	"dataschema":          {"", `null`, `"urn:a"`, `"https://example.com/s#/a"`},
	"ext":                 {"", `null`, `""`, `"x"`, `true`, `false`, `0`, `5.0`, `2147483647`, `-2147483648`},
	"schemaurl":           {"", `"x"`, `5`, `null`},
	"datacontentencoding": {"", `"x"`, `5`, `null`},
}

// Types of content, each with data that it allows.
var allowedData = [][2][]string{
	{
		{"", `null`, `"application/json"`, `"text/json"`, `"Application/JSON"`, `"application/json ; charset=utf-8"`, `"application/geo+json"`, `"a/b+json; v=\"é 1\""`},
		{"", `null`, `"x"`, `5`, `-0`, `1E+2`, `0.5e-7`, `18446744073709551616`, `true`, `[1,{"":null}]`, `{}`, `{"a":{"b":1}}`},
	},
	{{`"text/plain"`, `"application/xml; charset=utf-8"`}, {"", `null`, `""`, `"a\nb"`}},
}

var oddValues = []string{
	"", `null`, `5`, `1.5`, `1e3`, `1e999`, `[0.1e40]`, `{"a":-0.1e40}`, `1e-999`, `0e0`, `2147483648`, `-2147483649`, `true`, `[1]`, `[]`, `{}`, `{"a":1}`, `""`, `" "`, `"#"`, `"%zz"`, `":"`, `"a b"`, `"\u0000"`, `"/relative"`,
	`"http://a b/"`, `"0.3"`, `"2026-01-31"`, `"2026-01-31t12:00:00z"`, `"2026-01-31T12:00:00+0800"`, `"2026-01-31 12:00:00Z"`, `"2016-12-31T23:59:60Z"`,
	`"text/"`, `"text/plain"`, `" application/json"`, `"a/b; c"`, `"e30="`, `"e3\n0="`, `"e30"`, `"\/\/8="`,
}

var names = []string{
	"specversion", "id", "type", "source", "subject", "time", "dataschema", "ext", "schemaurl", "datacontentencoding", "datacontenttype", "data", "data_base64",
	"Ext", "my-ext", "", "data.x", "ID", "ext[0]",
}

// drawEvent returns the members of a valid event, with one changed at random if odd is not "-".
func drawEvent(random *rand.Rand) (m map[string]string, odd string) {
	pick := func(from []string) string { return from[random.IntN(len(from))] }
	content := allowedData[random.IntN(len(allowedData))]
	m = map[string]string{"datacontenttype": pick(content[0]), "data": pick(content[1])}
	for _, name := range names {
		if allowed[name] != nil {
			m[name] = pick(allowed[name])
		}
	}
	if m["data"] == "" {
		m["data_base64"] = pick([]string{"", `null`, `""`, `"//8="`, `"e30="`, `"Ingi"`})
	}
	if odd = "-"; random.IntN(4) > 0 {
		odd = pick(names)
		m[odd] = pick(oddValues)
	}
	return m, odd
}

// requestFor writes the members in a random order, since the SDK's reading depends on it.
func requestFor(random *rand.Rand, mode string, m map[string]string) *http.Request {
	var parts []string
	header := http.Header{}
	for _, i := range random.Perm(len(names)) {
		name, text := names[i], m[names[i]]
		if text == "" {
			continue
		}
		parts = append(parts, fmt.Sprintf("%q:%s", name, text))
		_ = json.Unmarshal([]byte(m[name]), &text) // what is no string stays as it is
		switch {
		case m[name] == "null", name == "data", name == "data_base64":
		case name == "datacontenttype":
			header.Set("Content-Type", text)
		default:
			header.Set("ce-"+name, text)
		}
	}
	body := "{" + strings.Join(parts, ",") + "}"
	switch mode {
	case "binary":
		body = m["data"]
	case "batch":
		body, header = "["+body+"]", http.Header{"Content-Type": {ce.ApplicationCloudEventsBatchJSON}}
	default:
		header = http.Header{"Content-Type": {ce.ApplicationCloudEventsJSON}}
	}
	r := httptest.NewRequest(http.MethodPost, "/events/quake", strings.NewReader(body))
	r.SetPathValue("type", "quake")
	r.Header = header
	return r
}

func TestWhatIsAcceptedIsWhatTheSDKReads(t *testing.T) {
	random, refused := rand.New(rand.NewPCG(16, 1)), 0
	for i := range 9000 {
		m, odd := drawEvent(random)
		mode := []string{"structured", "batch", "binary"}[i%3]
		got, status, err := proxy.FirstEvent(requestFor(random, mode, m))
		if err != nil {
			refused++
			named := strings.Contains(strings.ToLower(err.Error()), strings.ToLower(odd)) ||
				mode == "binary" && slices.Contains([]string{"data", "datacontenttype"}, odd) && strings.Contains(err.Error(), "body")
			if odd == "-" || !named || status != http.StatusBadRequest {
				t.Fatalf("%s, with an odd %q: %q is refused: %v", mode, odd, m, err)
			}
			continue
		}
		if err := sdkFault(got); err != nil {
			t.Fatalf("%s: the SDK cannot read %s: %v", mode, got.AppendJSON(nil), err)
		}
	}
	if refused < 2000 {
		t.Errorf("only %d were refused", refused)
	}
}

func TestCloudEventsThatTheSDKCouldNotRead(t *testing.T) {
	r := onSockets(t)
	l := r.listen("/events/quake?filter=data.mag=5")
	l.next("ready")
	const head = `{"specversion":"1.0","id":"1","source":"/s","type":"quake","data":{"mag":5},`
	r.post("/events", head+`"subject":5}`).want(t, 400, "subject is 5")
	r.post("/events", head+`"ext":[1]}`).want(t, 400, "ext is [1]")
	r.post("/events", head+`"ext":1.5}`).want(t, 400, "ext is 1.5") // the SDK would read 1

	for rest, want := range map[string]string{`"datacontenttype":null}`: `"data":{"mag":5},"id"`, `"subject":null}`: head + `"subject":null}}`} {
		r.post("/events", head+rest).want(t, 200)
		var d proxy.Delivery
		check(t, json.Unmarshal([]byte(l.next("message", want)), &d))
		check(t, sdkFault(d.Event))
	}
}

func TestJSONDataKeepsItsOwnMediaType(t *testing.T) {
	r := onSockets(t)
	l := r.listen("/events/quake?filter=" + url.QueryEscape("data.mag = 5 AND datacontenttype = 'application/geo+json'"))
	l.next("ready")
	const text = `{"specversion":"1.0","id":"1","source":"/s","type":"quake","datacontenttype":"application/geo+json","data":{"mag":5}}`
	r.post("/events", text).want(t, 200)
	var d struct {
		Event ce.Event `json:"for_go_sdk"`
	}
	check(t, json.Unmarshal([]byte(l.next("message", `"event":`+text)), &d))
	var data struct{ Mag int }
	check(t, d.Event.DataAs(&data))
	if data.Mag != 5 || d.Event.DataContentType() != "application/geo+json" {
		t.Errorf("the SDK read %v", d.Event)
	}
}
