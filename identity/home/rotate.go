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
		claims, keys, err := h.openAll()
		if err != nil {
			return err
		}
		root, err := h.currentRoot(r.Root)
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

// nextRootFile has the id of a root whose key is being written outside the home, until the
// rotation is done. It tells that key from any other in the same place.
const nextRootFile = "next-root.txt"

// RotateRoot replaces the home's root, and returns the issuer's credential under the new one.
// If it is cut short, the home still opens, and running it again finishes the job.
func (h *Home) RotateRoot(r Rotation) (next *identity.Credential, err error) {
	if r.RootOut != "" && within(h.dir, r.RootOut) {
		return nil, fmt.Errorf("the folder for the root, %s, is inside the home; choose one elsewhere", r.RootOut)
	}
	err = h.change(func(h *Home) error {
		claims, keys, err := h.openAll()
		if err != nil {
			return err
		}
		root, err := h.handOver(r)
		if err != nil {
			return err
		}
		parties, err := issueAll(r.Now, root, claims, keys)
		if err != nil {
			return err
		}
		next = parties[issuerDir].Credential
		if err := h.install(parties); err != nil {
			return err
		}
		return os.RemoveAll(h.path(nextRootFile))
	})
	return next, err
}

// handOver saves a new root's key, then the succession, and only then drops the old key.
// It leaves out the steps that an interrupted run has taken.
func (h *Home) handOver(r Rotation) (root ed25519.PrivateKey, err error) {
	root = h.unfinishedRoot(r.RootOut)
	if root == nil || !h.hasRootOf(root) {
		old, err := h.currentRoot(r.Root)
		if err == nil && root == nil {
			root, err = h.saveNewRoot(r.RootOut)
		}
		if err != nil {
			return nil, err
		}
		succession, err := identity.Succeed(old, publicOf(root), r.Now.Add(r.Overlap))
		if err != nil {
			return nil, err
		}
		if err := writeFile(h.path(statementsFile), encodeWords(append(slices.Clone(h.statements), succession))); err != nil {
			return nil, err
		}
	}
	if r.RootOut == "" {
		return root, h.settleKey(rootDir, idOf(root))
	}
	return root, os.RemoveAll(h.path(rootDir))
}

// unfinishedRoot returns the key that an interrupted rotation has left in out, or nil.
func (h *Home) unfinishedRoot(out string) ed25519.PrivateKey {
	ids, _ := h.readWords(nextRootFile)
	if out == "" || len(ids) == 0 {
		return nil
	}
	key, err := h.keys.decrypt(filepath.Join(out, keyFile))
	if err != nil || idOf(key).String() != ids[0] {
		return nil
	}
	if _, replaced := h.roots.Ends(idOf(key)); replaced {
		return nil
	}
	return key
}

func (h *Home) saveNewRoot(out string) (ed25519.PrivateKey, error) {
	root := newKey()
	file, err := h.encrypt(root)
	if err != nil {
		return nil, err
	}
	if out == "" {
		return root, writeRoot(h.stagedKey(rootDir, idOf(root)), file)
	}
	if err := writeFile(h.path(nextRootFile), encodeWords([]string{idOf(root).String()})); err != nil {
		return nil, err
	}
	return root, writeRoot(filepath.Join(out, keyFile), file)
}

// currentRoot is [Home.RootKey] for a root that has no successor.
func (h *Home) currentRoot(folder string) (ed25519.PrivateKey, error) {
	root, err := h.RootKey(folder)
	if err != nil {
		return nil, err
	}
	if _, replaced := h.roots.Ends(idOf(root)); replaced {
		return nil, fmt.Errorf("the root %s has been replaced; name the folder with its successor's key with --root", idOf(root))
	}
	return root, nil
}

// openAll opens the claims and keys that [Init] put below the root, by folder.
func (h *Home) openAll() (map[string]identity.Claims, map[string]ed25519.PrivateKey, error) {
	if !exists(h.path(issuerDir)) {
		return nil, nil, fmt.Errorf("the home %s has no root and issuer of its own; use the one that `weir init` made", h.dir)
	}
	claims, keys := map[string]identity.Claims{}, map[string]ed25519.PrivateKey{}
	for _, sub := range identityDirs {
		id, err := h.load(sub)
		if err != nil {
			return nil, nil, err
		}
		claims[sub], keys[sub] = id.Credential.Claims(), id.Key
	}
	return claims, keys, nil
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
