package identity

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"time"
)

const protocol = "weir/1"

// TLSConfig returns a configuration for either end of a connection: TLS 1.3
// with the protocol "weir/1", in which both ends prove an Ed25519 key. It uses
// only id.Key.
//
// The handshake accepts any sound key. To learn who the peer is, the caller
// must verify its credential and compare [Credential.Key] with [PeerKey].
func (id *Identity) TLSConfig() (*tls.Config, error) {
	public, err := publicOf(id.Key)
	if err != nil {
		return nil, err
	}
	// The certificate only carries the key; no peer reads the rest.
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "weir"},
		NotBefore: time.Unix(0, 0),
		NotAfter:  time.Unix(lastSecond, 0),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, id.Key)
	if err != nil {
		return nil, fmt.Errorf("making a TLS certificate: %w", err)
	}
	return &tls.Config{
		MinVersion:         tls.VersionTLS13,
		NextProtos:         []string{protocol},
		Certificates:       []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: id.Key}},
		ClientAuth:         tls.RequireAnyClientCert,
		InsecureSkipVerify: true, // trust comes from credentials, not from the web's authorities
		// A resumed session would skip the proof of the key.
		SessionTicketsDisabled: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			_, err := offeredKey(state)
			return err
		},
	}, nil
}

// PeerKey returns the key that the peer proved in a completed handshake.
func PeerKey(state tls.ConnectionState) (ed25519.PublicKey, error) {
	// Until then, the peer may be showing someone else's certificate.
	if !state.HandshakeComplete {
		return nil, errors.New("the peer has not proved its key yet; complete the TLS handshake first")
	}
	return offeredKey(state)
}

func offeredKey(state tls.ConnectionState) (ed25519.PublicKey, error) {
	if state.NegotiatedProtocol != protocol {
		return nil, fmt.Errorf("the peer does not speak %s; check that the address is a weir relay's", protocol)
	}
	if len(state.PeerCertificates) != 1 {
		return nil, fmt.Errorf("the peer sent %d certificates; it must send one, for its own key", len(state.PeerCertificates))
	}
	key, _ := state.PeerCertificates[0].PublicKey.(ed25519.PublicKey)
	if err := checkKey(key); err != nil {
		return nil, fmt.Errorf("the peer's certificate: %w", err)
	}
	return key, nil
}
