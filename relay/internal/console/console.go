package console

import (
	"embed"
	"net/http"
	"net/url"
	"path"
	"time"

	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/relay/internal/adminapi"
)

//go:embed web
var embedded embed.FS

// policy lets the page load only its own files, and makes the browser refuse markup made from strings.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Some systems' tables of types would stop a module from loading.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8", ".css": "text/css; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".svg": "image/svg+xml",
}

type console struct {
	*Logins
	calls *adminapi.Router
}

// New returns the handler of everything under [Path].
func New(logins *Logins, calls *adminapi.Router) http.Handler {
	c := &console{logins, calls}
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+Path+"{$}", func(w http.ResponseWriter, r *http.Request) { serveFile(w, r, "index.html") })
	mux.HandleFunc("GET "+Path+"{file}", func(w http.ResponseWriter, r *http.Request) { serveFile(w, r, r.PathValue("file")) })
	mux.HandleFunc("POST "+Path+"sign-in", c.signIn)
	mux.HandleFunc("POST "+Path+"sign-out", c.signOut)
	mux.HandleFunc("POST "+Path+"call/{method}", c.call)
	return c.guard(http.NewCrossOriginProtection().Handler(http.MaxBytesHandler(mux, maxRequest)))
}

func serveFile(w http.ResponseWriter, r *http.Request, name string) {
	text, err := embedded.ReadFile("web/" + name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", contentTypes[path.Ext(name)])
	_, _ = w.Write(text) // the browser has gone
}

func (c *console) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", policy)
		h.Set("X-Frame-Options", "DENY")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Cross-Origin-Opener-Policy", "same-origin")
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("Referrer-Policy", "same-origin")
		h.Set("Cache-Control", "no-store")
		if !c.answersTo((&url.URL{Host: r.Host}).Hostname()) {
			http.Error(w, "The console does not answer to this host name. Use 127.0.0.1, through an SSH tunnel if need be.\n"+
				"Behind a TLS proxy, sign in with `weir console --url https://NAME`.", http.StatusMisdirectedRequest)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// answersTo defeats DNS rebinding: a name counts only while an admin's link or session has it.
func (c *console) answersTo(host string) bool {
	now := time.Now()
	return admin.IsLoopback(host) || c.tickets.hasHost(now, host) || c.sessions.hasHost(now, host)
}
