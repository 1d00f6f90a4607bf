package lists

import (
	"net/netip"
	"reflect"
	"strings"
	"testing"

	"github.com/weir-relay/weir/blacklist"
	"github.com/weir-relay/weir/policies"
)

func TestAllowAndDeny(t *testing.T) {
	denied, allowed := strings.Repeat("abcd", 13), strings.Repeat("efgh", 13)
	policy, err := policies.Parse("test", []byte(`[blacklist]
allow = ["10.0.0.1", "`+allowed+`", "good.spam.example"]
deny = ["10.0.0.0/8", "fe80::/10", "::ffff:203.0.113.0/120", "`+denied+`", "Spam.Example."]`))
	if err != nil {
		t.Fatal(err)
	}
	addr, entries := netip.MustParseAddr, NewPolicyEntries(policy)
	listed := func(part string) blacklist.Verdict {
		reason := "the " + part + " is on the relay's deny list; ask its operator to remove it"
		return blacklist.Verdict{Status: blacklist.Listed, ByAddress: strings.HasPrefix(part, "address"), ByEntry: true, Reason: reason}
	}
	exempt := blacklist.Verdict{Allowed: true, ByEntry: true}
	for s, want := range map[blacklist.Subject]blacklist.Verdict{
		{Addr: addr("10.0.0.2"), ID: denied}:  listed("address 10.0.0.2"),
		{Addr: addr("::ffff:10.0.0.2")}:       listed("address 10.0.0.2"),
		{Addr: addr("fe80::1%eth0")}:          listed("address fe80::1"),
		{Addr: addr("203.0.113.5")}:           listed("address 203.0.113.5"),
		{ID: denied}:                          listed("identity " + denied),
		{Domain: "spam.example"}:              listed("domain spam.example"),
		{Domain: "a.b.SPAM.example"}:          listed("domain a.b.spam.example"),
		{Domain: "notspam.example"}:           {},
		{Domain: "good.spam.example"}:         exempt,
		{Addr: addr("10.0.0.1"), ID: denied}:  exempt,
		{Addr: addr("10.0.0.2"), ID: allowed}: exempt,
	} {
		if got := entries.Check(s); !reflect.DeepEqual(got, want) {
			t.Errorf("%v: got %+v, want %+v", s, got, want)
		}
	}

	policy.Blacklist.Mode = policies.Off
	if got := NewPolicyEntries(policy).Check(blacklist.Subject{ID: denied}); got.ByEntry {
		t.Errorf("an entry counts while the mode is off: %+v", got)
	}
}
