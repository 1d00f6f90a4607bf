package console_test

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/relay"
)

// A fixture is a relay whose handler is called directly, so that it can run on a virtual clock.
type fixture struct {
	*tb.Bed
	t     *testing.T
	relay *relay.Relay
	admin *identity.Identity
}

func newFixture(t *testing.T, policy string) *fixture {
	s := &fixture{t: t}
	org := tb.NewOrganisation(t)
	s.Bed = org.Start(org.Issue("relay", tb.Role(identity.RoleRelay)), tb.Memory(), policy, func(cfg relay.Config) (_ *relay.Relay, err error) {
		s.relay, err = relay.New(cfg)
		return s.relay, err
	})
	s.relay.EnableConsole(&net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 7461})
	s.admin = s.Issue("ada", tb.Role(identity.RoleAdmin))
	return s
}

func link(t *testing.T, b *tb.Bed, as *identity.Identity, url string) string {
	t.Helper()
	tickets, err := tb.CallAs(b, as, admin.Console, admin.ConsoleRequest{URL: url})
	tb.Check(t, err)
	return tickets[0].Link
}

func (s *fixture) ticket(as *identity.Identity, url string) string {
	s.t.Helper()
	_, secret, _ := strings.Cut(link(s.t, s.Bed, as, url), "#key=")
	return secret
}

// request takes headers as names and values in turn.
func (s *fixture) request(method, path string, body io.Reader, headers ...string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(method, "http://127.0.0.1:7461"+path, body), httptest.NewRecorder()
	for i := 0; i < len(headers); i += 2 {
		if r.Header.Set(headers[i], headers[i+1]); headers[i] == "Host" {
			r.Host = headers[i+1]
		}
	}
	s.relay.Handler().ServeHTTP(w, r)
	return w
}

func (s *fixture) post(path, secret, body string, headers ...string) *httptest.ResponseRecorder {
	return s.request(http.MethodPost, "/console/"+path, strings.NewReader(body), append(headers, "Authorization", "Bearer "+secret)...)
}

func (s *fixture) signIn(ticket string) (token string) {
	s.t.Helper()
	var welcome struct {
		Token string `json:"token"`
	}
	tb.Check(s.t, json.Unmarshal(s.want(http.StatusOK, s.post("sign-in", ticket, "")), &welcome))
	return welcome.Token
}

func (s *fixture) want(status int, w *httptest.ResponseRecorder) []byte {
	s.t.Helper()
	if w.Code != status {
		s.t.Fatalf("got %d %s, want %d", w.Code, w.Body, status)
	}
	return w.Body.Bytes()
}

func callOne[Request, Item any](s *fixture, method admin.Method[Request, Item], request Request) Item {
	s.t.Helper()
	items, err := tb.CallAs(s.Bed, s.admin, method, request)
	tb.Check(s.t, err)
	if len(items) != 1 {
		s.t.Fatalf("%s gave %d items", method, len(items))
	}
	return items[0]
}

// invited makes a stranger.
func invited(invite string) tb.Option { return func(c *identity.Claims) { c.Invite = invite } }

// advertise sends one advert to many rooms, with more text after it and as the payload.
func advertise(t *testing.T, b *tb.Bed, id *identity.Identity, eventType, more string) {
	var events []event.Event
	for n := range 30 {
		e, err := tb.Event(`{"room": %d, "serial": 9007199254740993, "text": "cheap watches tonight at https://bargain.example %s"}`, n*n*7919%1009, more).WithPayload([]byte(more))
		tb.Check(t, err)
		events = append(events, e)
	}
	raw := b.Raw(id, eventType)
	raw.Publish(raw.Header(eventType), events...)
}
