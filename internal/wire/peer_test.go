package wire_test

import (
	"bytes"
	"crypto/ed25519"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
)

func TestHelloCheck(t *testing.T) {
	root := ed25519.NewKeyFromSeed(bytes.Repeat([]byte{1}, 32))
	rootKey := root.Public().(ed25519.PublicKey)
	holder := ed25519.NewKeyFromSeed(bytes.Repeat([]byte{2}, 32)).Public().(ed25519.PublicKey)
	cred, err := identity.IssueFromRoot(root, holder, identity.Claims{Name: "alice", IssuedAt: noon, Expires: noon.Add(time.Hour)})
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		key, root ed25519.PublicKey
		age, skew time.Duration
		reason    wire.Reason
		says      string
	}{
		"sound":            {holder, rootKey, 0, 30 * time.Second, "", ""},
		"foreign":          {holder, holder, 0, 0, wire.Untrusted, "peer: "},
		"borrowed":         {rootKey, rootKey, 0, 0, wire.Untrusted, "another key"},
		"ahead":            {holder, rootKey, 0, 31 * time.Second, wire.Stale, "31s ahead"},
		"expired":          {holder, rootKey, time.Hour, 0, wire.Expired, "peer: "},
		"early":            {holder, rootKey, -time.Hour, 0, wire.Untrusted, "peer: "},
		"expired and skew": {holder, rootKey, 2 * time.Hour, -2 * time.Hour, wire.Stale, "2h0m0s behind"},
	} {
		now := noon.Add(c.age)
		hello := wire.Hello{Time: now.Add(c.skew), Credential: cred.String()}
		got, refusal := hello.Check("peer", c.key, identity.NewRoots(c.root), now)
		if refusal == nil {
			refusal = wire.CheckDates("peer", got, now)
		}
		if reason(refusal) != c.reason || refusal != nil && !strings.Contains(refusal.Message, c.says) || refusal == nil && got.Hash() != cred.Hash() {
			t.Errorf("%s: got %v", name, refusal)
		}
	}
}
