package identity

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"
	"filippo.io/age/armor"

	"github.com/weir-relay/weir/internal/testing/external"
)

func unarmor(file []byte) []byte { return must(io.ReadAll(armor.NewReader(bytes.NewReader(file)))) }

func TestKeyFile(t *testing.T) {
	id := must(age.GenerateHybridIdentity())
	file := must(EncryptKey(rootKey, id.Recipient()))
	mailed := "\ufeff" + strings.ReplaceAll(string(file), "\n", "\r\n") + "\r\n\r\n"
	for _, form := range []string{string(file), string(unarmor(file)), mailed} {
		if key, err := DecryptKey(strings.NewReader(form), id); err != nil || !key.Equal(rootKey) {
			t.Errorf("%.30q: %v", form, err)
		}
	}
	_, err := DecryptKey(bytes.NewReader(file), must(age.GenerateHybridIdentity()))
	if _, ok := errors.AsType[*age.NoIdentityMatchError](err); !ok {
		t.Errorf("with the wrong identity: %v", err)
	}
}

func TestDecryptKeyRefuses(t *testing.T) {
	recipient, id := must(age.NewScryptRecipient("secret")), must(age.NewScryptIdentity("secret"))
	recipient.SetWorkFactor(2)
	file := string(unarmor(must(EncryptKey(rootKey, recipient))))
	must(DecryptKey(strings.NewReader(file), id))
	var empty bytes.Buffer
	must(age.Encrypt(&empty, recipient)).Close()

	for cause, r := range map[string]io.Reader{
		"work factor":     strings.NewReader(strings.Replace(file, " 2\n", " 21\n", 1)),
		"at most":         rand.Reader,
		"payload":         strings.NewReader(file[:len(file)-1]),
		"does not hold":   &empty,
		"not an age file": strings.NewReader("AGE-SECRET-KEY-1\n"),
	} {
		_, err := DecryptKey(r, id)
		wantError(t, err, cause)
	}
}

func TestAgeProgramOpensKeyFiles(t *testing.T) {
	external.Program(t, "age", "age")
	run := func(stdin []byte, args ...string) []byte {
		cmd := exec.CommandContext(t.Context(), "age", args...)
		cmd.Stdin, cmd.Stderr = bytes.NewReader(stdin), t.Output()
		return must(cmd.Output())
	}
	id, path := must(age.GenerateX25519Identity()), filepath.Join(t.TempDir(), "identity")
	if err := os.WriteFile(path, []byte(id.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	plain := run(must(EncryptKey(rootKey, id.Recipient())), "-d", "-i", path)
	if !bytes.HasPrefix(plain, []byte("-----BEGIN PRIVATE KEY-----\n")) {
		t.Fatalf("age gave %q", plain)
	}
	if !must(DecryptKey(bytes.NewReader(run(plain, "-r", id.Recipient().String())), id)).Equal(rootKey) {
		t.Error("the key changed on its way through age")
	}
}

// plainLock leaves the file key in the open, so that every fuzzing process can use the seeds.
type plainLock struct{}

func (plainLock) Wrap(fileKey []byte) ([]*age.Stanza, error) {
	return []*age.Stanza{{Type: "plain", Body: fileKey}}, nil
}

func (plainLock) Unwrap(stanzas []*age.Stanza) ([]byte, error) {
	if len(stanzas) == 0 {
		return nil, age.ErrIncorrectIdentity
	}
	return stanzas[0].Body, nil
}

func FuzzDecryptKey(f *testing.F) {
	file := must(EncryptKey(rootKey, plainLock{}))
	f.Add(file)
	f.Add(unarmor(file))
	f.Fuzz(func(t *testing.T, file []byte) {
		if key, err := DecryptKey(bytes.NewReader(file), plainLock{}); err == nil && !key.Equal(rootKey) {
			t.Fatal("a changed file gave another key")
		}
	})
}
