package home

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/sha256"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/safefile"
)

// devicesDir has the device secret, as the seed of a key, once the relay's key has been replaced.
const devicesDir = "devices"

// DeviceSecret returns the secret from which a relay derives its devices' keys. It comes from the relay's
// first key, so that all copies of a home agree on it. h is nil for a relay without a home.
func (h *Home) DeviceSecret(relayKey ed25519.PrivateKey) ([]byte, error) {
	if h == nil || !exists(h.path(devicesDir, keyFile)) {
		return hkdf.Key(sha256.New, relayKey.Seed(), nil, "weir/1 devices", ed25519.SeedSize)
	}
	kept, err := h.keys.decrypt(h.path(devicesDir, keyFile))
	if err != nil {
		return nil, err
	}
	return kept.Seed(), nil
}

// keepDeviceSecret saves the device secret if the key in sub is the relay's, and is about to give way to next.
func (h *Home) keepDeviceSecret(sub string, next identity.ID) error {
	if sub != h.relaySub() || exists(h.path(devicesDir, keyFile)) {
		return nil
	}
	cred, err := h.readCredential(sub)
	if err != nil || cred.ID() == next || !cred.Has(identity.RoleRelay) {
		return err
	}
	old, err := h.load(sub)
	if err != nil {
		return err
	}
	secret, err := h.DeviceSecret(old.Key)
	if err != nil {
		return err
	}
	if err := safefile.MkdirAll(h.path(devicesDir)); err != nil {
		return cannotWrite(h.path(devicesDir), err)
	}
	return h.writeKey(h.path(devicesDir, keyFile), ed25519.NewKeyFromSeed(secret))
}

// relaySub returns the folder of the identity that a relay runs under.
func (h *Home) relaySub() string {
	if exists(h.path(relayDir)) {
		return relayDir
	}
	return "."
}
