package relay_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/base64"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/relay"
)

// A webPort is a relay's web port, as seen from one address.
type webPort struct {
	*tb.Bed
	t       *testing.T
	network tb.Network
	from    string
}

// onWebPort runs a test on a virtual clock, against a relay without a store.
func onWebPort(t *testing.T, policy string, test func(*testing.T, webPort)) {
	synctest.Test(t, func(t *testing.T) { test(t, startWebPort(t, tb.Memory, policy, relay.NewWithoutStore)) })
}

func startWebPort(t *testing.T, network func() tb.Network, policy string, open func(relay.Config) (*relay.Relay, error)) webPort {
	w := webPort{t: t, network: network()}
	w.Bed = tb.StartAtHome(t, network(), policy, func(cfg relay.Config) (*relay.Relay, error) {
		cfg.Web = w.network.Listen(t)
		return open(cfg)
	})
	return w
}

func (w webPort) at(address string) webPort {
	w.from = address
	return w
}

// device adds one that may publish and read quakes, tides and orders, and returns its password.
func (w webPort) device(name string) string {
	password, hash := admin.NewPassword()
	types := []string{"quake", "tide", "order"}
	tb.Call(w.Bed, admin.DeviceAdd, admin.NewDevices{
		Terms:   admin.Terms{Publish: types, Subscribe: types, Wide: true, TTL: 86400, Renewable: 400 * 86400},
		Devices: []admin.DevicePassword{{Name: name, Hash: hash}},
	})
	return password
}

func bearer(secret string) string { return "Authorization: Bearer " + secret }

func basic(name, password string) string {
	return "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(name+":"+password))
}

func (w webPort) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	raw, err := w.network.Dial(ctx, w.from)
	if err != nil {
		return nil, err
	}
	return pipeTLS{tls.Client(raw, &tls.Config{InsecureSkipVerify: true})}, nil // the certificate has tests of its own
}

// A pipeTLS closes without an alert. A pipe has no buffer, so two ends that send one at once wait for each other.
type pipeTLS struct{ *tls.Conn }

func (c pipeTLS) Close() error { return c.NetConn().Close() }

func (w webPort) client() *http.Client {
	return &http.Client{Transport: &http.Transport{DialTLSContext: w.dial, DisableKeepAlives: true}}
}

// send takes a request as "METHOD PATH", and headers as "Name: value".
func (w webPort) send(request, body string, headers ...string) (*http.Response, error) {
	method, path, _ := strings.Cut(request, " ")
	r, err := http.NewRequestWithContext(w.t.Context(), method, "https://relay.test:8443"+path, strings.NewReader(body))
	tb.Check(w.t, err)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Set(name, value)
	}
	return w.client().Do(r)
}

type webAnswer struct {
	t      *testing.T
	header http.Header
	text   string
}

// want fails unless a request gets a status.
func (w webPort) want(status int, request, body string, headers ...string) webAnswer {
	w.t.Helper()
	response, err := w.send(request, body, headers...)
	tb.Check(w.t, err)
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK && status != http.StatusOK { // it may be a stream
		w.t.Fatalf("%s got 200, want %d", request, status)
	}
	text, err := io.ReadAll(response.Body)
	tb.Check(w.t, err)
	if response.StatusCode != status {
		w.t.Fatalf("%s got %d with %s, want %d", request, response.StatusCode, text, status)
	}
	return webAnswer{w.t, response.Header, string(text)}
}

func (a webAnswer) says(part string) webAnswer {
	a.t.Helper()
	if !strings.Contains(a.text, part) {
		a.t.Fatalf("%s lacks %s", a.text, part)
	}
	return a
}

func (a webAnswer) member(name string) string {
	a.t.Helper()
	var members map[string]any
	tb.Check(a.t, json.Unmarshal([]byte(a.text), &members))
	text, _ := members[name].(string)
	if text == "" {
		a.t.Fatalf("%s has no %s", a.text, name)
	}
	return text
}

// A webStream reads Server-Sent Events.
type webStream struct {
	t *testing.T
	io.Closer
	lines *bufio.Reader
}

// stream returns one that is ready.
func (w webPort) stream(path string, headers ...string) webStream {
	w.t.Helper()
	response, err := w.send("GET "+path, "", headers...)
	tb.Check(w.t, err)
	w.t.Cleanup(func() { response.Body.Close() })
	s := webStream{w.t, response.Body, bufio.NewReader(response.Body)}
	s.next("ready")
	return s
}

// next returns the data of the next frame that is no heartbeat, which must be of a kind.
func (s webStream) next(kind string) webAnswer {
	s.t.Helper()
	for fields := map[string]string{}; ; {
		line, err := s.lines.ReadString('\n')
		if err != nil {
			s.t.Fatalf("got %v after %q, want %s", err, fields, kind)
		}
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": ")
		fields[name] = value
		if line == "\n" && fields["event"] != "" {
			if fields["event"] != kind {
				s.t.Fatalf("got %.300q, want %s", fields, kind)
			}
			return webAnswer{t: s.t, text: fields["data"]}
		}
	}
}

// ends fails unless the stream ends now, with an error for a reason.
func (s webStream) ends(reason string) {
	s.t.Helper()
	s.next("error").says(`"reason":"` + reason + `"`)
	if rest, err := io.ReadAll(s.lines); err != nil || len(rest) > 0 {
		s.t.Fatalf("after its error the stream gave %q, %v", rest, err)
	}
}
