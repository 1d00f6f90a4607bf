package lists_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/blacklist"
	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
)

// wantPublic checks all that leaves the relay about an id, and that an admin still has the private reason.
func (o *fixture) wantPublic(id identity.ID, public, private string) {
	o.t.Helper()
	now, key := time.Now(), lists.Key{ID: id.String()}
	answered, _ := o.Table().Lookup(now, lists.IDs, []string{key.ID})
	transferred := slices.Collect(o.Table().Flatten(now, lists.IDs))
	told := o.Check(o.t.Context(), blacklist.Subject{ID: key.ID}).Reason
	if answered.Reason != public || !slices.Contains(transferred, answered) || !strings.Contains(told, public) || strings.Contains(fmt.Sprintf("%#v %s", transferred, told), "secret") {
		o.t.Errorf("the zone has %#v and the party is told %q, want %q", answered, told, public)
	}
	if f := must(o, o.Why, admin.Target{Target: key.ID})[0].Findings[0]; !strings.Contains(f.Reason, private) || f.PublicReason != public {
		o.t.Errorf("an admin is told %+v, want %q and %q", f.Reasons, private, public)
	}
}

func TestPrivateReasonsStayWithAdmins(t *testing.T) {
	o := newFixture(t)
	banned, explained, rotated, spammer, imported := identity.ID{1}, identity.ID{2}, identity.ID{3}, identity.ID{4}, identity.ID{5}
	neighbour := tb.NewOrganisation(t).Issue("neighbour").Credential
	must(o, o.Ban, admin.ListRequest{Target: banned.String(), Reason: "secret"})
	must(o, o.Ban, admin.ListRequest{Target: explained.String(), Reason: "secret", PublicReason: "adverts"})
	o.Blame(time.Now(), neighbour, "secret", time.Now().Add(time.Hour))
	for range 3 {
		o.ladder.Escalate(admin.Verdict{ID: spammer, Rule: admin.RuleSweep, Type: "chat", Why: "secret", Time: time.Now()})
	}
	o.Flush()
	if r := o.Rotated(time.Now(), explained, rotated); r != nil {
		t.Fatal(r)
	}
	if r := o.load("feed", false, []lists.Listing{{Key: lists.Key{ID: imported.String()}, Reason: "SBL1"}}); r != nil {
		t.Fatal(r)
	}
	for range 2 {
		o.wantPublic(banned, "", "secret")
		o.wantPublic(explained, "adverts", "secret")
		o.wantPublic(rotated, "adverts", "secret")
		o.wantPublic(spammer, "sweep", "secret")
		o.wantPublic(neighbour.ID(), "it forwarded what it should have refused", "secret")
		o.wantPublic(imported, "SBL1", "SBL1")
		tb.Check(t, o.start())
	}
}

func TestAReasonStoredAloneIsPrivateUnlessItCameFromOutside(t *testing.T) {
	o := newFixture(t)
	stored := []struct{ list, terms, public, private string }{
		{lists.Manual, `"reason":"secret"`, "", "secret"},
		{lists.Manual, `"code":2,"reason":"by a DNS update"`, "by a DNS update", ""},
		{admin.BlamedList, `"reason":"secret"`, "", "secret"},
		{"feed", `"reason":"SBL1"`, "SBL1", ""},
	}
	for i, s := range stored {
		o.disk.records[fmt.Sprint("part.", i)] = fmt.Appendf(nil, `{"add":[{"keys":[%q],%s}]}`, identity.ID{byte(i + 1)}, s.terms)
	}
	for name, manifest := range map[string]string{lists.Manual: `{"parts":[0],"edits":[1]}`, admin.BlamedList: `{"edits":[2]}`, "feed": `{"parts":[3]}`} {
		o.disk.records["list."+name] = []byte(manifest)
	}
	for range 2 {
		tb.Check(t, o.start())
		for i, s := range stored {
			o.wantPublic(identity.ID{byte(i + 1)}, s.public, s.private)
		}
		for i := range 70 { // enough to have the list written anew
			must(o, o.Ban, admin.ListRequest{Target: fmt.Sprint("192.0.2.", i)})
		}
	}
}
