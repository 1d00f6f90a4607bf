package event_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/weir-relay/weir/event"
)

const quake = `{"id":"ak0219","mag":4.5,"depth":10,"place":"12 km N of Nome, Alaska","felt":null,"geo":{"lat":64.6,"lon":-165.4},"ids":["ak",7],"reviewed":true}`

// The forms, as the format numbers them.
const (
	null = iota
	_
	yes
	number
	text
	array
	object
)

func parse(t testing.TB, text string) event.Event {
	t.Helper()
	e, err := event.ParseJSON([]byte(text))
	if err != nil {
		t.Fatalf("ParseJSON(%.80q): %v", text, err)
	}
	return e
}

// member encodes one member without the package's help.
func member(depth, form int, path, text string) string {
	b := []byte{byte(depth<<3 | form)}
	for _, s := range []string{path, text} {
		b = append(binary.AppendUvarint(b, uint64(len(s))), s...)
	}
	return string(b)
}

func wantError(t *testing.T, what string, err error, want string) {
	t.Helper()
	if want == "" && err != nil || want != "" && (err == nil || !strings.Contains(err.Error(), want)) {
		t.Errorf("%.80q: got error %v, want %q", what, err, want)
	}
}

// unchanged is JSON that must come back byte for byte.
var unchanged = []string{
	quake,
	`{}`,
	`{"z":1,"a":2,"m":{"y":1,"b":2}}`,
	`{"a":1.0,"b":1.50,"c":1E3,"d":1e+03,"e":-0,"f":-0.0}`,
	`{"huge":1e999,"tiny":1e-999,"long":123456789012345678901234567890,"pi":3.14159265358979323846}`,
	`{"q\"\\":"\"\\\b\f\n\r\t\u0000\u001f","é":"<&>/ 地震 🌊` + "\x7f\u2028" + `"}`,
	`{"a":{"b":{"c":1},"d":{}},"e":{"f":{"g":{}}},"h":2}`,
	`{"a.b":1,"a":{"c.d":2,"c":{"e":3}},"a.c.d.x":4,".":5}`,
	`{"":{"":{"":0},"x":""}}`,
	`{"a":[],"b":[1.0,1E2,-0,"x\n",null,true,[[]],{"z":1,"a.b":{},"a":{"b":2}}]}`,
	`{"n":null,"t":true,"f":false,"{":"{"}`,
	`{"` + strings.Repeat("k", 200) + `":"` + strings.Repeat("v", 300) + `"}`,
}

func TestJSONRoundTrip(t *testing.T) {
	cases := map[string]string{
		"\t{\r\n\t\"a\" : [ 1 , { \"b\" : 2 } ] , \"c\" : { } }\n": `{"a":[1,{"b":2}],"c":{}}`,
		`{"\u0061":"\u00e9\/\ud83c\udf0a\u000A\u001F"}`:            `{"a":"é/🌊\n\u001f"}`,
		`{"a":["\u00e9\/\u003c\u000A\u001F",{"\u0062":1}]}`:        `{"a":["é/<\n\u001f",{"b":1}]}`,
	}
	for _, text := range unchanged {
		cases[text] = text
	}
	for in, want := range cases {
		e, err := event.Decode(parse(t, in).Bytes())
		if err != nil || e.String() != want {
			t.Errorf("%s came back as %v, %v", in, e, err)
		}
	}
}

func TestEventInsideOtherJSON(t *testing.T) {
	const text = `{"E":{"b":1.0,"a":2}}`
	var outer struct{ E event.Event }
	if err := json.Unmarshal([]byte(text), &outer); err != nil {
		t.Fatal(err)
	}
	if got, err := json.Marshal(outer); string(got) != text {
		t.Errorf("got %s, %v", got, err)
	}
}

var refusedJSON = map[string]string{
	`{"a":1,"a":2}`:                      `path "a"`,
	`{"a":1,"\u0061":2}`:                 `path "a"`,
	`{"a":{"x":1},"a":{"y":1}}`:          `path "a"`,
	`{"a.b":1,"a":{"b":2}}`:              `path "a.b"`,
	`{"a":{"b":{}},"a.b":null}`:          `path "a.b"`,
	`{"a":{"b.c":1},"a.b":{"c":2}}`:      `path "a.b.c"`,
	`{"":{"":1},".":2}`:                  `path "."`,
	`{"a":[{"b":1,"b":2}]}`:              "duplicate",
	`[1]`:                                "a JSON object",
	`{"a":1} x`:                          "nothing after",
	`{"a":1,}`:                           "double quotes",
	`{"a" 1}`:                            `":"`,
	`{"a":01}`:                           `"," or "}"`,
	`{"a":1.}`:                           "a JSON value",
	`{"a":NaN}`:                          "a JSON value",
	`{"a":[1,]}`:                         "invalid JSON",
	`{"a":"\ud800"}`:                     "surrogate",
	`{"a":["\ud800 and more"]}`:          "surrogate",
	"{\"a\":\"\xff\"}":                   "UTF-8",
	"{\"a\":[\"\xff\"]}":                 "UTF-8",
	"{\"a\":\"a long one with a\ttab\"}": "invalid JSON",
	"{\"a\":\"x\n\"}":                    "still open",
	``:                                   "cut short",
}

