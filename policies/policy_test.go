package policies

import (
	"encoding/json"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/weir-relay/weir/blacklist"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/schema"
)

const sample = `extends = "hardened"
[subscribers]
queue = 2000000
[ratelimit]
exempt = ["10.0.0.1", "::ffff:192.168.0.0/112"]
[blackhole]
max_share = 1
[blacklist]
probe = "1d"
deny = ["192.0.2.0/24", "spam.example"]
[[blacklist.zone]]
name = "bl.example"
[[blacklist.zone]]
name = "bl.example"
server = "::1"
checks = ["identity"]
answers = ["127.0.0.[2..4]"]
mask = 6
weight = -2
label = "Liste à nous"

[[type]]
name = "alert.fire"
open = false
closed = false
attributes.size = { type = "float", min = 0, max = 1.5, values = [1, 1.5] }
blackhole.standing = "report"
floodwatch.hold = "nobody"
floodwatch.max_tags = 200
ratelimit.burst = 5

[[type]]
name = "alert"
open = true
closed = true
attributes."geo.lat" = { type = "float", required = true }
attributes.size = { type = "string", max_length = 3 }
blackhole.max_share = 0.5
schema.mode = "observe"
ratelimit = { events = 10, burst = 20 }

[[type]]
name = "alert.flood"
ratelimit.mode = "off"

[[type]]
name = "alert.test"
ratelimit = { events = 0, burst = 0 }
`

func utf16(order unicode.Endianness) func(string) []byte {
	return func(text string) []byte {
		b, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().Bytes(crlf(text))
		return b
	}
}

func crlf(text string) []byte { return []byte(strings.ReplaceAll(text, "\n", "\r\n")) }

var encodings = map[string]func(string) []byte{
	"UTF-8":    func(text string) []byte { return []byte(text) },
	"BOM":      func(text string) []byte { return []byte("\uFEFF" + text) },
	"CRLF":     crlf,
	"UTF-16LE": utf16(unicode.LittleEndian),
	"UTF-16BE": utf16(unicode.BigEndian),
}

func mustParse(t testing.TB, text string) *Policy {
	t.Helper()
	p, err := Parse("p.toml", []byte(text))
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	return p
}

func TestFileOverlaysPreset(t *testing.T) {
	if !reflect.DeepEqual(mustParse(t, "# nothing\n"), Default()) {
		t.Error("an empty file is not the default")
	}
	p := mustParse(t, sample)
	if want := (BlackHole{Enforce, 1, 0.5, Cut}); p.BlackHole != want {
		t.Errorf("blackhole is %+v, want %+v", p.BlackHole, want)
	}
	if want := (Subscribers{2000000, 512 << 20, 4096, 0.1}); p.Subscribers != want {
		t.Errorf("subscribers is %+v, want %+v", p.Subscribers, want)
	}
	if want := []netip.Prefix{netip.MustParsePrefix("10.0.0.1/32"), netip.MustParsePrefix("192.168.0.0/16")}; !slices.Equal(p.RateLimit.Exempt, want) {
		t.Errorf("exempt is %v, want %v", p.RateLimit.Exempt, want)
	}
	cfg := p.Blacklist.Config()
	zone := blacklist.Zone{Name: "bl.example", Checks: []blacklist.Kind{blacklist.Address}, Weight: 1}
	if cfg.Probe != 24*time.Hour || cfg.MinTTL != 5*time.Minute || len(p.Blacklist.Deny) != 2 || !reflect.DeepEqual(cfg.Zones[0], zone) || cfg.Zones[1].Weight != -2 {
		t.Errorf("blacklist is %+v", cfg)
	}
	p.Blacklist.Mode = Off
	if cfg := p.Blacklist.Config(); len(cfg.Zones) > 0 {
		t.Errorf("a blacklist that is off is %+v", cfg)
	}
}

func TestHoldKeys(t *testing.T) {
	const day = Duration(24 * time.Hour)
	for text, want := range map[string]Floodwatch{
		"":                     {Enforce, HoldStrangers, 160, 7 * day, 32 << 20, 256 << 20},
		"extends = 'hardened'": {Enforce, HoldEveryone, 160, 7 * day, 32 << 20, 256 << 20},
		"[floodwatch]\nhold = 'nobody'\nhold_for = '30d'\nhold_size = '1KiB'\nhold_total = '1KiB'": {Enforce, HoldNobody, 160, 30 * day, 1 << 10, 1 << 10},
	} {
		if got := mustParse(t, text).Floodwatch; got != want {
			t.Errorf("%q gives %+v, want %+v", text, got, want)
		}
	}
}

func TestEncodings(t *testing.T) {
	for name, encode := range encodings {
		if p, err := Parse("p.toml", encode(sample)); err != nil || !reflect.DeepEqual(p, mustParse(t, sample)) {
			t.Errorf("%s reads differently: %v", name, err)
		}
	}
}

