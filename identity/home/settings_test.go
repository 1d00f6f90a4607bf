package home

import (
	"reflect"
	"regexp"
	"testing"
)

var fullSettings = Settings{Format: 1, Relay: "relay.example:1", Serve: Serve{
	Listen: ":2", HTTP: "off", DNS: "[::1]:3", Public: "192.0.2.1:4", Policy: `C:\it's "here".toml`, Peer: []string{"a.example:5", "[::1]:6"},
}}

func TestSettingsReadBack(t *testing.T) {
	for _, s := range []Settings{{Format: 1}, fullSettings} {
		if got := must(parseSettings(string(must(s.encode())))); !reflect.DeepEqual(got, s) {
			t.Errorf("got %+v, want %+v", got, s)
		}
	}
	uncommented := regexp.MustCompile(`(?m)^# (\w+ = )`).ReplaceAll(must(Settings{}.encode()), []byte("$1"))
	if got := must(parseSettings(string(uncommented))); got.Relay == "" || got.Serve.Policy == "" {
		t.Errorf("the examples give %+v", got)
	}
}

func TestBadSettings(t *testing.T) {
	for text, cause := range map[string]string{
		"":                                    "format = 1",
		"format = 'one'":                      "line 1",
		"format = 2\nrelay = ['a', 'b']":      "format 2",
		"format = 1\nrelay = localhost:1":     "line 2",
		"format = 1\nrelay = 7460":            "line 2",
		"format = 1\nrelay = {}":              "line 2",
		"format = 1\n\nrelay = 'localhost'":   `line 3: "localhost" is not an address`,
		"format = 1\n[serve]\nlisen = ':1'":   `line 3: unknown key "serve.lisen"`,
		"format = 1\n[serve]\nlisten = 'off'": "line 3",
		"format = 1\n[serve]\ndns = ':99999'": "line 3",
	} {
		_, err := parseSettings(text)
		t.Run(text, func(t *testing.T) { wantError(t, err, cause) })
	}
}

func FuzzSettings(f *testing.F) {
	f.Add(string(must(fullSettings.encode())))
	f.Add("format = 1\nserve = {http = 'off'}")
	f.Fuzz(func(t *testing.T, text string) {
		s, err := parseSettings(text)
		if err != nil {
			return
		}
		if again := must(parseSettings(string(must(s.encode())))); !reflect.DeepEqual(again, s) {
			t.Fatalf("%+v came back as %+v", s, again)
		}
	})
}
