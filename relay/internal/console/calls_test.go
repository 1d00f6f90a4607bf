package console_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/testing/sweeps"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
)

func TestHistoryFilesTrafficByItsTime(t *testing.T) {
	onRelay(t, func(t *testing.T, s *fixture) {
		c := s.Dial(s.Issue("sensor", tb.Publish("quake: n < 3")))
		began := time.Now()
		for range 200 {
			for _, e := range tb.Count(0, 5) {
				_ = c.Publish(t.Context(), "quake", e) // the last two are refused
			}
			time.Sleep(2 * time.Second)
		}
		for span, want := range map[admin.Seconds]int64{300: 150, 3600: 200, 1e9: 200} {
			var accepted, refused int64
			h := callOne(s, admin.Traffic, admin.TrafficQuery{Span: span})
			for _, p := range h.Points {
				accepted, refused = accepted+p.Accepted, refused+p.Refused["not-granted"]
			}
			if first := h.Points[0].Start; accepted != 3*want || refused != 2*want || !first.Equal(began.Add(time.Duration(200-want)*2*time.Second)) {
				t.Errorf("over %v s: %d accepted and %d refused, from %v", span, accepted, refused, first)
			}
		}
	})
}

func TestIdentitiesAreSearchedAndPaged(t *testing.T) {
	onRelay(t, func(t *testing.T, s *fixture) {
		for i := range 60 {
			s.Dial(s.Issue(fmt.Sprintf("Depot-%02d", i), tb.Publish("quake"))).Close()
			time.Sleep(time.Second)
		}
		callOne(s, admin.Ban, admin.ListRequest{Target: "Depot-59"})
		slow := s.Raw(s.Issue("slow", tb.Publish("quake"), tb.Rate(0.001, 10)), "quake")
		slow.Publish(slow.Header("quake"), tb.Count(0, 4)...)

		find := func(q admin.Search) admin.Page[admin.Account] { return callOne(s, admin.FindParties, q) }
		if p := find(admin.Search{Text: "dEPOT-"}); p.Total != 60 || len(p.Rows) != 50 || p.Rows[0].Standing != "listed" || p.Rows[1].Name != "Depot-00" {
			t.Errorf("the first page is %+v", p)
		}
		if p := find(admin.Search{Text: "depot-", Offset: 50}); len(p.Rows) != 10 || p.Rows[9].Name != "Depot-58" {
			t.Errorf("the second page is %+v", p)
		}
		if p := find(admin.Search{In: "listed"}); p.Total != 1 || p.Rows[0].Name != "Depot-59" {
			t.Errorf("the listed are %+v", p)
		}
		if p := find(admin.Search{In: "connected", Text: "slow"}); p.Total != 1 || p.Rows[0].Spent != 0.4 || p.Rows[0].Rate != 0.001 {
			t.Errorf("after 4 events of 10: %+v", p)
		}
	})
}

func TestListingsAreSearchedAndPaged(t *testing.T) {
	onRelay(t, func(t *testing.T, s *fixture) {
		token := s.signIn(s.ticket(s.admin, ""))
		for i := range 120 {
			s.want(200, s.post("call/ban", token, fmt.Sprintf(`{"target": "192.0.2.%d", "reason": "Wave %d"}`, i, i%2)))
		}
		for q, want := range map[admin.Search][2]int{
			{}: {50, 120}, {Offset: 100}: {20, 120}, {Offset: 500}: {0, 120},
			{Text: "wave 1"}: {50, -1}, {Text: "wave 1", Offset: 50}: {10, 60}, {Text: ".2.119"}: {1, 1},
		} {
			q.In = "manual"
			if p := callOne(s, admin.FindListed, q); [2]int{len(p.Rows), p.Total} != want {
				t.Errorf("%+v finds %d rows of %d, want %v", q, len(p.Rows), p.Total, want)
			}
		}
	})
}

func TestCasesAreSearchedAndPaged(t *testing.T) {
	onRelay(t, func(t *testing.T, s *fixture) {
		advertise(t, s.Bed, s.Issue("shop", tb.Publish("chat")), "chat", "")
		var guest *identity.Identity
		for i := range 55 {
			time.Sleep(time.Second)
			guest = s.Issue(fmt.Sprintf("Guest-%02d", i), tb.Publish("chat"), invited(fmt.Sprint("fair-", i)))
			advertise(t, s.Bed, guest, "chat.lobby", "")
		}
		time.Sleep(time.Second)
		advertise(t, s.Bed, guest, "chat", "")
		id := guest.Credential.ID()
		for _, c := range []struct {
			search      admin.CaseSearch
			rows, total int
			first       string
		}{
			{admin.CaseSearch{}, 50, 57, "Guest-00 chat.lobby"},
			{admin.CaseSearch{Offset: -1}, 50, 57, "Guest-00 chat.lobby"},
			{admin.CaseSearch{Offset: 56}, 1, 57, "shop chat"}, // the oldest, but only marked
			{admin.CaseSearch{Offset: 500}, 0, 57, ""},
			{admin.CaseSearch{Text: "gUEST-1"}, 10, 10, "Guest-10 chat.lobby"},
			{admin.CaseSearch{Text: "fair-17"}, 1, 1, "Guest-17 chat.lobby"},
			{admin.CaseSearch{Publisher: id}, 2, 2, "Guest-54 chat.lobby"},
			{admin.CaseSearch{Publisher: id, Type: "chat"}, 2, 2, "Guest-54 chat"},
			{admin.CaseSearch{Publisher: id, Type: "chat.lobby"}, 1, 1, "Guest-54 chat.lobby"},
		} {
			p, first := callOne(s, admin.FindCases, c.search), ""
			if len(p.Rows) > 0 {
				first = p.Rows[0].Name + " " + p.Rows[0].Type
			}
			if len(p.Rows) != c.rows || p.Total != c.total || first != c.first {
				t.Errorf("%+v finds %d rows of %d, the first %q", c, len(p.Rows), p.Total, first)
			}
		}
	})
}

