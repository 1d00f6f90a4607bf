// Package idtoken reads and verifies the OIDC tokens of CI jobs and pods.
//
// It is part of weir's implementation, and its API may change in any release.
package idtoken

import (
	"encoding/base64"
	"errors"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const maxDepth = 8

var errMalformed = errors.New("it is not a JWT")

// Claims returns what a token says, unverified. A nested claim's name has its parents' before it,
// with slashes. An array has a value for each item, and numbers and booleans are as they are written.
func Claims(token string) (map[string][]string, error) {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return nil, errMalformed
	}
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	if err != nil {
		return nil, errMalformed
	}
	claims := map[string][]string{}
	return claims, flatten(claims, "", payload, 0)
}

func flatten(claims map[string][]string, prefix string, object jsontext.Value, depth int) error {
	var members map[string]jsontext.Value
	if depth > maxDepth || json.Unmarshal(object, &members) != nil {
		return errMalformed
	}
	for name, value := range members {
		name = prefix + name
		if value.Kind() == '{' {
			if err := flatten(claims, name+"/", value, depth+1); err != nil {
				return err
			}
			continue
		}
		if _, twice := claims[name]; twice {
			return errors.New("a nested claim has the name of another")
		}
		items := []jsontext.Value{value}
		if value.Kind() == '[' && json.Unmarshal(value, &items) != nil {
			return errMalformed
		}
		claims[name] = texts(items)
	}
	return nil
}

func texts(items []jsontext.Value) (all []string) {
	for _, item := range items {
		var text string
		switch item.Kind() {
		case '0', 't', 'f':
			all = append(all, string(item))
		case '"':
			if json.Unmarshal(item, &text) == nil {
				all = append(all, text)
			}
		}
	}
	return all
}
