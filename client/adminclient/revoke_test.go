package adminclient

import (
	"crypto/ed25519"
	"testing"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
)

func TestAnAdminSignsOnlyWhatItCanCheck(t *testing.T) {
	public, root, _ := ed25519.GenerateKey(nil)
	issue := func(root ed25519.PrivateKey, name string) admin.Revoked {
		key, _, _ := ed25519.GenerateKey(nil)
		cred, err := identity.IssueFromRoot(root, key, identity.Claims{Name: name, Expires: time.Now().Add(time.Hour)})
		if err != nil {
			t.Fatal(err)
		}
		return admin.Revoked{Kind: "identity", ID: cred.ID().String(), Name: "spammer", Credential: cred.String()}
	}
	_, otherRoot, _ := ed25519.GenerateKey(nil)
	spammer, victim := issue(root, "spammer"), issue(root, "victim")
	for name, c := range map[string]struct {
		target string
		answer admin.Revoked
		want   string
	}{
		"a proven name":        {"spammer", spammer, spammer.ID},
		"an id":                {spammer.ID, victim, spammer.ID},
		"a short id":           {spammer.ID[:8], spammer, spammer.ID},
		"another's short id":   {spammer.ID[:8], victim, ""},
		"an invite":            {"open", admin.Revoked{Kind: "invite", ID: "open"}, "invite:open"},
		"another's credential": {"spammer", victim, ""},
		"another's id":         {"spammer", admin.Revoked{Kind: "identity", ID: victim.ID, Credential: spammer.Credential}, ""},
		"another root":         {"spammer", issue(otherRoot, "spammer"), ""},
		"another invite":       {"spammer", admin.Revoked{Kind: "invite", ID: "open"}, ""},
	} {
		if got := provenEntry(c.answer, c.target, identity.NewRoots(public)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