func TestParseJSONRefuses(t *testing.T) {
	for text, want := range refusedJSON {
		_, err := event.ParseJSON([]byte(text))
		wantError(t, text, err, want)
	}
}

var refusedEncodings = map[string]string{
	"nothing":               "",
	"short payload":         "\x02a",
	"padded payload length": "\x80\x00",
	"overflowing length":    strings.Repeat("\xff", 10) + "\x01",
	"padded path length":    "\x00\x00\x81\x00a\x00",
	"lone tag":              "\x00\x00",
	"no text":               "\x00\x00\x01a",
	"form 7":                "\x00" + member(0, 7, "a", ""),
	"true with text":        "\x00" + member(0, yes, "a", "true"),
	"object with text":      "\x00" + member(0, object, "a", "{}"),
	"empty number":          "\x00" + member(0, number, "a", ""),
	"number and more":       "\x00" + member(0, number, "a", `1,"b":2`),
	"bad UTF-8 path":        "\x00" + member(0, null, "\xff", ""),
	"bad UTF-8 text":        "\x00" + member(0, text, "a", "\xed\xa0\x80"),
	"spaced array":          "\x00" + member(0, array, "a", "[1, 2]"),
	"overescaped array":     "\x00" + member(0, array, "a", `["\u0061"]`),
	"unclosed array":        "\x00" + member(0, array, "a", `[1,"x"`),
	"array with a hole":     "\x00" + member(0, array, "a", "[1,,2]"),
	"array and more":        "\x00" + member(0, array, "a", "[][]"),
	"object as array":       "\x00" + member(0, array, "a", "{}"),
	"child of nothing":      "\x00" + member(1, null, "a.b", ""),
	"child of a scalar":     "\x00" + member(0, null, "a", "") + member(1, null, "a.b", ""),
	"child of another":      "\x00" + member(0, object, "a", "") + member(1, null, "b.c", ""),
	"child without a dot":   "\x00" + member(0, object, "a", "") + member(1, null, "ab", ""),
	"child of a closed one": "\x00" + member(0, object, "a", "") + member(0, null, "b", "") + member(1, null, "a.c", ""),
	"repeated path":         "\x00" + member(0, null, "a", "") + member(0, yes, "a", ""),
	"colliding path":        "\x00" + member(0, object, "a", "") + member(1, null, "a.b", "") + member(0, null, "a.b", ""),
}

func TestDecodeRefuses(t *testing.T) {
	for name, enc := range refusedEncodings {
		if e, err := event.Decode([]byte(enc)); err == nil || errors.Is(err, event.ErrTooLarge) {
			t.Errorf("%s: got %v, %v", name, e, err)
		}
	}
}

func TestLimits(t *testing.T) {
	// Each builder returns one event as JSON and as encoded members.
	nest := func(objects int, inner string, form int, innerText string) (string, string) {
		path, enc := "a", ""
		for depth := range objects - 1 {
			enc += member(depth, object, path, "")
			path += ".a"
		}
		return strings.Repeat(`{"a":`, objects) + inner + strings.Repeat("}", objects), enc + member(objects-1, form, path, innerText)
	}
	repeat := func(value string, encode func(name string) string) func(int) (string, string) {
		return func(n int) (string, string) {
			var members, enc []string
			for i := range n {
				name := fmt.Sprint("k", i)
				members, enc = append(members, `"`+name+`":`+value), append(enc, encode(name))
			}
			return "{" + strings.Join(members, ",") + "}", strings.Join(enc, "")
		}
	}
	for name, c := range map[string]struct {
		bound int
		build func(n int) (string, string)
	}{
		"size": {256 << 10, func(n int) (string, string) {
			s := strings.Repeat("x", n-7)
			return nest(1, `"`+s+`"`, text, s)
		}},
		"size of an array": {256 << 10, func(n int) (string, string) {
			s := `["` + strings.Repeat("x", n-11) + `"]`
			return nest(1, s, array, s)
		}},
		"depth":                    {32, func(n int) (string, string) { return nest(n, "1", number, "1") }},
		"depth of an empty object": {32, func(n int) (string, string) { return nest(n-1, "{}", object, "") }},
		"depth of a flat array":    {32, func(n int) (string, string) { return nest(n-1, "[1]", array, "[1]") }},
		"depth within an array": {32, func(n int) (string, string) {
			s := strings.Repeat("[", n-11) + "{}" + strings.Repeat("]", n-11)
			return nest(10, s, array, s)
		}},
		"attributes":    {1024, repeat("null", func(k string) string { return member(0, null, k, "") })},
		"empty objects": {1024, repeat("{}", func(k string) string { return member(0, object, k, "") })},
		"nested attributes": {1024, repeat(`{"x":true}`, func(k string) string {
			return member(0, object, k, "") + member(1, yes, k+".x", "")
		})},
	} {
		t.Run(name, func(t *testing.T) {
			text, enc := c.build(c.bound)
			if got := parse(t, text).Bytes(); string(got) != "\x00"+enc {
				t.Error("ParseJSON gives another encoding")
			}
			if e, err := event.Decode([]byte("\x00" + enc)); err != nil || e.String() != text {
				t.Errorf("Decode at the bound: %.80v, %v", e, err)
			}
			text, enc = c.build(c.bound + 1)
			if _, err := event.ParseJSON([]byte(text)); !errors.Is(err, event.ErrTooLarge) {
				t.Errorf("ParseJSON past the bound: %v", err)
			}
			if _, err := event.Decode([]byte("\x00" + enc)); !errors.Is(err, event.ErrTooLarge) {
				t.Errorf("Decode past the bound: %v", err)
			}
		})
	}
}

