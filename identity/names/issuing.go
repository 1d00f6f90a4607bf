package names

import (
	"path/filepath"
	"time"
)

const (
	issuingPrefix = "issuing:"
	// issuingTime covers a prompt for a passphrase, and is how long a killed `weir issue` keeps a name.
	issuingTime = 10 * time.Minute
)

// A TakenError says why a name cannot be given.
type TakenError struct{ error }

// Reserve keeps a free name for the home that is about to be made in dir, so that no lock is held
// meanwhile. To end that, add the returned entry.
func (b *Book) Reserve(name, dir string, s Standing) (release Entry, _ error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return release, err
	}
	release = Entry{Name: name, Holder: issuingPrefix + filepath.ToSlash(dir)}
	unlock, err := b.Lock()
	defer unlock()
	if err != nil {
		return release, err
	}
	if err := b.CheckFree(name, release.Holder, s); err != nil {
		return release, TakenError{err}
	}
	_ = b.Add(Entry{Name: name, Holder: release.Holder, Until: s.Now.Add(issuingTime)}) // a home that is read-only can still issue
	return release, nil
}
