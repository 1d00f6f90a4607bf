package home

import (
	"cmp"
	"crypto/ed25519"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"

	"filippo.io/age"

	"github.com/weir-relay/weir/identity"
)

// A Lock says how a home's keys are encrypted and opened. The zero Lock uses
// the environment, and failing that the user's default age identity.
type Lock struct {
	// AgeIdentity is an age identity file. Empty means $WEIR_AGE_IDENTITY, or
	// else the systemd credential weir-age-identity, or else the default one.
	AgeIdentity string
	// Recipients, when making a home, are the only age keys that will open it.
	Recipients []string
	// Passphrase is called at most once, and only if a key file needs one. If
	// it is nil or returns "", $WEIR_PASSPHRASE is used.
	Passphrase func() (string, error)
	// UsePassphrase, when making a home, encrypts its keys to the passphrase.
	UsePassphrase bool
}

// A keyring is a Lock in use. It remembers the secrets that it has fetched:
// a prompt or a pipe cannot be read twice.
type keyring struct {
	lock       Lock
	passphrase func() (string, error)
	source     func() (identitySource, error)
	identities func() ([]age.Identity, error)
}

func newKeyring(lock Lock) *keyring {
	k := &keyring{lock: lock, passphrase: sync.OnceValues(lock.passphrase), source: sync.OnceValues(lock.source)}
	k.identities = sync.OnceValues(func() ([]age.Identity, error) {
		source, err := k.source()
		if err != nil {
			return nil, err
		}
		return source.read()
	})
	return k
}

func (l Lock) passphrase() (passphrase string, err error) {
	if l.Passphrase != nil {
		if passphrase, err = l.Passphrase(); err != nil {
			return "", err
		}
	}
	passphrase = cmp.Or(passphrase, os.Getenv("WEIR_PASSPHRASE"))
	if passphrase == "" {
		return "", errors.New("a passphrase is needed; type it at a terminal, or set WEIR_PASSPHRASE")
	}
	return passphrase, nil
}

// recipients returns what a new home's keys are encrypted to.
func (k *keyring) recipients() ([]age.Recipient, error) {
	switch {
	case k.lock.UsePassphrase && len(k.lock.Recipients) > 0:
		return nil, errors.New("a key cannot have both a passphrase and recipients; choose one")
	case len(k.lock.Recipients) > 0:
		return parseRecipients(k.lock.Recipients)
	}
	return k.own(k.lock.UsePassphrase)
}

// own returns the recipients of the keyring's own passphrase or age identities.
func (k *keyring) own(byPassphrase bool) ([]age.Recipient, error) {
	if byPassphrase {
		passphrase, err := k.passphrase()
		if err != nil {
			return nil, err
		}
		recipient, err := age.NewScryptRecipient(passphrase)
		return []age.Recipient{recipient}, err
	}

	source, err := k.source()
	if err != nil {
		return nil, err
	}
	if source.isDefault {
		if err := source.create(); err != nil {
			return nil, fmt.Errorf("cannot make the age identity %s: %w; give one with --age-identity", source.path, err)
		}
	}
	identities, err := k.identities()
	if err != nil {
		return nil, err
	}
	var recipients []age.Recipient
	for _, id := range identities {
		switch id := id.(type) {
		case *age.X25519Identity:
			recipients = append(recipients, id.Recipient())
		case *age.HybridIdentity:
			recipients = append(recipients, id.Recipient())
		}
	}
	return recipients, nil
}

func parseRecipients(texts []string) ([]age.Recipient, error) {
	var recipients []age.Recipient
	for i, text := range texts {
		parsed, err := age.ParseRecipients(strings.NewReader(strings.TrimSpace(text)))
		if err != nil {
			// The text is not repeated: it may be a secret key, given by mistake.
			return nil, fmt.Errorf("recipient %d is not an age public key; use the age1… line that `age-keygen -y` prints", i+1)
		}
		recipients = append(recipients, parsed...)
	}
	return recipients, nil
}

