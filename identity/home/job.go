package home

import (
	"filippo.io/age"

	"github.com/weir-relay/weir/identity"
)

// jobIdentityFile opens the keys of a job's home that could have no other lock.
const jobIdentityFile = "job-identity.txt"

// CreateForJob is [Create] for a short-lived credential. If the user has no age identity and
// nowhere to keep one, the home holds its own.
func CreateForJob(dir string, id *identity.Identity, lock Lock, s Settings, statements []string) error {
	keys := newKeyring(lock)
	source, unknown := keys.source()
	if _, err := keys.recipients(); err == nil || lock.UsePassphrase || len(lock.Recipients) > 0 || unknown == nil && !source.isDefault {
		return create(dir, id, keys, s, statements)
	}
	own, err := age.GenerateX25519Identity()
	if err != nil {
		return err
	}
	d, err := draftFor(dir, id, newKeyring(Lock{Recipients: []string{own.Recipient().String()}}), s, statements)
	if err != nil {
		return err
	}
	d.files[jobIdentityFile] = []byte(own.String() + "\n")
	return d.place(dir)
}
