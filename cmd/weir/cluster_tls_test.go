package main

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"
)

// certificate returns one that is its own root, for a host and for a client, and its key.
func certificate(t *testing.T, host string) (cert, key string) {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.ParseIP(host)}}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
}

type nkey struct {
	nkeys.KeyPair
	public string
	seed   []byte
}

func newNKey(t *testing.T, kind nkeys.PrefixByte) (k nkey) {
	var err error
	k.KeyPair, err = nkeys.CreatePair(kind)
	must(t, err)
	k.public, _ = k.PublicKey()
	k.seed, _ = k.Seed()
	return k
}

// withCredentials returns the settings of a server under an operator, and a user's file.
func withCredentials(t *testing.T, user nkey) (settings, file string) {
	sign := func(claims jwt.Claims, by nkey) string {
		text, err := claims.Encode(by)
		must(t, err)
		return text
	}
	operator, system, account := newNKey(t, nkeys.PrefixByteOperator), newNKey(t, nkeys.PrefixByteAccount), newNKey(t, nkeys.PrefixByteAccount)
	limits, limited := jwt.NewAccountClaims(account.public), jwt.NewUserClaims(user.public)
	limits.Limits.DiskStorage, limits.Limits.MemoryStorage = jwt.NoLimit, jwt.NoLimit
	limited.Pub.Allow.Add("weir.>", "$JS.>", "_INBOX.>")
	limited.Sub = limited.Pub
	limited.Pub.Allow.Add("$KV.weir-leases.>")
	creds, err := jwt.FormatUserConfig(sign(limited, account), user.seed)
	must(t, err)
	return fmt.Sprintf("operator: %q\nsystem_account: %q\nresolver: MEMORY\nresolver_preload { %[2]s: %q, %s: %q }",
		sign(jwt.NewOperatorClaims(operator.public), operator), system.public, sign(jwt.NewAccountClaims(system.public), operator),
		account.public, sign(limits, operator)), string(creds)
}

func TestClusterJoinsWithCredentialsAndTLS(t *testing.T) {
	t.Parallel()
	for i, flag := range []string{"--nats-creds", "--nats-nkey"} {
		t.Run(flag, func(t *testing.T) {
			first, key, files := 200+10*i, newNKey(t, nkeys.PrefixByteUser), newUser(t)
			settings, secret := fmt.Sprintf("authorization { users: [{nkey: %s}] }", key.public), string(key.seed)
			if flag == "--nats-creds" {
				settings, secret = withCredentials(t, key)
			}
			host, _, _ := net.SplitHostPort(reserve(t, first))
			cert, private := certificate(t, host)
			files.write("cert", cert)
			files.write("key", private)
			files.write("secret", secret)
			in := func(name string) string { return files.dir + "/" + name }
			s := newCluster(t, 1, first, fmt.Sprintf("%s\ntls { cert_file: %q, ca_file: %[2]q, key_file: %q, verify: true }", settings, in("cert"), in("key")))

			flags := [][]string{{flag, in("secret")}, {"--nats-ca", in("cert")}, {"--nats-cert", in("cert"), "--nats-key", in("key")}}
			for without := range flags {
				rest := slices.Concat(slices.Delete(slices.Clone(flags), without, without+1)...)
				s.start("refused", slices.Concat([]string{"weir", "relay", "--home", "p0", "--nats", s.urls[0]}, onFreePort, rest)...).expect(1, "cannot connect to NATS")
			}
			a, b := s.joinBoth(append(slices.Concat(flags...), "--verbose")...)
			live := s.as("p0", b, "sub", "order", "--count", "1")
			live.await(subscribed)
			s.write("one.json", orders(0, 0, 1))
			s.manage(a, "pub", "order", "one.json")
			if live.finish(0); strings.Contains(a.stderr(), "ERROR") || strings.Contains(a.stderr(), string(key.seed)) {
				t.Errorf("%v", a)
			}
		})
	}
}
