package console_test

import (
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
)

func onRelay(t *testing.T, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) { test(t, newFixture(t, "")) })
}

func (s *fixture) wantStatus(status int, token string, headers ...string) {
	s.t.Helper()
	s.want(status, s.post("call/status", token, "{}", headers...))
}

func TestALinkWorksOnceAndBriefly(t *testing.T) {
	onRelay(t, func(t *testing.T, s *fixture) {
		ticket, late := s.ticket(s.admin, ""), s.ticket(s.admin, "")
		s.wantStatus(http.StatusUnauthorized, "")
		s.wantStatus(http.StatusUnauthorized, ticket)
		token := s.signIn(ticket)
		s.wantStatus(http.StatusOK, token)
		s.want(http.StatusUnauthorized, s.post("sign-in", ticket, ""))
		s.want(http.StatusUnauthorized, s.post("sign-in", token, ""))
		time.Sleep(5 * time.Minute)
		s.want(http.StatusUnauthorized, s.post("sign-in", late, ""))

		s.want(http.StatusOK, s.post("sign-out", token, ""))
		s.wantStatus(http.StatusUnauthorized, token)
		if log := s.Log(); strings.Contains(log, ticket) || strings.Contains(log, token) {
			t.Errorf("the log has a secret: %s", log)
		}
	})
}

func TestSessionsEnd(t *testing.T) {
	onRelay(t, func(_ *testing.T, s *fixture) {
		brief := s.signIn(s.ticket(s.Issue("temp", tb.Role(identity.RoleAdmin), tb.Lasting(40*time.Minute)), ""))
		idle, busy := s.signIn(s.ticket(s.admin, "")), s.signIn(s.ticket(s.admin, ""))
		for half := 1; half < 24; half++ {
			time.Sleep(30 * time.Minute)
			s.wantStatus(http.StatusOK, busy)
			switch half {
			case 1:
				s.wantStatus(http.StatusOK, brief)
			case 2:
				s.wantStatus(http.StatusUnauthorized, brief)
				s.wantStatus(http.StatusUnauthorized, idle)
			}
		}
		time.Sleep(30 * time.Minute)
		s.wantStatus(http.StatusUnauthorized, busy)
	})
}

func TestOneSessionTooManyEndsTheOldest(t *testing.T) {
	onRelay(t, func(_ *testing.T, s *fixture) {
		first, second := s.signIn(s.ticket(s.admin, "")), s.signIn(s.ticket(s.admin, ""))
		for range 63 {
			time.Sleep(time.Second)
			s.signIn(s.ticket(s.admin, ""))
		}
		s.wantStatus(http.StatusUnauthorized, first)
		s.wantStatus(http.StatusOK, second)
	})
}

func TestARevokedAdminLosesTheConsoleAtOnce(t *testing.T) {
	onRelay(t, func(t *testing.T, s *fixture) {
		eve := s.Issue("eve", tb.Role(identity.RoleAdmin))
		token, spare := s.signIn(s.ticket(eve, "")), s.ticket(eve, "")
		s.wantStatus(http.StatusOK, token)
		callOne(s, admin.Revoke, admin.Target{Target: "eve"})
		// A view makes several calls at once, and shows whichever answer comes first.
		for range 3 {
			if body := s.want(http.StatusUnauthorized, s.post("call/status", token, "{}")); !strings.Contains(string(body), "has been revoked") {
				t.Errorf("the page is told %s", body)
			}
		}
		s.want(http.StatusUnauthorized, s.post("sign-in", spare, ""))
	})
}

func TestASessionMakesOnlyThePagesCalls(t *testing.T) {
	onRelay(t, func(_ *testing.T, s *fixture) {
		token := s.signIn(s.ticket(s.admin, ""))
		for _, method := range []string{"console", "backup", "invite", "revoke", "renew", "rotate", "routes", "spam.report"} {
			s.want(http.StatusNotFound, s.post("call/"+method, token, "{}"))
		}
		for _, body := range []string{"", "{", `{"target": 7}`, `{"target": "192.0.2.1", "reason": "` + strings.Repeat("x", 20_000) + `"}`} {
			s.want(http.StatusBadRequest, s.post("call/ban", token, body))
		}
		s.want(http.StatusMethodNotAllowed, s.request(http.MethodGet, "/console/call/ban", nil, "Authorization", "Bearer "+token))
	})
}

func TestOtherSitesAreTurnedAway(t *testing.T) {
	onRelay(t, func(t *testing.T, s *fixture) {
		token := s.signIn(s.ticket(s.admin, ""))
		s.wantStatus(http.StatusOK, token, "Sec-Fetch-Site", "same-origin")
		s.wantStatus(http.StatusForbidden, token, "Sec-Fetch-Site", "cross-site")
		s.wantStatus(http.StatusForbidden, token, "Sec-Fetch-Site", "same-site")
		s.wantStatus(http.StatusForbidden, token, "Origin", "http://127.0.0.1:8080")
		for _, host := range []string{"localhost:9000", "[::1]:7461", "127.0.0.1"} {
			s.wantStatus(http.StatusOK, token, "Host", host)
		}
		for _, host := range []string{"ops.example", "127.0.0.1.example:7461", "localhost.example", "192.0.2.1:7461", ""} {
			s.wantStatus(http.StatusMisdirectedRequest, token, "Host", host)
			s.want(http.StatusMisdirectedRequest, s.request(http.MethodGet, "/console/", nil, "Host", host))
		}
		s.want(http.StatusOK, s.request(http.MethodGet, "/healthz", nil, "Host", "ops.example"))

		// A proxy's name counts for as long as a session has it.
		proxied := s.signIn(s.ticket(s.admin, "https://ops.example"))
		s.wantStatus(http.StatusOK, proxied, "Host", "ops.example")
		s.post("sign-out", proxied, "")
		s.wantStatus(http.StatusMisdirectedRequest, token, "Host", "ops.example")

		h := s.request(http.MethodGet, "/console/", nil).Header()
		if csp := h.Get("Content-Security-Policy"); !strings.Contains(csp, "frame-ancestors 'none'") || strings.Contains(csp, "unsafe") {
			t.Errorf("the page's headers are %v", h)
		}
	})
}

func TestNoLinkCrossesANetworkInTheClear(t *testing.T) {
	onRelay(t, func(t *testing.T, s *fixture) {
		for _, c := range []struct {
			listens   *net.TCPAddr
			url, want string
		}{
			{nil, "", "--http"},
			{&net.TCPAddr{IP: net.IPv6zero, Port: 81}, "", "http://127.0.0.1:81/console/#key="},
			{&net.TCPAddr{IP: net.IPv4(192, 0, 2, 1), Port: 81}, "", "ssh -L 81:192.0.2.1:81"},
			{&net.TCPAddr{IP: net.IPv4(192, 0, 2, 1), Port: 81}, "http://192.0.2.1:81", "SSH tunnel"},
			{&net.TCPAddr{IP: net.IPv4(192, 0, 2, 1), Port: 81}, "http://localhost:9000", "http://localhost:9000/console/#key="},
		} {
			s.relay.EnableConsole(c.listens)
			var got string
			if tickets, err := tb.CallAs(s.Bed, s.admin, admin.Console, admin.ConsoleRequest{URL: c.url}); err != nil {
				got = err.Error()
			} else {
				got = tickets[0].Link
			}
			if !strings.Contains(got, c.want) {
				t.Errorf("on %v with the URL %q: got %s, want %s", c.listens, c.url, got, c.want)
			}
		}
	})
}
