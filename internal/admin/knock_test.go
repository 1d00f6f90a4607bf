package admin

import (
	"crypto/ed25519"
	"testing"
	"time"

	"github.com/weir-relay/weir/identity"
)

func TestOnlyAFreshKnockOfAnAdminIsHeard(t *testing.T) {
	public, key, _ := ed25519.GenerateKey(nil)
	_, stranger, _ := ed25519.GenerateKey(nil)
	now := time.Now()
	heard := func(record string) bool {
		return HasKnock([]byte(record), now, func(id identity.ID) bool { return id == identity.IDOf(public) })
	}
	knock := Knock(key, now)
	if !heard("before" + knock + "after") {
		t.Error("a sound knock was not heard")
	}
	if heard(Knock(stranger, now)) || heard(Knock(key, now.Add(-time.Minute))) || heard(Knock(key, now.Add(time.Minute))) {
		t.Error("a stranger's or a stale knock was heard")
	}
	for i := range len(knock) {
		changed := []byte(knock)
		if changed[i] ^= 1; heard(string(changed)) || heard(knock[:i]) {
			t.Errorf("a knock was heard that is changed or cut at byte %d", i)
		}
	}
}