func TestGetAndAll(t *testing.T) {
	e := parse(t, `{"s":"x\n","o":{"i":-3,"e":{},"f":2.5},"d.t":true,"no":false,"n":null,"l":[1],"big":1e999}`)
	want := map[string]event.Value{
		"s": event.String("x\n"), "o.i": event.Int(-3), "o.f": event.Float(2.5), "d.t": event.Bool(true), "no": event.Bool(false),
		"big": event.ParseNumber("1.7976931348623157e308"),
	}
	var names []string
	for f := range e.All() {
		names = append(names, f.Name)
		if f.Value() != want[f.Name] || e.Get(f.Name) != want[f.Name] {
			t.Errorf("%s: All gives %v and Get %v, want %v", f.Name, f.Value(), e.Get(f.Name), want[f.Name])
		}
	}
	if !slices.Equal(names, []string{"s", "o.i", "o.f", "d.t", "no", "n", "l", "big"}) {
		t.Errorf("All yields %q", names)
	}
	for _, name := range []string{"o", "o.e", "i", "S", ""} {
		if v := e.Get(name); v.Kind() != event.KindNone {
			t.Errorf("Get(%q) = %v", name, v)
		}
	}
}

func TestNew(t *testing.T) {
	e, err := event.New(map[string]event.Value{
		"s": event.String(`"`), "a.b": event.Int(math.MinInt64), "f": event.Float(2), "nan": event.Float(math.NaN()), "b": event.Bool(false),
	})
	if want := `{"a.b":-9223372036854775808,"b":false,"f":2.0,"nan":null,"s":"\""}`; err != nil || e.String() != want {
		t.Errorf("got %v, %v", e, err)
	}
	_, err = event.New(map[string]event.Value{"s": event.String("\xff")})
	wantError(t, "bad text", err, "UTF-8")
	_, err = event.New(map[string]event.Value{"s": event.String(strings.Repeat("x", event.MaxSize))})
	wantError(t, "long text", err, "256 KiB")
}

func TestPayload(t *testing.T) {
	payload := []byte("\x00\xff binary")
	plain := parse(t, quake)
	with, err := plain.WithPayload(payload)
	if err != nil {
		t.Fatal(err)
	}
	clear(payload)
	e, err := event.Decode(with.Bytes())
	if err != nil || string(e.Payload()) != "\x00\xff binary" || e.String() != quake || e.Get("mag") != event.Float(4.5) {
		t.Errorf("got %v with payload %q, %v", e, e.Payload(), err)
	}
	if without, err := e.WithPayload(nil); err != nil || !bytes.Equal(without.Bytes(), plain.Bytes()) {
		t.Errorf("removing the payload gives %x, %v", without.Bytes(), err)
	}

	var zero event.Event
	if zero.String() != "{}" || !bytes.Equal(zero.Bytes(), []byte{0}) || len(zero.Payload()) != 0 {
		t.Errorf("the zero Event is %v, encoded as %x", zero, zero.Bytes())
	}
	if full, err := zero.WithPayload(make([]byte, event.MaxSize-3)); err != nil || len(full.Bytes()) != event.MaxSize {
		t.Errorf("at the bound: %v", err)
	}
	if _, err := zero.WithPayload(make([]byte, event.MaxSize-2)); !errors.Is(err, event.ErrTooLarge) {
		t.Errorf("past the bound: %v", err)
	}
}

func TestReadingDoesNotAllocate(t *testing.T) {
	e := parse(t, quake)
	for name, read := range map[string]func() bool{
		"Decode": func() bool { _, err := event.Decode(e.Bytes()); return err == nil },
		"Get":    func() bool { return e.Get("geo.lon").Float() < 0 && e.Get("place").Text() != "" },
		"All": func() bool {
			values := 0
			for f := range e.All() {
				if f.Value().Kind() != event.KindNone {
					values++
				}
			}
			return values == 7
		},
	} {
		if n := testing.AllocsPerRun(100, func() { read() }); n != 0 || !read() {
			t.Errorf("%s allocates %v times, and succeeds: %v", name, n, read())
		}
	}
}
