package client_test

import (
	"errors"
	"iter"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/internal/testing/embedded"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/relay/relaytest"
)

func TestStructsComeBackAsTheyWerePublished(t *testing.T) {
	type reading struct {
		Serial  uint64                `json:"serial"`
		Code    int                   `json:"code,string"`
		At      time.Time             `json:"at"`
		Tags    []string              `json:"tags,omitempty"`
		Geo     struct{ Lat float64 } `json:"geo"`
		Raw     []byte
		Private string `json:"-"`
	}
	ctx, r := tb.Context(t), relaytest.Start(t)
	c := r.Client("app")
	next, stop := iter.Pull2(client.Receive[reading](ctx, c, "gauge", "'<a&b>' IN tags AND geo.Lat > 1"))
	defer stop()

	want := reading{Serial: 1<<64 - 1, Code: 7, At: time.Unix(1e9, 5).UTC(), Tags: []string{"<a&b>"}, Raw: []byte{0, 255}, Private: "unsent"}
	want.Geo.Lat = 51.5
	tb.Check(t, c.PublishValue(ctx, "gauge", tb.Event(`{"tags":["<a&b>"],"geo":{"Lat":2},"serial":"text"}`)))
	tb.Check(t, c.PublishValue(ctx, "gauge", &want))
	if _, err, _ := next(); !errors.Is(err, client.ErrDecode) {
		t.Errorf("an event of another shape gave %v", err)
	}
	want.Private = ""
	if got, err, _ := next(); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
	for _, v := range []any{nil, 3, []byte(`{}`), (*reading)(nil), map[string]any{"f": t.Log}} {
		if err := c.PublishValue(ctx, "gauge", v); err == nil {
			t.Errorf("a %T was published", v)
		}
	}
	var errs []error
	for _, err := range client.Receive[reading](ctx, r.Client("guest", relaytest.Subscribe("quake")), "gauge", "code = 1") {
		errs = append(errs, err)
	}
	if len(errs) != 1 || !errors.Is(errs[0], client.ErrNotGranted) {
		t.Errorf("a refused subscription gave %v", errs)
	}
}

func TestEnrollingAgainUsesTheHomeThatTheTokenMade(t *testing.T) {
	tb.Long(t)
	lock, err := embedded.NewAgeIdentity(t.TempDir())
	tb.Check(t, err)
	t.Setenv("WEIR_AGE_IDENTITY", lock)
	for _, name := range []string{"HOME", "XDG_CONFIG_HOME", "AppData"} {
		t.Setenv(name, t.TempDir())
	}
	ctx, r := tb.Context(t), relaytest.Start(t)
	token, cfg := r.Token("buoy"), client.Config{Home: filepath.Join(t.TempDir(), "buoy")}
	for range 2 {
		c, err := client.Enroll(ctx, token, cfg)
		tb.Check(t, err)
		tb.Check(t, errors.Join(c.PublishValue(ctx, "quake", Quake{Mag: 1}), c.Close()))
	}
	tb.Dial(t, cfg)
	if _, err := client.Enroll(ctx, token, client.Config{}); !errors.As(err, new(*client.Refusal)) {
		t.Errorf("a spent token gave %v", err)
	}
	if _, err := client.Enroll(ctx, r.Token("other"), cfg); err == nil || !strings.Contains(err.Error(), `home of "buoy"`) {
		t.Errorf("another's home gave %v", err)
	}
}

func TestATestRelayKeepsItsPolicyAndEventsAndLeavesNothing(t *testing.T) {
	tb.Long(t)
	var dir string
	t.Run("relay", func(t *testing.T) {
		ctx := tb.Context(t)
		r := relaytest.Start(t, relaytest.Retain("quake"), relaytest.Policy("[[type]]\nname = 'quake'\nattributes.mag = { type = 'float', max = 9 }"))
		c := r.Client("app")
		tb.Check(t, c.PublishValue(ctx, "quake", Quake{Mag: 5}))
		if err := c.PublishValue(ctx, "quake", Quake{Mag: 11}); !errors.Is(err, client.ErrSchema) {
			t.Errorf("got %v", err)
		}
		r.Restart()
		sub, err := r.Client("app").Follow(ctx, "quake", "", client.From{Since: time.Hour})
		tb.Check(t, err)
		tb.Expect(t, sub, `{"mag":5}`)
		dir = filepath.Dir(r.Config("app").Home)
	})
	if _, err := os.Stat(dir); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("%s is left: %v", dir, err)
	}
}
