package home

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"filippo.io/age"
)

func wantProtection(t *testing.T, dir string, lock Lock, part string) {
	t.Helper()
	if got := must(Open(dir, lock)).ProtectedBy(); !strings.Contains(got, part) {
		t.Errorf("%q lacks %q", got, part)
	}
}

func TestDefaultIdentityIsMadeOnce(t *testing.T) {
	newUser(t)
	var wg sync.WaitGroup
	for i := range 8 {
		wg.Go(func() { check(Create(fmt.Sprint(i), newParty(), Lock{}, Settings{})) })
	}
	wg.Wait()
	for i := range 8 {
		check(unlock(fmt.Sprint(i), Lock{}))
	}
	wantProtection(t, "0", Lock{}, "only for this user")
	if got := names(must(os.UserConfigDir()) + "/weir"); got != "age-identity.txt" {
		t.Errorf("the configuration folder holds %s", got)
	}
}

func TestRecipients(t *testing.T) {
	classic, hybrid := must(age.GenerateX25519Identity()), must(age.GenerateHybridIdentity())
	for recipient, secret := range map[string]string{
		classic.Recipient().String(): classic.String(), hybrid.Recipient().String(): hybrid.String(),
	} {
		newUser(t)
		lock := Lock{Recipients: []string{recipient + "\n"}}
		check(Create("home", newParty(), lock, Settings{}))
		wantProtection(t, "home", lock, "recipient")
		wantError(t, unlock("home", Lock{}), "there is no age identity")
		if got := names(os.Getenv("HOME")); got != "" {
			t.Errorf("made %s", got)
		}

		write("right", secret)
		write("wrong", must(age.GenerateX25519Identity()).String())
		write("systemd/weir-age-identity", secret)
		t.Setenv("CREDENTIALS_DIRECTORY", "systemd")
		check(unlock("home", Lock{}))
		t.Setenv("WEIR_AGE_IDENTITY", "wrong")
		wantError(t, unlock("home", Lock{}), "in wrong does not open")
		check(unlock("home", Lock{AgeIdentity: "right"}))
		must(must(Init("own", InitOptions{Lock: Lock{AgeIdentity: "right"}})).Issuer())
	}
}

func TestBadLocks(t *testing.T) {
	newUser(t)
	id := must(age.GenerateX25519Identity())
	write("public", id.Recipient().String())
	for cause, lock := range map[string]Lock{
		"not an age public key":    {Recipients: []string{id.String()}},
		"put it in a file":         {AgeIdentity: id.String()},
		"not an age identity file": {AgeIdentity: "public"},
		"name a readable file":     {AgeIdentity: "missing"},
		"WEIR_PASSPHRASE":          {UsePassphrase: true},
		"choose one":               {UsePassphrase: true, Recipients: []string{id.Recipient().String()}},
	} {
		err := Create("home", newParty(), lock, Settings{})
		if wantError(t, err, cause); strings.Contains(fmt.Sprint(err), id.String()) {
			t.Errorf("the secret is in %q", err)
		}
	}
	if got := names("."); got != "public" {
		t.Errorf("left %s", got)
	}
}

func TestPassphrase(t *testing.T) {
	if testing.Short() {
		t.Skip("scrypt is too slow for -short")
	}
	newUser(t)
	var asked int
	lock := Lock{Passphrase: func() (string, error) { asked++; return "secret", nil }}
	must(must(Init("plain", InitOptions{Lock: lock})).Identity())
	check(Create("home", newParty(), Lock{UsePassphrase: true, Passphrase: func() (string, error) { return "secret", nil }}, Settings{}))
	wantProtection(t, "home", lock, "passphrase")
	if asked != 0 {
		t.Error("asked for a passphrase that was not needed")
	}
	h := must(Open("home", lock))
	must(h.Identity())
	must(h.Identity())
	if asked != 1 {
		t.Errorf("asked %d times", asked)
	}

	wantError(t, unlock("home", Lock{}), "set WEIR_PASSPHRASE")
	t.Setenv("WEIR_PASSPHRASE", "guess")
	wantError(t, unlock("home", Lock{}), "wrong passphrase")
}
