package home

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"filippo.io/age"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
)

// InitOptions are the choices in making a home with [Init].
type InitOptions struct {
	Lock    Lock
	RootOut string    // a folder for the root's key; empty keeps it in the home
	Relay   string    // the relay to dial, for the settings; optional
	Now     time.Time // when the credentials start; zero is the present
}

// Create makes a home for id in dir, which must be new or empty. The statements are
// those that id.Roots rests on; without them a replaced root would never end.
func Create(dir string, id *identity.Identity, lock Lock, s Settings, statements ...string) error {
	return create(dir, id, newKeyring(lock), s, statements)
}

func create(dir string, id *identity.Identity, keys *keyring, s Settings, statements []string) error {
	d, err := draftFor(dir, id, keys, s, statements)
	if err != nil {
		return err
	}
	return d.place(dir)
}

func draftFor(dir string, id *identity.Identity, keys *keyring, s Settings, statements []string) (*draft, error) {
	if len(id.Key) != ed25519.PrivateKeySize || id.Credential == nil || !id.Credential.Key().Equal(id.Key.Public()) {
		return nil, errors.New("cannot make a home without a key and a credential for that key")
	}
	if _, err := id.Roots.Verify(id.Credential.String()); err != nil {
		return nil, fmt.Errorf("the new home would not trust itself: %w", err)
	}
	d, err := newDraft(dir, keys, id.Roots, s)
	if err != nil {
		return nil, err
	}
	if len(statements) > 0 {
		d.files[statementsFile] = encodeWords(statements)
	}
	return d, d.add(".", id)
}

// Init makes a home in dir, which must be new or empty, with a new root, an
// issuer, a relay identity, and an operator as the home's own identity.
func Init(dir string, opts InitOptions) (*Home, error) {
	dir, err := Locate(dir)
	if err != nil {
		return nil, err
	}
	if opts.RootOut != "" && within(dir, opts.RootOut) {
		return nil, fmt.Errorf("the folder for the root, %s, is inside the home; choose one elsewhere, or leave out --root-out", opts.RootOut)
	}
	if opts.Now.IsZero() {
		opts.Now = time.Now()
	}
	root := newKey()
	parties, err := issueAll(opts.Now, root, firstClaims(), nil)
	if err != nil {
		return nil, err
	}
	keys := newKeyring(opts.Lock)
	d, err := newDraft(dir, keys, identity.NewRoots(publicOf(root)), Settings{Relay: opts.Relay})
	if err != nil {
		return nil, err
	}
	for sub, id := range parties {
		if err := d.add(sub, id); err != nil {
			return nil, err
		}
	}
	rootKey, err := identity.EncryptKey(root, d.recipients...)
	if err != nil {
		return nil, err
	}

	if opts.RootOut == "" {
		d.files[filepath.Join(rootDir, keyFile)] = rootKey
	} else {
		d.rootPath, d.rootKey = filepath.Join(opts.RootOut, keyFile), rootKey
	}
	if err := d.place(dir); err != nil {
		return nil, err
	}
	return open(dir, keys)
}

// firstClaims returns what [Init] gives the identities below the root, by the folder of each.
func firstClaims() map[string]identity.Claims {
	everything := []identity.Grant{{Type: event.AnyType, Wide: true}}
	claims := func(name string, roles ...identity.Role) identity.Claims {
		return identity.Claims{Name: name, Roles: roles, Publish: everything, Subscribe: everything}
	}
	return map[string]identity.Claims{
		issuerDir: claims("issuer", identity.RoleRelay, identity.RoleAdmin, identity.RoleIssuer),
		relayDir:  claims("relay", identity.RoleRelay),
		".":       claims("operator", identity.RoleAdmin),
	}
}

// issueAll signs the issuer under root, and the operator and the relay under the issuer. The maps
// are by folder. An identity that has no key in keep gets a new one.
func issueAll(now time.Time, root ed25519.PrivateKey, claims map[string]identity.Claims, keep map[string]ed25519.PrivateKey) (map[string]*identity.Identity, error) {
	all := map[string]*identity.Identity{}
	for _, sub := range identityDirs {
		id, c := &identity.Identity{Key: keep[sub]}, claims[sub]
		if id.Key == nil {
			id.Key = newKey()
		}
		var err error
		if sub == issuerDir {
			c.IssuedAt, c.Expires = now, now.AddDate(10, 0, 0)
			id.Credential, err = identity.IssueFromRoot(root, publicOf(id.Key), c)
		} else {
			// These two renew for a century, since nobody else could let them back in.
			c.IssuedAt, c.Expires, c.RenewUntil = now, now.AddDate(2, 0, 0), now.AddDate(100, 0, 0)
			id.Credential, err = all[issuerDir].Issue(publicOf(id.Key), c)
		}
		if err != nil {
			return nil, err
		}
		all[sub] = id
	}
	return all, nil
}

func newKey() ed25519.PrivateKey {
	_, key, _ := ed25519.GenerateKey(nil) // the system's randomness cannot fail
	return key
}

func publicOf(key ed25519.PrivateKey) ed25519.PublicKey { return key.Public().(ed25519.PublicKey) }

// A draft is a whole home in memory, so that most failures come before any write.
type draft struct {
	files      map[string][]byte
	recipients []age.Recipient

	unpack   func(dir string) error // if set, adds a backup's files, which may be too much to hold
	rootPath string                 // if set, is where rootKey goes, outside the home
	rootKey  []byte
}

func newDraft(dir string, keys *keyring, roots identity.Roots, s Settings) (*draft, error) {
	// Looking now spares the user a passphrase prompt that would lead nowhere.
	if err := CheckVacant(dir); err != nil {
		return nil, err
	}
	settings, err := s.encode()
	if err != nil {
		return nil, err
	}
	anchors, err := encodeRoots(roots)
	if err != nil {
		return nil, err
	}
	d, err := emptyDraft(keys)
	if err != nil {
		return nil, err
	}
	d.files[settingsFile], d.files[rootsFile] = settings, anchors
	return d, nil
}

func emptyDraft(keys *keyring) (*draft, error) {
	recipients, err := keys.recipients()
	if err != nil {
		return nil, err
	}
	d := &draft{files: map[string][]byte{}, recipients: recipients}
	if len(keys.lock.Recipients) > 0 {
		var named []string
		for _, recipient := range recipients {
			named = append(named, fmt.Sprint(recipient))
		}
		d.files[recipientsFile] = encodeWords(named)
	}
	return d, nil
}

func (d *draft) add(sub string, id *identity.Identity) error {
	key, err := identity.EncryptKey(id.Key, d.recipients...)
	if err != nil {
		return err
	}
	d.files[filepath.Join(sub, keyFile)] = key
	d.files[filepath.Join(sub, credentialFile)] = []byte(id.Credential.String() + "\n")
	return nil
}

// within reports whether path is, by its name, dir or below it.
func within(dir, path string) bool {
	dir, dirErr := filepath.Abs(dir)
	path, pathErr := filepath.Abs(path)
	rel, err := filepath.Rel(dir, path)
	return errors.Join(dirErr, pathErr, err) == nil && filepath.IsLocal(rel)
}
