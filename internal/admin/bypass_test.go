package admin

import (
	"crypto/ed25519"
	"testing"
	"time"

	"github.com/weir-relay/weir/identity"
)

func TestOnlyAFreshBypassOfAnAdminIsHeard(t *testing.T) {
	public, key, _ := ed25519.GenerateKey(nil)
	_, stranger, _ := ed25519.GenerateKey(nil)
	now := time.Now()
	heard := func(record string) bool {
		return HasBypass([]byte(record), now, func(id identity.ID) bool { return id == identity.IDOf(public) })
	}
	bypass := Bypass(key, now)
	if !heard("before" + bypass + "after") {
		t.Error("a sound bypass was not heard")
	}
	if heard(Bypass(stranger, now)) || heard(Bypass(key, now.Add(-time.Minute))) || heard(Bypass(key, now.Add(time.Minute))) {
		t.Error("a stranger's or a stale bypass was heard")
	}
	for i := range len(bypass) {
		changed := []byte(bypass)
		if changed[i] ^= 1; heard(string(changed)) || heard(bypass[:i]) {
			t.Errorf("a bypass was heard that is changed or cut at byte %d", i)
		}
	}
}
