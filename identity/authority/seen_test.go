package authority_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
)

func TestWhenAPartyWasLastSeenOutlastsARestartAndCostsNoWrite(t *testing.T) {
	f := newFixture(t)
	sensor := f.member("sensor")
	f.Flush()
	before, err := f.store.All()
	tb.Check(t, err)
	left := f.Connected(sensor.ID())
	if p := f.Party(f.now, sensor.ID()); !p.Connected || !slices.Equal(p.Publish, []string{"quake"}) {
		t.Errorf("while connected: %+v", p)
	}
	left()
	f.now = f.now.Add(time.Minute).Truncate(time.Second)
	f.wantAccess("", sensor)
	for _, record := range before {
		if now, _ := f.store.Get(record.Key); string(now) != string(record.Value) {
			t.Errorf("a connection wrote %s", record.Key)
		}
	}
	f.Flush()
	f.restart()
	if p := f.Party(f.now.Add(time.Hour), sensor.ID()); p.Connected || !p.LastSeen.Equal(f.now) {
		t.Errorf("last seen at %v, connected %v; want %v", p.LastSeen, p.Connected, f.now)
	}
}

func TestAHolderStoredUnderItsGivenNameGetsItsFullOne(t *testing.T) {
	f := newFixture(t)
	id, root := identity.ID{1}, f.home.Credential().Root()
	record, err := json.Marshal(map[string]any{
		"id": id, "name": "usgs", "issuer_name": "field", "expires": f.now.Add(time.Hour),
		"under": []identity.ID{root, {2}, {3}},
	})
	tb.Check(t, err)
	tb.Check(t, f.store.Put("holder."+id.String(), record))
	f.restart()
	_, r := f.Revoke(f.operator(), admin.Target{Target: "usgs"})
	if f.want(wire.Invalid, r); !strings.Contains(r.Message, `"field/usgs"`) {
		t.Errorf("no hint in %q", r.Message)
	}
	if found, _, _ := f.Find("field/usgs"); found != id {
		t.Errorf("field/usgs is %s", found)
	}
}