func TestLoad(t *testing.T) {
	for _, name := range presets {
		p, err := Load(name)
		if err != nil || len(p.Warnings()) > 0 {
			t.Fatalf("%s: %v, %v", name, err, p)
		}
		checkRoundTrip(t, p)
		if name == "observe" && strings.Contains(string(p.TOML()), string(Enforce)) {
			t.Error("a gate of the observe preset enforces")
		}
	}
	dir := t.TempDir()
	path := filepath.Join(dir, "hardened")
	if _, err := Load(path); err == nil || !strings.Contains(err.Error(), "default, observe or hardened") {
		t.Errorf("a missing file gives %v", err)
	}
	if _, err := Load(dir); err == nil {
		t.Error("a folder was loaded")
	}
	for text, want := range map[string]string{"x = 1": path + ": line 1: ", strings.Repeat("\n", maxFile+1): "at most 8MiB",
		"b = '''\n#'''\na" + strings.Repeat(".a", maxTables+1) + " = 1": "at most 50000 tables", strings.Repeat("k = 1\n", maxTables+1): "arrays and keys",
		"x = '" + strings.Repeat("[.", maxTables) + "'": "unknown key"} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Load(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestFor(t *testing.T) {
	p := mustParse(t, sample)
	p.BlackHole.Mode = Observe // as an embedding program might

	top := Rules{SchemaMode: Enforce, Floodwatch: Enforce, Hold: HoldEveryone, MaxTags: 160, RateMode: Enforce, BlackHole: BlackHole{Observe, 1, 0.5, Cut}}
	alert := top
	alert.Open, alert.SchemaMode, alert.BlackHole.MaxShare = true, Observe, 0.5
	alert.Rate, alert.RateType = Limit{Events: 10, Burst: 20}, "alert"
	fire, flood, test := alert, alert, alert
	fire.Open, fire.BlackHole.Standing, fire.Rate.Burst, fire.RateType = false, Report, 5, "alert.fire"
	fire.Hold, fire.MaxTags = HoldNobody, 200
	flood.RateMode = Off
	test.Rate, test.RateType = Limit{}, ""

	for name, want := range map[string]Rules{
		"": top, "*": top, "alerts": top, "x.alert": top, "alert": alert, "alert.fired": alert,
		"alert.fire": fire, "alert.fire.big": fire, "alert.flood": flood, "alert.test": test,
	} {
		got := p.For(name)
		if (got.Schema == nil) != (want == top) {
			t.Errorf("%q has the schema %v", name, got.Schema)
		}
		if got.Schema = nil; got != want {
			t.Errorf("%q:\n got %+v\nwant %+v", name, got, want)
		}
	}
	if n := testing.AllocsPerRun(100, func() { p.For("alert.fire.big") }); n != 0 {
		t.Errorf("For allocates %v times", n)
	}
	if want := []string{"alert.fire", "alert", "alert.flood", "alert.test"}; !slices.Equal(p.TypeNames(), want) {
		t.Errorf("the types are %v", p.TypeNames())
	}
}

func TestSchemasAreInherited(t *testing.T) {
	p := mustParse(t, sample)
	for _, tc := range []struct {
		eventType, json string
		ok              bool
	}{
		{"alert", `{"geo":{"lat":1},"size":"big"}`, true},
		{"alert", `{"geo":{"lat":1},"size":1}`, false},
		{"alert.flood", `{"geo":{"lat":1},"extra":1}`, false},
		{"alert.fire", `{"geo":{"lat":1},"size":1,"extra":1}`, true},
		{"alert.fire", `{"size":1}`, false},
	} {
		e, err := event.ParseJSON([]byte(tc.json))
		if err != nil {
			t.Fatal(err)
		}
		if err := schema.NewChecker(p.For(tc.eventType).Schema).Check(e); (err == nil) != tc.ok {
			t.Errorf("%s as %s gives %v", tc.json, tc.eventType, err)
		}
	}
}

func TestWarnings(t *testing.T) {
	if got := mustParse(t, sample).Warnings(); len(got) > 0 {
		t.Errorf("warnings: %q", got)
	}
	for text, want := range map[string]string{
		aType + "retain_size = '1GiB'":         "line 3: type.retain_size has no effect",
		"[blacklist]\nthreshold = 2\n" + aZone: "below the threshold of 2",
	} {
		if got := mustParse(t, text).Warnings(); len(got) != 1 || !strings.Contains(got[0], want) {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

func TestJSON(t *testing.T) {
	text, err := json.Marshal(mustParse(t, sample))
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{`"max_advertised_share":0.5`, `"total_queue":"512MiB"`, `"allow":[]`, `"zone":[{`, `"geo.lat":{"required":true,"type":"float"}`} {
		if !strings.Contains(string(text), want) {
			t.Errorf("no %s in %s", want, text)
		}
	}
}

func checkRoundTrip(t *testing.T, p *Policy) {
	t.Helper()
	again := mustParse(t, string(p.TOML()))
	again.warnings = p.warnings // these are about the text, not the settings
	if !reflect.DeepEqual(p, again) {
		t.Errorf("the policy changes when written:\n%+v\n%+v", p, again)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(sample))
	f.Add([]byte(aType + "retain = '0'\n[type.attributes]\n[type.schema]\n"))
	f.Add(Default().TOML())
	for _, bad := range badFiles {
		f.Add([]byte(bad.text[:min(len(bad.text), 200)]))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		p, err := Parse("p.toml", text)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "p.toml: line ") {
				t.Fatalf("no line in: %v", err)
			}
			return
		}
		checkRoundTrip(t, p)
	})
}