// An opener is an age identity that fetches only the secret that a file needs. Without a keyring
// it only notes which kind that is.
type opener struct {
	keys         *keyring
	byPassphrase bool
	noSecret     error
}

func (o *opener) Unwrap(stanzas []*age.Stanza) ([]byte, error) {
	o.byPassphrase = len(stanzas) == 1 && stanzas[0].Type == "scrypt"
	var identities []age.Identity
	if o.keys != nil {
		identities, o.noSecret = o.keys.secrets(o.byPassphrase)
	}
	if o.noSecret != nil {
		return nil, o.noSecret
	}
	for _, id := range identities {
		if fileKey, err := id.Unwrap(stanzas); !errors.Is(err, age.ErrIncorrectIdentity) {
			return fileKey, err
		}
	}
	return nil, age.ErrIncorrectIdentity
}

func (o *opener) open(path string) (ed25519.PrivateKey, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return identity.DecryptKey(f, o)
}

func (k *keyring) secrets(byPassphrase bool) ([]age.Identity, error) {
	if !byPassphrase {
		return k.identities()
	}
	passphrase, err := k.passphrase()
	if err != nil {
		return nil, err
	}
	id, err := age.NewScryptIdentity(passphrase)
	if err != nil {
		return nil, err
	}
	id.SetMaxWorkFactor(20) // as for keys; age would let a backup ask for 4 GiB
	return []age.Identity{id}, nil
}

func (k *keyring) decrypt(path string) (ed25519.PrivateKey, error) {
	o := &opener{keys: k}
	key, err := o.open(path)
	switch wrong := errors.Is(err, age.ErrIncorrectIdentity); {
	case o.noSecret != nil:
		return nil, fmt.Errorf("cannot open %s: %w", path, o.noSecret)
	case wrong && o.byPassphrase:
		return nil, fmt.Errorf("wrong passphrase for %s; try again with the one chosen when the home was made", path)
	case wrong:
		source, _ := k.source()
		return nil, fmt.Errorf("the age identity in %s does not open %s; give the one that the home was made for with --age-identity, or have a home issued with --recipient", source.path, path)
	case err != nil:
		return nil, damaged(path, err)
	}
	return key, nil
}

func byPassphrase(path string) bool {
	var o opener
	_, _ = o.open(path) // it fails, but not before it has read the header
	return o.byPassphrase
}

func (k *keyring) describe(path string) string {
	source, err := k.source()
	switch {
	case byPassphrase(path):
		return "The keys open with the passphrase, which protects a copy of the home for as long as it cannot be guessed, but not against programs that can watch you use it."
	case len(k.lock.Recipients) > 0 || err != nil:
		return "The keys open only with a recipient's age identity, which protects the home on its way there, but not against anyone who can read that identity."
	case source.isDefault:
		return "The keys open only for this user, with the age identity in " + source.path +
			" (back it up), which protects a copy of the home, but not against programs that run as you or anyone who can read both."
	}
	return "The keys open with the age identity in " + source.path + ", which protects a copy of the home, but not against anyone who can read both."
}

// recipientsFile lists the age keys that a home was made for, if they were named.
// A key's file does not reveal them, and its successor must open for them all.
const recipientsFile = "recipients.txt"

// recipients returns what the home's present keys are encrypted to.
func (h *Home) recipients() ([]age.Recipient, error) {
	named, err := h.readWords(recipientsFile)
	switch {
	case err != nil:
		return nil, err
	case len(named) > 0:
		return parseRecipients(named)
	}
	// A mistyped passphrase, or the wrong age identity, must not become the lock.
	if _, err := h.Identity(); err != nil {
		return nil, err
	}
	return h.keys.own(byPassphrase(h.path(keyFile)))
}

func (h *Home) encrypt(key ed25519.PrivateKey) ([]byte, error) {
	recipients, err := h.recipients()
	if err != nil {
		return nil, err
	}
	return identity.EncryptKey(key, recipients...)
}

func (h *Home) writeKey(path string, key ed25519.PrivateKey) error {
	file, err := h.encrypt(key)
	if err != nil {
		return err
	}
	return writeFile(path, file)
}
