package console_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
)

func (s *fixture) propose(token string) (code string) {
	s.t.Helper()
	var made []admin.Proposed
	answer := s.post("call/console.propose", token, `{"command": "invite", "target": "sensor"}`)
	tb.Check(s.t, json.Unmarshal(s.want(http.StatusOK, answer), &made))
	return made[0].Code
}

func TestAProposalIsApprovedOnceInTimeByItsAdminsKey(t *testing.T) {
	onRelay(t, func(t *testing.T, s *fixture) {
		token := s.signIn(s.ticket(s.admin, ""))
		approve := func(as *identity.Identity, code, want string) {
			t.Helper()
			_, err := tb.CallAs(s.Bed, as, admin.Settle, admin.Settlement{Code: code, State: admin.ProposalApproved})
			if !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
		code := s.propose(token)
		for _, method := range []string{"console.settle", "invite", "invite.cancel", "device.add", "device.reset", "grant", "revoke"} {
			s.want(http.StatusNotFound, s.post("call/"+method, token, fmt.Sprintf(`{"code": %q, "state": "approved"}`, code)))
		}
		approve(s.Issue("bob", tb.Role(identity.RoleAdmin)), code, "has no request")
		approve(s.admin, strings.ToLower(strings.ReplaceAll(code, "-", "")), "<nil>")
		approve(s.admin, code, "is approved")

		code = s.propose(token)
		s.want(http.StatusOK, s.post("call/console.withdraw", token, fmt.Sprintf(`{"code": %q}`, code)))
		approve(s.admin, code, "is withdrawn")

		code = s.propose(token)
		time.Sleep(5 * time.Minute)
		approve(s.admin, code, "is expired")

		code, second := s.propose(token), s.propose(token)
		for range 7 {
			s.propose(token)
		}
		approve(s.admin, code, "has no request")
		approve(s.admin, second, "<nil>")
	})
}

func TestOnlySomeCommandsAndFlagsCanBeProposed(t *testing.T) {
	onRelay(t, func(t *testing.T, s *fixture) {
		token := s.signIn(s.ticket(s.admin, ""))
		for _, c := range [][4]string{
			{"backup", "publish", "quake", "cannot ask for"},
			{"device add", "from", "names.txt", "cannot give"},
			{"device add", "role", "admin", "cannot give"},
			{"invite", "home", "other", "cannot give"},
			{"invite", "publish", "quake: mag >", "publish: "},
			{"invite", "rate", "NaN", "not a number"},
			{"grant", "ttl", "soon", "ttl: "},
			{"revoke", "reason", strings.Repeat(" ", 4096), "approved at once"},
		} {
			request := fmt.Sprintf(`{"command": %q, "target": "x", "options": [{"name": %q, "value": %q}]}`, c[0], c[1], c[2])
			if got := s.want(http.StatusBadRequest, s.post("call/console.propose", token, request)); !strings.Contains(string(got), c[3]) {
				t.Errorf("%.60q: got %s", c, got)
			}
		}
	})
}

func TestTypesAreCountedSearchedAndPaged(t *testing.T) {
	onRelay(t, func(t *testing.T, s *fixture) {
		c := s.Dial(s.Issue("sensor", tb.Publish("quake")))
		for i := range 55 {
			tb.Check(t, c.Publish(t.Context(), fmt.Sprintf("quake.n%02d", i), tb.Event("{}")))
		}
		for range 70 {
			for _, e := range tb.Count(0, 3) {
				tb.Check(t, c.Publish(t.Context(), "quake.west", e))
			}
			time.Sleep(time.Second)
		}
		p := callOne(s, admin.TypeUsages, admin.Search{})
		if busiest := p.Rows[0]; p.Total != 56 || len(p.Rows) != 50 || busiest.Name != "quake.west" || busiest.Rate != 3 || busiest.LastMinute != 177 || busiest.Total != 210 {
			t.Errorf("of %d types, the first is %+v", p.Total, busiest)
		}
		p = callOne(s, admin.TypeUsages, admin.Search{Text: ".N", Offset: 54})
		if p.Total != 55 || len(p.Rows) != 1 || p.Rows[0].Name != "quake.n54" || p.Rows[0].LastMinute != 0 || p.Rows[0].Total != 1 {
			t.Errorf("the last page is %+v", p)
		}
	})
}
