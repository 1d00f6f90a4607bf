package home

import (
	"cmp"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/weir-relay/weir/identity"
)

const (
	settingsFile   = "settings.toml"
	rootsFile      = "roots.pem"
	keyFile        = "key.age"
	credentialFile = "credential.jwt"

	relayDir  = "relay"
	issuerDir = "issuer"
	rootDir   = "root"

	publicKeyPEM = "PUBLIC KEY"
)

// DefaultAddress is where a relay listens unless told otherwise.
const DefaultAddress = "127.0.0.1:7460"

// ErrNoHome is wrapped by the error of opening a folder that is not a home.
var ErrNoHome = errors.New("no weir home")

// A Home is an opened folder. It is safe for concurrent use.
type Home struct {
	dir        string
	keys       *keyring
	settings   Settings
	roots      identity.Roots
	statements []string
	credential *identity.Credential
}

// Locate returns dir, or else $WEIR_HOME, or else ~/.weir.
func Locate(dir string) (string, error) {
	dir = cmp.Or(dir, os.Getenv("WEIR_HOME"))
	if dir != "" {
		return dir, nil
	}
	user, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("cannot find a place for the home: %w; give --home or set WEIR_HOME", err)
	}
	return filepath.Join(user, ".weir"), nil
}

// Open reads the public parts of the home in dir, or of the default one if dir is
// "". It decrypts nothing, and does not mind an expired credential.
func Open(dir string, lock Lock) (*Home, error) {
	dir, err := Locate(dir)
	if err != nil {
		return nil, err
	}
	if own := filepath.Join(dir, jobIdentityFile); exists(own) {
		lock.AgeIdentity = own
	}
	return open(dir, newKeyring(lock))
}

func open(dir string, keys *keyring) (*Home, error) {
	h := &Home{dir: dir, keys: keys}
	text, err := readText(h.path(settingsFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w in %s; make one with `weir init`, or point --home at one that `weir issue` made", ErrNoHome, dir)
	} else if err != nil {
		return nil, fmt.Errorf("%w; check that --home names a folder that this user can read", err)
	}
	if h.settings, err = parseSettings(text); err != nil {
		return nil, fmt.Errorf("%s: %w", h.path(settingsFile), err)
	}
	anchors, err := ReadRoots(h.path(rootsFile))
	if err != nil {
		return nil, err
	}
	statements, err := h.readWords(statementsFile)
	if err != nil {
		return nil, err
	}
	h.roots, h.statements = anchors.With(time.Now(), statements)
	if h.credential, err = h.readCredential("."); err != nil {
		return nil, err
	}
	return h, nil
}

func (h *Home) path(names ...string) string { return filepath.Join(h.dir, filepath.Join(names...)) }

// Dir returns the home's folder.
func (h *Home) Dir() string { return h.dir }

// Settings returns the settings as they were when the home was opened.
func (h *Home) Settings() Settings { return h.settings }

// Roots returns the home's trust anchors, with their successors and the roots vouched for.
func (h *Home) Roots() identity.Roots { return h.roots }

// Credential returns the home's own credential as it was when the home was opened.
func (h *Home) Credential() *identity.Credential { return h.credential }

// Identity decrypts and returns the home's own identity.
func (h *Home) Identity() (*identity.Identity, error) { return h.load(".") }

// RelayIdentity decrypts and returns the identity that a relay runs under.
func (h *Home) RelayIdentity() (*identity.Identity, error) {
	return h.loadRole(relayDir, identity.RoleRelay)
}

// Issuer decrypts and returns the identity that signs new credentials.
func (h *Home) Issuer() (*identity.Identity, error) {
	return h.loadRole(issuerDir, identity.RoleIssuer)
}

func (h *Home) loadRole(sub string, role identity.Role) (*identity.Identity, error) {
	if _, err := os.Stat(h.path(sub)); !errors.Is(err, fs.ErrNotExist) {
		return h.load(sub)
	}
	if !h.credential.Has(role) {
		return nil, fmt.Errorf("the home %s belongs to %q, which lacks the %s role; use a home made by `weir init` or by `weir issue NAME --role %[3]s`",
			h.dir, h.credential.Name(), role)
	}
	return h.Identity()
}

func (h *Home) load(sub string) (*identity.Identity, error) {
	if id, err := h.loadOnce(sub); err == nil {
		return id, nil
	}
	return h.loadOnce(sub) // another process may have replaced the pair between the two reads
}

func (h *Home) loadOnce(sub string) (*identity.Identity, error) {
	credential, err := h.readCredential(sub)
	if err != nil {
		return nil, err
	}
	key, err := h.keys.decrypt(h.keyPath(sub, credential.ID()))
	if err != nil {
		return nil, err
	}
	if !credential.Key().Equal(key.Public()) {
		return nil, damaged(h.path(sub, keyFile), errors.New("it is not the key of the credential beside it"))
	}
	return &identity.Identity{Key: key, Credential: credential, Roots: h.roots}, nil
}

func (h *Home) readCredential(sub string) (*identity.Credential, error) {
	path := h.path(sub, credentialFile)
	text, err := readText(path)
	if err != nil {
		return nil, damaged(path, err)
	}
	// Mail programs fold long lines.
	credential, err := h.roots.Verify(strings.Join(strings.Fields(text), ""))
	if err != nil {
		return nil, fmt.Errorf("checking %s against %s: %w", path, rootsFile, err)
	}
	return credential, nil
}

// RelayAddress returns the relay to dial: the one in the settings, or else the one last recorded,
// or else the default on loopback. While a relay that has enrolled is down, it is those that it joins.
func (h *Home) RelayAddress() string {
	if join := h.settings.Serve.Join; h.settings.Relay == "" && len(join) > 0 && !exists(h.path(relayDir)) && !h.Running() {
		return strings.Join(join, ",")
	}
	return cmp.Or(h.settings.Relay, h.LastRun().Address, DefaultAddress)
}

// ProtectedBy says in one sentence what opens the home's keys, and how far
// that protects them.
func (h *Home) ProtectedBy() string {
	if exists(h.path(jobIdentityFile)) {
		return "There is no place for this user's age identity, so the home holds its own: whoever can read the folder can use the key until its credential ends."
	}
	return h.keys.describe(h.path(keyFile))
}

// ReadRoots reads a file of roots' public keys, in PEM.
func ReadRoots(path string) (identity.Roots, error) {
	text, err := readText(path)
	if err != nil {
		return identity.Roots{}, damaged(path, err)
	}
	var keys []ed25519.PublicKey
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		parsed, err := x509.ParsePKIXPublicKey(block.Bytes)
		key, _ := parsed.(ed25519.PublicKey)
		if err != nil || block.Type != publicKeyPEM || len(identity.NewRoots(key).Keys()) == 0 {
			return identity.Roots{}, damaged(path, fmt.Errorf("block %d is not a usable Ed25519 public key", len(keys)+1))
		}
		keys = append(keys, key)
	}
	// pem.Decode passes over a broken block in silence.
	if len(keys) == 0 || len(keys) != strings.Count(text, "-----BEGIN") {
		return identity.Roots{}, damaged(path, errors.New("a PEM block is missing or broken"))
	}
	return identity.NewRoots(keys...), nil
}

func encodeRoots(roots identity.Roots) ([]byte, error) {
	var text []byte
	for _, key := range roots.Keys() {
		der, err := x509.MarshalPKIXPublicKey(key)
		if err != nil {
			return nil, err
		}
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: publicKeyPEM, Bytes: der})...)
	}
	return text, nil
}
