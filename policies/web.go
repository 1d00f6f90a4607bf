package policies

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Web says which pages may call the relay's web port.
type Web struct {
	// Origins of the pages that may call the web port, such as "https://maps.example.org", or "*". A page still needs a password or
	// token.
	Origins []string `toml:"origins"`
}

const anyOrigin = "*"

// Allows reports whether a request may have this Origin header.
func (w Web) Allows(origin string) bool {
	return slices.ContainsFunc(w.Origins, func(allowed string) bool { return allowed == anyOrigin || asSent(allowed) == origin })
}

// asSent writes an origin as a browser does.
func asSent(origin string) string {
	origin = strings.TrimSuffix(strings.ToLower(origin), "/")
	switch {
	case strings.HasPrefix(origin, "https:"):
		return strings.TrimSuffix(origin, ":443")
	case strings.HasPrefix(origin, "http:"):
		return strings.TrimSuffix(origin, ":80")
	default:
		return origin
	}
}

var originForm = regexp.MustCompile(`^[a-z][a-z0-9+.-]*://([a-z0-9_.-]+|\[[0-9a-f:.]+\])(:[0-9]{1,5})?$`)

func (w Web) check(k key) *fault {
	return each(k.child("origins"), w.Origins, func(k key, origin string) *fault {
		_, err := url.Parse(origin)
		return require(k, origin == anyOrigin || err == nil && originForm.MatchString(asSent(origin)),
			`this is not an origin; give a scheme, a whole host in ASCII and any port, with no path, as in "https://maps.example.org", or "*" for every page`)
	})
}
