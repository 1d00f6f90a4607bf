package home

// CASecret returns the secret from which the relay's CA for TLS is derived.
func (h *Home) CASecret() ([]byte, error) {
	relay, err := h.RelayIdentity()
	if err != nil {
		return nil, err
	}
	return relay.Key.Seed(), nil
}
