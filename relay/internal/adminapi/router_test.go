package adminapi_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/records"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/adminapi"
	"github.com/weir-relay/weir/relay/internal/console"
	"github.com/weir-relay/weir/relay/internal/store"
)

func newRouter(t *testing.T, org *tb.Organisation) *adminapi.Router {
	log := slog.New(slog.DiscardHandler)
	db, err := records.Open(new(records.Memory), log)
	tb.Check(t, err)
	a, err := authority.New(time.Now(), authority.Setup{
		Identity: org.Issue("relay", tb.Role(identity.RoleRelay)), Records: db, Log: log, Policy: async.NewPointer(policies.Default()), Changed: func() {},
	})
	tb.Check(t, err)
	return adminapi.New(adminapi.Parts{Authority: a, Records: db, Store: new(store.Store), Logins: new(console.Logins)})
}

func call(rt *adminapi.Router, as *identity.Identity, method, request string) ([]jsontext.Value, wire.Reason) {
	items, r := rt.Call(admin.Caller{Credential: as.Credential, Now: time.Now()}, admin.Call{Method: method, Request: jsontext.Value(request)})
	if r != nil {
		return items, r.Reason
	}
	return items, ""
}

// declared returns the names of the calls in the source of package admin.
func declared(t *testing.T) (methods []string) {
	paths, err := filepath.Glob("../../../internal/admin/*.go")
	tb.Check(t, err)
	for _, path := range paths {
		text, err := os.ReadFile(path)
		tb.Check(t, err)
		for _, match := range regexp.MustCompile(`Method\[.*\] += "([^"]*)"`).FindAllSubmatch(text, -1) {
			methods = append(methods, string(match[1]))
		}
	}
	if len(methods) == 0 {
		t.Fatal("no call is declared")
	}
	return methods
}

// An unreadable request shows how far a call gets, without reaching any part.
func TestEveryCallHasARouteAndFewArePublic(t *testing.T) {
	org := tb.NewOrganisation(t)
	rt, ada, sensor := newRouter(t, org), org.Issue("ada", tb.Role(identity.RoleAdmin)), org.Issue("sensor")
	public := []string{"renew", "rotate", "type.draft", "type.put", "type.find", "type.show", "type.columns", "type.sources", "spam.report",
		"groups", "group.dead", "group.retry", "group.discard", "group.delete",
	}
	for _, method := range declared(t) {
		want := wire.NotGranted
		if slices.Contains(public, method) {
			want = wire.Malformed
		}
		if _, got := call(rt, sensor, method, "7"); got != want {
			t.Errorf("%s by a publisher: got %q, want %q", method, got, want)
		}
		if _, got := call(rt, ada, method, "7"); got != wire.Malformed {
			t.Errorf("%s by an admin: got %q", method, got)
		}
	}
	for as, want := range map[*identity.Identity]wire.Reason{sensor: wire.NotGranted, ada: wire.Invalid} {
		if _, got := call(rt, as, "unknown", "{}"); got != want {
			t.Errorf("an unknown call by %s: got %q, want %q", as.Credential.Name(), got, want)
		}
	}
}

func TestARevokedAdminCannotEvenRead(t *testing.T) {
	org := tb.NewOrganisation(t)
	rt, ada, eve := newRouter(t, org), org.Issue("ada", tb.Role(identity.RoleAdmin)), org.Issue("eve", tb.Role(identity.RoleAdmin))
	id := eve.Credential.ID().String()
	if items, reason := call(rt, ada, "revoke", `{"target": "`+id+`"}`); len(items) != 1 || !strings.Contains(string(items[0]), id) {
		t.Fatalf("got %s, %q", items, reason)
	}
	if _, got := call(rt, eve, "ids", "{}"); got != wire.Revoked {
		t.Errorf("got %q", got)
	}
}
