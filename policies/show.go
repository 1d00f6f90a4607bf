package policies

import (
	"encoding/json"

	"github.com/pelletier/go-toml/v2"
)

// TOML returns everything in force, defaults included, as a file that parses
// back to the same settings. It holds the zones' names, which can be secret.
func (p *Policy) TOML() []byte {
	text, err := toml.Marshal(document{settings: settings(*p), Types: p.types})
	if err != nil {
		panic(err) // every field is of a type that always encodes
	}
	return text
}

// MarshalJSON returns what [Policy.TOML] does, with the same keys, as JSON.
func (p *Policy) MarshalJSON() ([]byte, error) {
	var tables map[string]any
	if err := toml.Unmarshal(p.TOML(), &tables); err != nil {
		return nil, err
	}
	return json.Marshal(tables)
}
