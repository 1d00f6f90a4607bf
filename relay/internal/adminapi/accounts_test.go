package adminapi_test

import (
	"flag"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/blacklist"
	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/floodwatch/ladder"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/records"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/adminapi"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/console"
	"github.com/weir-relay/weir/relay/internal/monitor"
)

var crowd = flag.Int("identities", 2000, "how many the large register has")

func TestALargeRegisterIsSearchedFromASnapshot(t *testing.T) {
	org, now, log := tb.NewOrganisation(t), time.Now(), slog.New(slog.DiscardHandler)
	holders := make([]records.Record, *crowd)
	for i := range holders {
		id := identity.IDOf(fmt.Appendf(nil, "%032d", i))
		holders[i] = records.Record{Key: "holder." + id.String(), Value: fmt.Appendf(nil, `{"id": %q, "name": "sensor-%06d", "expires": "2100-01-01T00:00:00Z"}`, id, i)}
	}
	policy := async.NewPointer(policies.Default())
	steps := ladder.New(policy)
	gate := admission.NewGate(admission.Setup{Policy: policy, Ladder: steps})
	self := org.Issue("relay", tb.Role(identity.RoleRelay))
	db, err := records.Open(&filledStore{all: holders}, log)
	tb.Check(t, err)
	a, err := authority.New(now, authority.Setup{Identity: self, Records: db, Log: log, Policy: policy})
	tb.Check(t, err)
	d, err := lists.New(lists.Setup{
		Authority: a, Records: db, Log: log, Policy: policy, Ladder: steps, Zones: blacklist.New(blacklist.Config{}, log), Monitor: monitor.New(log), Changed: func() {},
	})
	tb.Check(t, err)
	router := adminapi.New(adminapi.Parts{Authority: a, Records: db, Lists: d, Gate: gate, Logins: new(console.Logins)})
	caller := admin.Caller{Credential: org.Issue("ada", tb.Role(identity.RoleAdmin)).Credential, Now: now}
	call := func(body string) (page admin.Page[admin.Account]) {
		began := time.Now()
		var call admin.Call
		tb.Check(t, json.Unmarshal([]byte(body), &call))
		items, refusal := router.Call(caller, call)
		if refusal != nil {
			t.Fatal(refusal)
		}
		t.Logf("%s took %v", body, time.Since(began))
		tb.Check(t, json.Unmarshal(items[0], &page))
		return page
	}

	if p := call(`{"method": "ids.find", "request": {"offset": 1500}}`); p.Total != *crowd || p.Rows[0].Name != "sensor-001500" {
		t.Errorf("the page is %+v", p)
	}
	call(`{"method": "ban", "request": {"target": "sensor-001234"}}`)
	if p := call(`{"method": "ids.find", "request": {"text": "-001234"}}`); p.Total != 1 || p.Rows[0].Standing != "listed" {
		t.Errorf("the row is out of date: %+v", p)
	}
}

type filledStore struct {
	records.Memory
	all []records.Record
}

func (s *filledStore) All() ([]records.Record, error) { return s.all, nil }
