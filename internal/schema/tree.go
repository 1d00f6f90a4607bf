package schema

import (
	"bytes"
	"encoding/json"
	"math"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/weir-relay/weir/event"
)

// The library takes JSON as a tree of object, []any, json.Number, string, bool and nil.
type object = map[string]any

// decode takes valid JSON. It rounds the numbers as filters do, and gives each one spelling,
// so that the library never meets one such as 1e999999999.
func decode(text []byte) any {
	v, _ := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	return rounded(v)
}

func rounded(v any) any {
	switch v := v.(type) {
	case object:
		for key, member := range v {
			v[key] = rounded(member)
		}
	case []any:
		for i, element := range v {
			v[i] = rounded(element)
		}
	case json.Number:
		n := event.ParseNumber(string(v))
		text := n.String()
		if f := n.Float(); f == 0 {
			text = "0"
		} else if f == math.Trunc(f) && math.Abs(f) <= 1<<64 && strings.ContainsAny(text, ".e") {
			text = strconv.FormatFloat(f, 'f', 0, 64)
		}
		return json.Number(text)
	}
	return v
}

func isScalar(v any) bool {
	switch v.(type) {
	case object, []any:
		return false
	default:
		return true
	}
}

func encode(v any) string {
	var text strings.Builder
	enc := json.NewEncoder(&text)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(v) // a decoded tree always encodes
	return strings.TrimSuffix(text.String(), "\n")
}

type encoded string

// keyOf returns a map's key for a decoded value, which only equal values share.
func keyOf(v any) any {
	if isScalar(v) {
		return v
	}
	return encoded(encode(v))
}

func setOf(list []any) map[any]bool {
	set := map[any]bool{}
	for _, v := range list {
		set[keyOf(v)] = true
	}
	return set
}
