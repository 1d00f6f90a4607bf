package home

import (
	"crypto/ed25519"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/pelletier/go-toml/v2"

	"github.com/weir-relay/weir/identity"
)

// A Rotation is the choices in replacing a home's issuer or root.
type Rotation struct {
	Root    string        // the folder with the root's key; empty is the home
	Overlap time.Duration // for which what is replaced still counts
	Now     time.Time

	Stolen  bool   // the issuer's key is in other hands, so it gets no overlap
	RootOut string // the folder for a new root's key; empty is the home
}

// RotateIssuer replaces the home's issuer, and returns the new one's credential.
// If it is cut short, the home still opens, and running it again finishes the job.
func (h *Home) RotateIssuer(r Rotation) (next *identity.Credential, err error) {
	err = h.change(func(h *Home) error {
		root, claims, keys, err := h.openAll(r.Root)
		if err != nil {
			return err
		}
		retired := Retired{ID: idOf(keys[issuerDir]), Until: r.Now.Add(r.Overlap).UTC(), Stolen: r.Stolen}
		var stolen identity.Revocations
		if r.Stolen {
			retired.Until = r.Now.UTC()
			// Whoever took the issuer's key could take the two that lay beside it.
			for _, key := range keys {
				stolen = stolen.With(idOf(key).String())
			}
			clear(keys)
		}
		delete(keys, issuerDir)
		parties, err := issueAll(r.Now, root, claims, keys)
		if err != nil {
			return err
		}
		if err := h.retire(retired); err != nil {
			return err
		}
		if err := h.addRevoked(stolen); err != nil {
			return err
		}
		next = parties[issuerDir].Credential
		return h.install(parties)
	})
	return next, err
}

// RotateRoot replaces the home's root, and returns the issuer's credential under the new one.
func (h *Home) RotateRoot(r Rotation) (next *identity.Credential, err error) {
	if r.RootOut != "" && within(h.dir, r.RootOut) {
		return nil, fmt.Errorf("the folder for the root, %s, is inside the home; choose one elsewhere", r.RootOut)
	}
	err = h.change(func(h *Home) error {
		oldRoot, claims, keys, err := h.openAll(r.Root)
		if err != nil {
			return err
		}
		root := newKey()
		succession, err := identity.Succeed(oldRoot, publicOf(root), r.Now.Add(r.Overlap))
		if err != nil {
			return err
		}
		parties, err := issueAll(r.Now, root, claims, keys)
		if err != nil {
			return err
		}
		if err := h.handOver(root, succession, r.RootOut); err != nil {
			return err
		}
		next = parties[issuerDir].Credential
		return h.install(parties)
	})
	return next, err
}

// handOver saves a new root's key, then the succession, and only then drops the old key.
func (h *Home) handOver(root ed25519.PrivateKey, succession, out string) error {
	id := idOf(root)
	path := filepath.Join(out, keyFile)
	if out == "" {
		path = h.stagedKey(rootDir, id)
	}
	file, err := h.encrypt(root)
	if err != nil {
		return err
	}
	if err := writeRoot(path, file); err != nil {
		return err
	}
	if err := writeFile(h.path(statementsFile), encodeWords(append(slices.Clone(h.statements), succession))); err != nil {
		return err
	}
	if out == "" {
		return h.settleKey(rootDir, id)
	}
	return os.RemoveAll(h.path(rootDir))
}

// openAll opens the current root's key, and the claims and keys that [Init] put below it, by folder.
func (h *Home) openAll(rootFolder string) (root ed25519.PrivateKey, claims map[string]identity.Claims, keys map[string]ed25519.PrivateKey, err error) {
	if !exists(h.path(issuerDir)) {
		return nil, nil, nil, fmt.Errorf("the home %s has no root and issuer of its own; use the one that `weir init` made", h.dir)
	}
	if root, err = h.RootKey(rootFolder); err != nil {
		return nil, nil, nil, err
	}
	if _, replaced := h.roots.Ends(idOf(root)); replaced {
		return nil, nil, nil, fmt.Errorf("the root %s has been replaced; name the folder with its successor's key with --root", idOf(root))
	}
	claims, keys = map[string]identity.Claims{}, map[string]ed25519.PrivateKey{}
	for _, sub := range identityDirs {
		id, err := h.load(sub)
		if err != nil {
			return nil, nil, nil, err
		}
		claims[sub], keys[sub] = id.Credential.Claims(), id.Key
	}
	return root, claims, keys, nil
}

func idOf(key ed25519.PrivateKey) identity.ID { return identity.IDOf(publicOf(key)) }

// identityDirs has the issuer first, since it signs the others, and the relay last:
// its new credential tells a running relay that all is written.
var identityDirs = []string{issuerDir, ".", relayDir}

func (h *Home) install(parties map[string]*identity.Identity) error {
	// From here on the credentials may be under a root that h has not heard of.
	h, err := h.Reopen()
	if err != nil {
		return err
	}
	for _, sub := range identityDirs {
		if err := h.replace(sub, parties[sub]); err != nil {
			return err
		}
	}
	return nil
}

func (h *Home) retire(issuer Retired) error {
	all, err := h.Retired()
	if err != nil {
		return err
	}
	all = slices.DeleteFunc(all, func(r Retired) bool { return r.ID == issuer.ID && !r.Stolen })
	text, err := toml.Marshal(retiredList{append(all, issuer)})
	if err != nil {
		return err
	}
	return writeFile(h.path(retiredFile), text)
}
