package recording

import (
	"strings"
	"testing"

	"github.com/weir-relay/weir/identity"
)

func TestMadeUpStrangersArePooledByTheirInvite(t *testing.T) {
	maker, long := credentialMaker{issuers: map[string]*identity.Identity{}}, strings.Repeat("x", 100)
	sponsors := map[string]bool{}
	for _, invite := range []string{"", "fleet", long + "1", long + "2"} {
		for _, name := range []string{"alice", "192.0.2.1"} {
			cred, err := maker.credential(name, invite)
			if err != nil || cred.Stranger() != (invite != "") {
				t.Fatalf("%q by %q: %v, %v", name, invite, cred, err)
			}
			sponsors[cred.Sponsor()] = true
		}
	}
	if len(sponsors) != 5 {
		t.Errorf("two named publishers and three invites have the sponsors %v", sponsors)
	}
}
