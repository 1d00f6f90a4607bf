package policies

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestSecretFilesAreBesideThePolicy(t *testing.T) {
	dir := t.TempDir()
	file, secret := filepath.Join(dir, "policy.toml"), filepath.Join(dir, "s")
	load := func(path, text string) *Policy {
		t.Helper()
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		p, err := Load(file)
		if err != nil {
			t.Fatal(err)
		}
		return p
	}
	if got := load(file, aKey).Warnings(); len(got) != 1 || !strings.Contains(got[0], secret) {
		t.Errorf("without the secret, the warnings are %q", got)
	}
	if p := load(secret, "x"); len(p.Warnings()) > 0 || p.DNS.Keys[0].SecretFile != secret {
		t.Errorf("the key is %+v, and the warnings %q", p.DNS.Keys[0], p.Warnings())
	}
}
