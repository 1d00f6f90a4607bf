package home

// CASecret returns the secret from which the relay's CA for TLS is derived. Every copy of the
// home gives the same, also after a restore or a rotation, unless that is for stolen keys.
func (h *Home) CASecret() ([]byte, error) {
	relay, err := h.RelayIdentity()
	if err != nil {
		return nil, err
	}
	// The key in that folder is replaced only after a theft, and the thief must not keep the CA.
	if h.relaySub() == relayDir {
		return relay.Key.Seed(), nil
	}
	return h.DeviceSecret(relay.Key)
}
