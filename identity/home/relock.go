package home

import (
	"crypto/ed25519"

	"filippo.io/age"

	"github.com/weir-relay/weir/identity"
)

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
