package relay_test

import (
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc/oidctest"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/client/adminclient"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay"
)

const podRule = `
[[enrolment.oidc]]
id = "pods"
issuer = %q
audience = "weir.test"
claims = { "kubernetes.io/namespace" = "prod-*" }
name = "pod-{kubernetes.io/serviceaccount/name}"
publish = ["quake"]
%s = %q
`

// podToken signs a token such as Kubernetes does, after replacing pairs of texts in it.
func podToken(key ed25519.PrivateKey, issuer string, changes ...string) string {
	claims := fmt.Sprintf(`{"iss":%q,"aud":["weir.test"],"sub":"system:serviceaccount:prod-1:loader","exp":%d,`+
		`"kubernetes.io":{"namespace":"prod-1","serviceaccount":{"name":"loader"}}}`, issuer, time.Now().Unix()+600)
	return oidctest.SignIDToken(key, "k1", "EdDSA", strings.NewReplacer(changes...).Replace(claims))
}

func publishing(key ed25519.PrivateKey) *oidctest.Server {
	return &oidctest.Server{PublicKeys: []oidctest.PublicKey{{PublicKey: key.Public(), KeyID: "k1", Algorithm: "EdDSA"}}}
}

func TestPodsEnrolByTheirClustersTokens(t *testing.T) {
	key, ca := tb.NewKey(t), filepath.Join(t.TempDir(), "ca.pem")
	var fetches atomic.Int32
	provider := publishing(key)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fetches.Add(1)
		provider.ServeHTTP(w, r)
	}))
	defer server.Close()
	provider.SetIssuer(server.URL)
	tb.Check(t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	down := server.URL + "/down"
	policy := fmt.Sprintf(podRule, server.URL, "ca_file", ca) + strings.NewReplacer("pods", "down", "pod-", "down-").Replace(fmt.Sprintf(podRule, down, "ca_file", ca))
	b := tb.StartAtHome(t, tb.Loopback(), policy, relay.NewWithoutStore)
	address, root, ctx := b.Config(b.Identity, "").Relay, b.Identity.Credential.Root(), b.Reach("")
	enrol := func(token string) (*identity.Identity, error) {
		id, _, err := adminclient.EnrollOIDC(ctx, address, root, token, tb.NewKey(t))
		return id, err
	}
	good := podToken(key, server.URL)
	var jobs sync.WaitGroup
	for range 5 {
		jobs.Go(func() {
			id, err := enrol(good)
			if err != nil || id.Credential.Name() != "pod-loader" || !id.Credential.Stranger() || id.Credential.Sponsor() != "invite:oidc-pods" {
				t.Errorf("got %+v, %v", id, err)
			}
		})
	}
	jobs.Wait()
	named, _ := invite(b, "pod-boss", 1)
	_, _, err := adminclient.Enroll(ctx, admin.Token{Address: address, Root: root, Secret: named.Secret}, tb.NewKey(t), nil)
	tb.Check(t, err)
	unsigned := "eyJhbGciOiJub25lIn0." + strings.Split(good, ".")[1] + "."
	for _, c := range []struct {
		token  string
		reason wire.Reason
		says   string
	}{
		{podToken(tb.NewKey(t), server.URL), wire.Untrusted, "does not verify"},
		{unsigned, wire.Untrusted, "not signed"},
		{podToken(key, server.URL, `"exp":`, `"exp":1,"was":`), wire.Expired, "expired"},
		{podToken(key, server.URL, "weir.test", "other.test"), wire.NotGranted, "no rule"},
		{podToken(key, server.URL, "prod-1", "dev"), wire.NotGranted, "no rule"},
		{podToken(key, server.URL+"/other"), wire.NotGranted, "no rule"},
		{podToken(key, server.URL, "loader", "boss"), wire.NotGranted, "taken"},
		{podToken(key, server.URL, `"name"`, `"uid"`), wire.NotGranted, "lacks the claim"},
		{podToken(key, down), wire.Unavailable, "cannot get the keys"},
		{podToken(key, down), wire.Unavailable, "cannot get the keys"},
	} {
		_, err := enrol(c.token)
		wantRefusal(t, err, c.reason, c.says)
	}
	if n := fetches.Load(); n != 3 {
		t.Errorf("the providers were asked %d times, want twice for the keys and once in vain", n)
	}

	// What a relay on the way sees is of no use for a key of its own.
	steps := b.Identity.Credential.Steps()
	sealed, err := admin.SealOIDC(good, tb.NewKey(t).Public().(ed25519.PublicKey), steps[len(steps)-1].Key)
	tb.Check(t, err)
	_, err = b.Greet(&identity.Identity{Key: tb.NewKey(t)}, "", wire.Hello{Time: time.Now(), Enrol: &wire.Enrolment{OIDC: sealed}})
	wantRefusal(t, err, wire.Untrusted, "another key")

	job, err := enrol(good)
	tb.Check(t, err)
	tb.Call(b, admin.Revoke, admin.Target{Target: "pods"})
	_, err = enrol(good)
	wantRefusal(t, err, wire.Revoked, "rule")
	if err := tryPublish(t, b.Config(job, ""), 0); !errors.Is(err, client.ErrRevoked) {
		t.Errorf("a job of a revoked rule got %v", err)
	}
}

func TestAClientWithNoHomeOutlastsItsCredentials(t *testing.T) {
	const issuer = "kubernetes/serviceaccount"
	key, keys := tb.NewKey(t), filepath.Join(t.TempDir(), "keys.json")
	set := httptest.NewRecorder()
	publishing(key).ServeHTTP(set, httptest.NewRequest(http.MethodGet, "/keys", nil))
	tb.Check(t, os.WriteFile(keys, set.Body.Bytes(), 0o600))
	onVirtualClock(t, fmt.Sprintf(podRule, issuer, "keys_file", keys)+`ttl = "1m"`, func(t *testing.T, b *tb.Bed) {
		cfg := b.Config(b.Identity, "")
		cfg.Identity, cfg.OIDC = nil, &client.OIDC{
			Root:  b.Identity.Credential.Root().String(),
			Token: func(context.Context) (string, error) { return podToken(key, issuer), nil },
		}
		c, err := client.Dial(tb.Context(t), cfg)
		tb.Check(t, err)
		for n := range 12 {
			tb.Check(t, c.Publish(tb.Context(t), "quake", tb.Count(n, n+1)[0]))
			time.Sleep(20 * time.Second)
		}
		listed := func() bool {
			return slices.ContainsFunc(tb.Call(b, admin.Holders, admin.None{}), func(h admin.Holder) bool { return h.Name == "pod-loader" })
		}
		if !listed() {
			t.Error("a live job is not listed")
		}
		tb.Check(t, c.Close())
		time.Sleep(2 * time.Minute)
		if listed() {
			t.Error("a job that has ended stays in the register")
		}
	})
}
