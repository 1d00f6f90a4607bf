package tlscert

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/internal/textfile"
)

const (
	certificateBlock = "CERTIFICATE"
	maxFile          = 1 << 20
	// warnBefore is cut to a quarter of a short-lived certificate's life, since those are renewed late.
	warnBefore = 14 * day
)

type files struct {
	certPath, keyPath string
	cert              atomic.Pointer[tls.Certificate]
	failure           atomic.Pointer[error] // of the last reload
}

// Open reads a certificate with its chain, and its key. An empty keyPath means that one file has both.
// A certificate that has expired is only warned of, so that the relay's other ports still open.
func Open(certPath, keyPath string) (Source, error) {
	f := &files{certPath: certPath, keyPath: cmp.Or(keyPath, certPath)}
	cert, err := f.read()
	if err != nil {
		return nil, err
	}
	f.cert.Store(cert)
	return f, nil
}

func (f *files) Certificate(time.Time) (*tls.Certificate, error) { return f.cert.Load(), nil }

func (f *files) Reload(now time.Time) error {
	cert, err := f.read()
	if err == nil && f.checkDates(now, f.cert.Load().Leaf) == nil {
		err = f.checkDates(now, cert.Leaf)
	}
	if err != nil {
		f.failure.Store(&err)
		return err
	}
	f.cert.Store(cert)
	f.failure.Store(nil)
	return nil
}

func (f *files) Warnings(now time.Time) (warnings []string) {
	leaf := f.cert.Load().Leaf
	if err := f.checkDates(now, leaf); err != nil {
		warnings = append(warnings, err.Error())
	} else if leaf.NotAfter.Sub(now) < min(warnBefore, max(2*day, leaf.NotAfter.Sub(leaf.NotBefore)/4)) {
		warnings = append(warnings, fmt.Sprintf("the TLS certificate from %s expires at %s; renew it, and send the relay SIGHUP", f.certPath, leaf.NotAfter.Format(time.RFC3339)))
	}
	if err := f.failure.Load(); err != nil {
		warnings = append(warnings, fmt.Sprintf("the last reload kept the old TLS certificate: %v", *err))
	}
	return warnings
}

func (f *files) checkDates(now time.Time, leaf *x509.Certificate) error {
	switch {
	case now.After(leaf.NotAfter):
		return fmt.Errorf("the TLS certificate from %s expired at %s; renew it, and send the relay SIGHUP", f.certPath, leaf.NotAfter.Format(time.RFC3339))
	case now.Add(time.Minute).Before(leaf.NotBefore): // its issuer's clock may be a little ahead
		return fmt.Errorf("the TLS certificate from %s is not valid until %s; check this machine's clock", f.certPath, leaf.NotBefore.Format(time.RFC3339))
	}
	return nil
}

func (f *files) read() (*tls.Certificate, error) {
	chain, err := readChain(f.certPath)
	if err != nil {
		return nil, fmt.Errorf("the TLS certificate: %w; give --tls-cert a PEM file with the certificate and its chain", err)
	}
	key, err := readKey(f.keyPath)
	if err != nil {
		return nil, fmt.Errorf("the TLS key: %w; give --tls-key a PEM file with the certificate's key and no passphrase", err)
	}
	at := slices.IndexFunc(chain, func(c *x509.Certificate) bool {
		public, ok := c.PublicKey.(interface{ Equal(crypto.PublicKey) bool })
		return ok && public.Equal(key.Public())
	})
	if at < 0 {
		return nil, fmt.Errorf("the key in %s is not that of the certificate in %s; give --tls-cert and --tls-key files that belong together", f.keyPath, f.certPath)
	}
	cert := &tls.Certificate{PrivateKey: key, Leaf: chain[at]}
	// TLS 1.2 wants each certificate before its issuer, whatever order the file has.
	for len(chain) > 0 {
		next := chain[at]
		cert.Certificate = append(cert.Certificate, next.Raw)
		chain = slices.DeleteFunc(chain, next.Equal)
		at = max(0, slices.IndexFunc(chain, func(c *x509.Certificate) bool { return bytes.Equal(c.RawSubject, next.RawIssuer) }))
	}
	return cert, nil
}

// readBlocks also takes indented lines, files that were joined without a line end, and a file in DER,
// which it returns as one block of the type asDER.
func readBlocks(path, asDER string) (blocks []*pem.Block, _ error) {
	text, err := textfile.ReadFile(path, maxFile)
	if err != nil {
		return nil, err
	}
	const begin = "-----BEGIN"
	if !strings.Contains(text, begin) {
		return []*pem.Block{{Type: asDER, Bytes: []byte(text)}}, nil
	}
	var lines []byte
	for line := range strings.Lines(strings.ReplaceAll(text, begin, "\n"+begin)) {
		lines = append(append(lines, strings.TrimSpace(line)...), '\n')
	}
	for block, rest := pem.Decode(lines); block != nil; block, rest = pem.Decode(rest) {
		blocks = append(blocks, block)
	}
	// pem.Decode passes over a broken block in silence.
	if len(blocks) != strings.Count(text, begin) {
		return nil, fmt.Errorf("%s is damaged or cut short", path)
	}
	return blocks, nil
}

func readChain(path string) (chain []*x509.Certificate, _ error) {
	blocks, err := readBlocks(path, certificateBlock)
	if err != nil {
		return nil, err
	}
	for _, block := range blocks {
		if block.Type != certificateBlock {
			continue
		}
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		chain = append(chain, cert)
	}
	if len(chain) == 0 {
		return nil, fmt.Errorf("%s holds no certificate", path)
	}
	return chain, nil
}

func readKey(path string) (crypto.Signer, error) {
	const keyBlock = "PRIVATE KEY"
	blocks, err := readBlocks(path, keyBlock)
	if err != nil {
		return nil, err
	}
	for _, block := range blocks {
		if block.Type == "ENCRYPTED "+keyBlock || strings.Contains(block.Headers["Proc-Type"], "ENCRYPTED") {
			return nil, fmt.Errorf("%s is encrypted, which `openssl pkey` can undo", path)
		}
		if key, err := parseKey(block.Bytes); err == nil {
			return key, nil
		}
	}
	return nil, fmt.Errorf("%s holds no RSA, ECDSA or Ed25519 private key", path)
}

func parseKey(der []byte) (crypto.Signer, error) {
	if key, err := x509.ParsePKCS1PrivateKey(der); err == nil {
		return key, nil
	}
	if key, err := x509.ParseECPrivateKey(der); err == nil {
		return key, nil
	}
	key, err := x509.ParsePKCS8PrivateKey(der)
	if signer, ok := key.(crypto.Signer); ok {
		return signer, nil
	}
	return nil, cmp.Or(err, errors.ErrUnsupported)
}
