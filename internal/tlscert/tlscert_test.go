package tlscert

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var (
	testCA = must(NewCA([]byte("a secret")))
	start  = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
)

// Devices in the field trust the CA, so no release may derive another.
func TestASecretAlwaysGivesTheSameCA(t *testing.T) {
	if got := fmt.Sprintf("%.8x", sha256.Sum256(testCA.PEM())); got != "a56b0b2777bba1bd" {
		t.Errorf("the CA's hash is %s", got)
	}
	if other := must(NewCA([]byte("another"))); other.key.Equal(testCA.key) || other.cert.Subject.CommonName == testCA.cert.Subject.CommonName {
		t.Error("two secrets gave the same key or name")
	}
}

func TestTheOwnCertificateStaysValidForItsHosts(t *testing.T) {
	source, roots := testCA.Source([]string{"", "Bücher.example.", "2001:db8::1", "::"}), x509.NewCertPool()
	roots.AppendCertsFromPEM(testCA.PEM())
	// The clock starts unset, runs for years, and is set back.
	for _, now := range []time.Time{time.Date(2001, 1, 1, 0, 0, 0, 0, time.UTC), start, start.Add(89 * day), start.AddDate(20, 0, 0), start} {
		leaf := must(source.Certificate(now)).Leaf
		for host, valid := range map[string]bool{
			"xn--bcher-kva.example": true, "2001:db8::1": true, "localhost": true, "127.0.0.1": true, "::1": true, must(os.Hostname()): true, "other.example": false,
		} {
			for _, device := range []time.Time{now.Add(-day), now.Add(30 * day)} {
				if _, err := leaf.Verify(x509.VerifyOptions{DNSName: host, Roots: roots, CurrentTime: device}); (err == nil) != valid {
					t.Errorf("%s at %v: %v", host, device, err)
				}
			}
		}
	}
}

func encode(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func save(t *testing.T, path, text string) string {
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestFilesAreReadAsUsersSaveThem(t *testing.T) {
	leaf, keyDER := must(testCA.issue(start, []string{"a.example"})).Leaf, must(x509.MarshalPKCS8PrivateKey(testCA.serverKey))
	cert, ca, key := encode(certificateBlock, leaf.Raw), string(testCA.PEM()), encode("PRIVATE KEY", keyDER)
	otherKey := encode("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(testCA.key)))
	utf16 := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder()
	dir := t.TempDir()
	for name, c := range map[string]struct{ cert, key, fault string }{
		"one file":       {cert: key + cert + ca},
		"chain first":    {cert: ca + cert, key: key},
		"Windows":        {cert: must(utf16.String(strings.ReplaceAll(cert, "\n", "\r\n"))), key: "\ufeff" + key},
		"joined":         {cert: strings.TrimSpace(cert) + ca, key: strings.TrimSpace(key)},
		"indented":       {cert: "subject=a\n  " + strings.ReplaceAll(cert, "\n", "\n  "), key: key},
		"DER":            {cert: string(leaf.Raw), key: string(keyDER)},
		"from ecparam":   {cert: cert, key: encode("EC PARAMETERS", []byte{6, 0}) + encode("EC PRIVATE KEY", must(x509.MarshalECPrivateKey(testCA.serverKey)))},
		"another's key":  {cert: cert, key: otherKey, fault: "is not that of the certificate"},
		"swapped":        {cert: key, key: cert, fault: "holds no certificate"},
		"no key":         {cert: cert, fault: "holds no RSA"},
		"encrypted":      {cert: cert, key: encode("ENCRYPTED PRIVATE KEY", []byte{1}), fault: "is encrypted"},
		"half the chain": {cert: cert + ca[:100], key: key, fault: "cut short"},
	} {
		keyPath := ""
		if c.key != "" {
			keyPath = save(t, filepath.Join(dir, "key"), c.key)
		}
		source, err := Open(save(t, filepath.Join(dir, "cert"), c.cert), keyPath)
		if c.fault != "" || err != nil {
			if c.fault == "" || !strings.Contains(fmt.Sprint(err), c.fault) {
				t.Errorf("%s: got %v, want %q", name, err, c.fault)
			}
			continue
		}
		if chain := must(source.Certificate(start)).Certificate; !bytes.Equal(chain[0], leaf.Raw) || len(chain) != 1+strings.Count(c.cert, ca) {
			t.Errorf("%s: the chain of %d is wrong", name, len(chain))
		}
	}
}

func TestABadReloadKeepsTheCertificateAndIsWarnedOf(t *testing.T) {
	path := filepath.Join(t.TempDir(), "both.pem")
	issue := func(at time.Time) *tls.Certificate {
		cert := must(testCA.issue(at, []string{"a.example"}))
		save(t, path, encode(certificateBlock, cert.Leaf.Raw)+encode("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(cert.PrivateKey))))
		return cert
	}
	first := issue(start)
	source := must(Open(path, ""))
	check := func(now time.Time, want *tls.Certificate, warning string) {
		t.Helper()
		got := strings.Join(source.Warnings(now), "\n")
		if !must(source.Certificate(now)).Leaf.Equal(want.Leaf) || !strings.Contains(got, warning) || warning == "" && got != "" {
			t.Errorf("the certificate is wrong, or the warnings %q lack %q", got, warning)
		}
	}
	check(start.Add(75*day), first, "")
	check(start.Add(77*day), first, "expires at 2030-04-01")
	check(start.Add(91*day), first, "expired at 2030-04-01")
	for fault, spoil := range map[string]func(){
		"malformed": func() { save(t, path, "") }, "expired": func() { issue(start.Add(-100 * day)) }, "not valid until": func() { issue(start.Add(10 * day)) },
	} {
		spoil()
		if source.Reload(start) == nil {
			t.Errorf("reloaded one that is %s", fault)
		}
		check(start, first, fault)
	}
	second := issue(start)
	if err := source.Reload(start); err != nil {
		t.Error(err)
	}
	check(start, second, "")
}
