package proxy

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/weir-relay/weir/internal/admin"
)

// A Token is what callers must show. Only its hash is kept, so that a comparison tells
// nothing of its length either.
type Token [sha256.Size]byte

var tokenForm = regexp.MustCompile(`^[!-~]{16,1000}$`)

// ParseToken ignores space around the text.
func ParseToken(text string) (Token, error) {
	text = strings.TrimSpace(text)
	if !tokenForm.MatchString(text) {
		return Token{}, errors.New("a token is 16 to 1,000 ASCII characters without spaces; make one with `openssl rand -hex 16`")
	}
	return sha256.Sum256([]byte(text)), nil
}

func (t Token) presentedBy(r *http.Request) bool {
	scheme, text, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	shown := sha256.Sum256([]byte(strings.TrimSpace(text)))
	return subtle.ConstantTimeCompare(shown[:], t[:]) == 1 && strings.EqualFold(scheme, "Bearer")
}

// guard lets through the programs that hold the token, and never a web page.
func guard(token Token, local net.Addr, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		var f *failure
		switch site := r.Header.Get("Sec-Fetch-Site"); {
		// A name that was rebound to loopback still shows in Host. No browser reaches a socket.
		case local.Network() != "unix" && !admin.IsLoopback((&url.URL{Host: r.Host}).Hostname()):
			f = failf(http.StatusForbidden, "cross-site", "the Host header is %.60q; call the proxy as localhost or by a loopback address", r.Host)
		case r.Header["Origin"] != nil, site != "" && site != "none":
			f = failf(http.StatusForbidden, "cross-site", "the proxy does not serve web pages; call it from your server, with no Origin header")
		case !token.presentedBy(r):
			w.Header().Set("WWW-Authenticate", `Bearer realm="weir"`)
			fault := "the token is wrong, or lacks the word Bearer"
			if r.Header.Get("Authorization") == "" {
				fault = "there is no token"
			}
			f = failf(http.StatusUnauthorized, "token", "%s; send the header `Authorization: Bearer TOKEN`, with the token that the proxy named as it started", fault)
		default:
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Connection", "close") // or a stranger could keep it
		refuse(w, f)
	})
}
