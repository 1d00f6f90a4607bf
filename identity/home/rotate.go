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
		root, old, err := h.authority(r.Root)
		if err != nil {
			return err
		}
		_, key, err := ed25519.GenerateKey(nil)
		if err != nil {
			return err
		}
		parties, err := reissue(root, key, old, r)
		if err != nil {
			return err
		}
		retired := Retired{ID: old[issuerDir].Credential.ID(), Until: r.Now.Add(r.Overlap).UTC(), Stolen: r.Stolen}
		if r.Stolen {
			retired.Until = r.Now.UTC()
		}
		if err := h.retire(retired); err != nil {
			return err
		}
		if r.Stolen {
			// Whoever took the issuer's key could take the two that lay beside it.
			var taken identity.Revocations
			for _, party := range old {
				taken = taken.With(party.Credential.ID().String())
			}
			if err := h.addRevoked(taken); err != nil {
				return err
			}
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
		oldRoot, old, err := h.authority(r.Root)
		if err != nil {
			return err
		}
		public, root, err := ed25519.GenerateKey(nil)
		if err != nil {
			return err
		}
		succession, err := identity.Succeed(oldRoot, public, r.Now.Add(r.Overlap))
		if err != nil {
			return err
		}
		parties, err := reissue(root, old[issuerDir].Key, old, r)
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
	id := identity.IDOf(root.Public().(ed25519.PublicKey))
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

// authority opens the current root's key, and the identities that [Init] put below it.
func (h *Home) authority(dir string) (ed25519.PrivateKey, map[string]*identity.Identity, error) {
	if !exists(h.path(issuerDir)) {
		return nil, nil, fmt.Errorf("the home %s has no root and issuer of its own; use the one that `weir init` made", h.dir)
	}
	root, err := h.RootKey(dir)
	if err != nil {
		return nil, nil, err
	}
	// Only a root without a successor can name one.
	other, _, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, nil, err
	}
	trial, err := identity.Succeed(root, other, time.Now())
	if err != nil {
		return nil, nil, err
	}
	if _, believed := h.roots.With(time.Now(), []string{trial}); len(believed) == 0 {
		return nil, nil, fmt.Errorf("the root %s has been replaced; name the folder with its successor's key with --root", identity.IDOf(root.Public().(ed25519.PublicKey)))
	}
	parties := map[string]*identity.Identity{}
	for _, sub := range partyDirs {
		if parties[sub], err = h.load(sub); err != nil {
			return nil, nil, err
		}
	}
	return root, parties, nil
}

// reissue gives the old parties' claims a new life, under root and the issuer's key.
func reissue(root, key ed25519.PrivateKey, old map[string]*identity.Identity, r Rotation) (map[string]*identity.Identity, error) {
	credential, err := identity.IssueFromRoot(root, key.Public().(ed25519.PublicKey), issuerLife(old[issuerDir].Credential.Claims(), r.Now))
	if err != nil {
		return nil, err
	}
	issuer := &identity.Identity{Key: key, Credential: credential}
	parties := map[string]*identity.Identity{issuerDir: issuer}
	for _, sub := range []string{".", relayDir} {
		party := &identity.Identity{Key: old[sub].Key}
		if r.Stolen {
			if _, party.Key, err = ed25519.GenerateKey(nil); err != nil {
				return nil, err
			}
		}
		claims := staffLife(old[sub].Credential.Claims(), r.Now)
		if party.Credential, err = issuer.Issue(party.Key.Public().(ed25519.PublicKey), claims); err != nil {
			return nil, err
		}
		parties[sub] = party
	}
	return parties, nil
}

// partyDirs has the relay last: its new credential tells a running relay that all is written.
var partyDirs = []string{issuerDir, ".", relayDir}

func (h *Home) install(parties map[string]*identity.Identity) error {
	// From here on the credentials may be under a root that h has not heard of.
	h, err := h.Reopen()
	if err != nil {
		return err
	}
	for _, sub := range partyDirs {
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