func eventsOf(lines []sweeps.Line) (events []event.Event) {
	for _, l := range lines {
		events = append(events, l.Event)
	}
	return events
}

func TestAPortraitHasWhatWasSent(t *testing.T) {
	parcels := sweeps.Sample(2000, 1)
	var walk []event.Event
	for i := range 100 {
		walk = append(walk, tb.Event(`{"floor": %d, "wing": "east", "open": true}`, i))
	}
	for name, c := range map[string]struct {
		policy        string
		honest, sweep []event.Event
	}{
		"learned": {"", eventsOf(parcels[:1000]), eventsOf(sweeps.Plan(parcels, sweeps.Grid, 1, 1)[0].Lines)},
		"declared": {`[[type]]
			name = "parcel"
			attributes.floor = { type = "int", min = 0, max = 200 }
			attributes.wing = { type = "string", values = ["east", "west"] }
			attributes.open = { type = "bool" }`, nil, walk},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := newFixture(t, c.policy)
			if c.honest != nil {
				depot := s.Raw(s.Issue("depot", tb.Publish("parcel")), "parcel")
				depot.Publish(depot.Header("parcel"), c.honest...)
				synctest.Wait()
			}
			id := s.Issue("sweeper", tb.Publish("parcel"))
			sweeper := s.Raw(id, "parcel")
			sent := c.sweep
			sweeper.Publish(sweeper.Header("parcel"), sent...)

			picture := callOne(s, admin.Portrait, admin.PortraitQuery{Target: id.Credential.ID().String(), Type: "parcel"})
			if len(picture.Own) != min(16, len(sent)) || len(picture.Usual) != min(400, len(c.honest)) {
				t.Fatalf("%s: %d of its %d events, and %d others", name, len(picture.Own), len(sent), len(picture.Usual))
			}
			for i, text := range slices.Backward(picture.Own) {
				shown, was := tb.Event("%s", text), sent[len(sent)-len(picture.Own)+i]
				var attrs int
				for f := range shown.All() {
					if order, ok := event.Compare(f.Value(), was.Get(f.Name)); ok && order == 0 {
						attrs++
					} else {
						t.Errorf("%s: %s is shown as %s", name, was, shown)
					}
				}
				if attrs < 3 {
					t.Errorf("%s: too little of %s is in %s", name, was, shown)
				}
			}
		})
	}
}

func TestTheAuditLogIsSearchedToItsStart(t *testing.T) {
	onRelay(t, func(t *testing.T, s *fixture) {
		token := s.signIn(s.ticket(s.admin, ""))
		for i := range 1100 {
			s.want(200, s.post("call/ban", token, fmt.Sprintf(`{"target": "192.0.2.1", "reason": "wave %d."}`, i)))
		}
		for q, want := range map[admin.Search][2]int{
			{}: {50, -1}, {Offset: 1090}: {11, 1101}, {Offset: 5000}: {0, 1101}, {Text: "Wave 0."}: {1, 1},
		} {
			if p := callOne(s, admin.FindAudit, q); [2]int{len(p.Rows), p.Total} != want {
				t.Errorf("%+v finds %d rows of %d, want %v", q, len(p.Rows), p.Total, want)
			}
		}
	})
}

func TestANameDoesNotCaptureAnothersShortID(t *testing.T) {
	onRelay(t, func(t *testing.T, s *fixture) {
		sensor := s.Issue("sensor")
		s.Dial(sensor).Close()
		short := sensor.Credential.ID().String()[:admin.ShortID]
		if d := callOne(s, admin.Why, admin.Target{Target: short + "…"}); d.Name != "sensor" {
			t.Errorf("its short id finds %q", d.Name)
		}
		s.Dial(s.Issue(short)).Close()
		if _, err := tb.CallAs(s.Bed, s.admin, admin.Ban, admin.ListRequest{Target: short}); err == nil || !strings.Contains(err.Error(), "2 identities") {
			t.Errorf("a ban of what could be either: %v", err)
		}
	})
}

// The peer dials first, while our own dialer waits for its next try.
func TestAPeerThatDialsUsIsListedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &scene{networks: map[string]tb.Network{"east": vacant(t), "hub": tb.Memory()}}
		org := tb.NewOrganisation(t)
		s.Bed = org.Start(org.Issue("hub", tb.Role(identity.RoleRelay), tb.Publish("*"), tb.Subscribe("*")), s.networks["hub"], "", s.linkedTo("east"))
		time.Sleep(time.Minute)
		s.join("east", "east", "hub")
		synctest.Wait()
		peers, err := tb.CallAs(s.Bed, s.Issue("ada", tb.Role(identity.RoleAdmin)), admin.Peers, admin.None{})
		tb.Check(t, err)
		if len(peers) != 1 || peers[0].Name != "east" || peers[0].Address != "east:7460" {
			t.Errorf("the peers are %+v", peers)
		}
	})
}
