package idtoken

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/internal/textfile"
	"github.com/weir-relay/weir/policies"
)

const (
	fetchTimeout = 4 * time.Second // for discovery and the keys together
	maxDocument  = 1 << 20
	maxKeys      = 256
)

func (s source) fetch() ([]jose.JSONWebKey, error) {
	if s.keysFile != "" {
		text, err := textfile.ReadFile(s.keysFile, maxDocument)
		if err != nil {
			return nil, err
		}
		return parseKeys([]byte(text))
	}
	client, err := s.client()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
	defer cancel()
	discovered, err := oidc.NewProvider(oidc.ClientContext(ctx, client), s.issuer)
	if err != nil {
		return nil, err
	}
	var document struct {
		Keys string `json:"jwks_uri"`
	}
	if err := discovered.Claims(&document); err != nil {
		return nil, err
	}
	if !policies.SafeURL(document.Keys) || strings.HasPrefix(s.issuer, "https:") && !strings.HasPrefix(document.Keys, "https:") {
		return nil, fmt.Errorf("its jwks_uri %.100q is not HTTPS", document.Keys)
	}
	// The library's own key set would fetch again for every forged token, and never drop a key.
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, document.Keys, nil)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%.100s answers %s", document.Keys, response.Status)
	}
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, err
	}
	return parseKeys(text)
}

// client follows no redirect, and keeps no connection.
func (s source) client() (*http.Client, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if s.caFile != "" {
		text, err := textfile.ReadFile(s.caFile, maxDocument)
		if err != nil {
			return nil, err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM([]byte(text)) {
			return nil, fmt.Errorf("%s holds no PEM certificate", s.caFile)
		}
	}
	return &http.Client{
		Transport:     limited{&http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, DisableKeepAlives: true, MaxResponseHeaderBytes: 64 << 10}},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}, nil
}

// limited bounds the size of each answer.
type limited struct{ http.RoundTripper }

func (l limited) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := l.RoundTripper.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxDocument)
	}
	return response, err
}

// parseKeys passes over keys of other kinds and uses, as RFC 7517 asks.
func parseKeys(text []byte) (keys []jose.JSONWebKey, _ error) {
	var set struct {
		Keys []jsontext.Value `json:"keys"`
	}
	if err := json.Unmarshal(text, &set); err != nil {
		return nil, fmt.Errorf("its keys are not a JWK set: %w", err)
	}
	for _, text := range set.Keys[:min(len(set.Keys), maxKeys)] {
		var key jose.JSONWebKey
		if key.UnmarshalJSON(text) == nil && key.IsPublic() && key.Use != "enc" {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil, errors.New("it has no public key for signing")
	}
	return keys, nil
}
