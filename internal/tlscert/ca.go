// Package tlscert has the certificates of the ports for devices and browsers: those that a relay
// makes under its own CA, and those that it is given in files.
package tlscert

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"encoding/pem"
	"fmt"
	"math/big"
	"net/netip"
	"strings"
	"time"
)

const (
	caPrefix = "weir relay CA "
	lifetime = 90 * day
	day      = 24 * time.Hour
	// maxCommonName is the bound of RFC 5280.
	maxCommonName = 64
)

// A CA is a relay's own certificate authority. All of it follows from a secret, so every copy of a
// home has the same one, byte for byte.
type CA struct {
	cert           *x509.Certificate
	key, serverKey *ecdsa.PrivateKey
}

// NewCA derives a CA from a secret.
func NewCA(secret []byte) (ca *CA, err error) {
	ca = new(CA)
	if ca.key, err = deriveKey(secret, "ca"); err != nil {
		return nil, err
	}
	if ca.serverKey, err = deriveKey(secret, "server"); err != nil {
		return nil, err
	}
	id, err := keyID(ca.key)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		SerialNumber: new(big.Int).SetBytes(id[:15]),
		Subject:      pkix.Name{CommonName: caPrefix + hex.EncodeToString(id[:8])},
		SubjectKeyId: id,
		NotBefore:    time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC),
		NotAfter:     time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC),
		KeyUsage:     x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
		IsCA:         true, BasicConstraintsValid: true, MaxPathLenZero: true,
	}
	// Without randomness the signature is that of RFC 6979.
	der, err := x509.CreateCertificate(nil, template, template, ca.key.Public(), ca.key)
	if err != nil {
		return nil, err
	}
	ca.cert, err = x509.ParseCertificate(der)
	return ca, err
}

// deriveKey tries again for the one number in four billion that is no P-256 key.
func deriveKey(secret []byte, name string) (key *ecdsa.PrivateKey, err error) {
	for try := range 8 {
		var raw []byte
		if raw, err = hkdf.Key(sha256.New, secret, nil, fmt.Sprintf("weir/1 tls %s %d", name, try), 32); err != nil {
			return nil, err
		}
		if key, err = ecdsa.ParseRawPrivateKey(elliptic.P256(), raw); err == nil {
			break
		}
	}
	return key, err
}

// keyID is the first method of RFC 7093.
func keyID(key *ecdsa.PrivateKey) ([]byte, error) {
	point, err := key.PublicKey.Bytes()
	sum := sha256.Sum256(point)
	return sum[:20], err
}

// PEM returns the CA's certificate.
func (ca *CA) PEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: certificateBlock, Bytes: ca.cert.Raw})
}

// IsCA reports whether text is what [CA.PEM] returns for some relay.
func IsCA(text []byte) bool {
	block, rest := pem.Decode(text)
	if block == nil || len(rest) > 0 {
		return false
	}
	cert, err := x509.ParseCertificate(block.Bytes)
	return err == nil && strings.HasPrefix(cert.Subject.CommonName, caPrefix)
}

// issue makes a server's certificate for host names and addresses.
func (ca *CA) issue(now time.Time, hosts []string) (*tls.Certificate, error) {
	id, err := keyID(ca.serverKey)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:      pkix.Name{CommonName: "weir relay"},
		SubjectKeyId: id,
		NotBefore:    now.Add(-2 * day), // a device's clock may be slow, or on local time
		NotAfter:     now.Add(lifetime),
		KeyUsage:     x509.KeyUsageDigitalSignature,
		ExtKeyUsage:  []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},

		BasicConstraintsValid: true,
	}
	if len(hosts) > 0 && len(hosts[0]) <= maxCommonName {
		template.Subject.CommonName = hosts[0]
	}
	var dotted []string
	for _, host := range hosts {
		addr, err := netip.ParseAddr(host)
		if err != nil {
			template.DNSNames = append(template.DNSNames, host)
			continue
		}
		template.IPAddresses = append(template.IPAddresses, addr.AsSlice())
		if addr.Is4() {
			dotted = append(dotted, host)
		}
	}
	// Mbed TLS before 3.5 looks for an address only among the names.
	template.DNSNames = append(template.DNSNames, dotted...)
	der, err := x509.CreateCertificate(rand.Reader, template, ca.cert, ca.serverKey.Public(), ca.key)
	if err != nil {
		return nil, err
	}
	leaf, err := x509.ParseCertificate(der)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: ca.serverKey, Leaf: leaf}, err
}
