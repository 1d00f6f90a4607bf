package proxy_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/client/proxy"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/relay"
)

const (
	secret = "a-token-for-these-tests"
	policy = `
[[type]]
name = "order"
retain = "24h"

[[type]]
name = "typed"
attributes.n = { type = "int", max = 9 }
`
)

var check = testbed.Check

// A rig is a relay and a proxy on it.
type rig struct {
	*testbed.Bed
	t    *testing.T
	id   *identity.Identity
	ads  proxy.Advertisements
	http *http.Client
	url  string
	stop func()

	wantFailure string // in the error of Serve
}

// onSockets starts a rig on loopback, with a store.
func onSockets(t *testing.T) *rig {
	return newRig(t, testbed.StartAtHome(t, testbed.Loopback(), policy, relay.New), testbed.Loopback())
}

// inMemory starts a rig for testing/synctest.
func inMemory(t *testing.T, options ...testbed.Option) *rig {
	return newRig(t, testbed.Start(t, testbed.Memory(), ""), testbed.Memory(), options...)
}

func newRig(t *testing.T, bed *testbed.Bed, network testbed.Network, options ...testbed.Option) *rig {
	for _, name := range []string{"quake", "order", "typed", "com.example"} {
		options = append(options, testbed.Publish(name), testbed.Subscribe(name))
	}
	r := &rig{Bed: bed, t: t, id: bed.Issue("app", append(options, testbed.Wide)...)}
	r.start(network)
	return r
}

func (r *rig) start(network testbed.Network) {
	token, err := proxy.ParseToken(secret)
	check(r.t, err)
	p, err := proxy.Dial(testbed.Context(r.t), proxy.Config{Client: r.Config(r.id, ""), Token: token, Advertise: r.ads, Timeout: 10 * time.Second})
	check(r.t, err)
	ln := network.Listen(r.t)
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := p.Serve(ctx, ln); (err != nil) != (r.wantFailure != "") || !strings.Contains(fmt.Sprint(err), r.wantFailure) {
			r.t.Errorf("serving ended with %v", err)
		}
	})
	transport := &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return network.Dial(ctx, "") }}
	r.url, r.http = "http://localhost", &http.Client{Transport: transport}
	r.stop = func() { transport.CloseIdleConnections(); cancel(); serving.Wait() }
	r.t.Cleanup(r.stop)
}

// do sends a request with the token, and with headers given as "Name: value".
func (r *rig) do(method, path string, body io.Reader, headers ...string) *http.Response {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), 2*testbed.Timeout)
	r.t.Cleanup(cancel)
	request, err := http.NewRequestWithContext(ctx, method, r.url+path, body)
	check(r.t, err)
	request.Header.Set("Authorization", "Bearer "+secret)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
		if name == "Host" {
			request.Host = value
		}
	}
	response, err := r.http.Do(request)
	check(r.t, err)
	return response
}

// A reply is an answer with what HTTP said of it.
type reply struct {
	proxy.Reply
	status int
	header http.Header
	text   string
}

func (r *rig) call(method, path string, body io.Reader, headers ...string) reply {
	r.t.Helper()
	response := r.do(method, path, body, headers...)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	check(r.t, err)
	got := reply{status: response.StatusCode, header: response.Header, text: string(text)}
	check(r.t, json.Unmarshal(text, &got.Reply))
	return got
}

func (r *rig) post(path, body string, headers ...string) reply {
	r.t.Helper()
	return r.call(http.MethodPost, path, strings.NewReader(body), headers...)
}

func (got reply) want(t *testing.T, status int, parts ...string) {
	t.Helper()
	waits := status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable
	if got.status != status || waits != (got.header.Get("Retry-After") != "") {
		t.Errorf("got %d with Retry-After %q and %s, want %d", got.status, got.header.Get("Retry-After"), got.text, status)
	}
	for _, part := range parts {
		if !strings.Contains(got.text, part) {
			t.Errorf("%s lacks %s", got.text, part)
		}
	}
}

// A listener reads Server-Sent Events.
type listener struct {
	t *testing.T
	io.Closer
	lines *bufio.Reader
	id    string
}

func (r *rig) listen(path string, headers ...string) *listener {
	r.t.Helper()
	response := r.do(http.MethodGet, path, nil, headers...)
	r.t.Cleanup(func() { response.Body.Close() })
	if !strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream") {
		text, _ := io.ReadAll(response.Body)
		r.t.Fatalf("%s: %s", response.Status, text)
	}
	return &listener{t: r.t, Closer: response.Body, lines: bufio.NewReader(response.Body)}
}

// next returns the data of the next frame, which must be of a kind and contain the parts.
// A heartbeat has no kind.
func (l *listener) next(kind string, parts ...string) string {
	l.t.Helper()
	fields := map[string]string{}
	for {
		line, err := l.lines.ReadString('\n')
		check(l.t, err)
		if line == "\n" {
			break
		}
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": ")
		fields[name] += value
	}
	l.id = fields["id"]
	if fields["event"] != kind || l.id == "" {
		l.t.Fatalf("got %.300q, want %q with an id", fields, kind)
	}
	for _, part := range parts {
		if !strings.Contains(fields["data"], part) {
			l.t.Fatalf("%.300s lacks %s", fields["data"], part)
		}
	}
	return fields["data"]
}

// numbered returns JSON Lines with "n" from first up to end.
func numbered(first, end int) string {
	var lines []byte
	for _, e := range testbed.Count(first, end) {
		lines = append(e.AppendJSON(lines), '\n')
	}
	return string(lines)
}
