package policies

import (
	"encoding"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/weir-relay/weir/internal/spelling"
)

// fieldsOf returns a struct's fields by their keys in a file.
func fieldsOf(t reflect.Type) map[string]reflect.StructField {
	fields := map[string]reflect.StructField{}
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get("toml"), ","); name != "" {
			fields[name] = field
		}
	}
	return fields
}

// isTable reports whether a file writes t as a table.
func isTable(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && !t.Implements(reflect.TypeFor[encoding.TextMarshaler]())
}

// headersWith returns the header of each table that has the key name, looking
// in the tables below t, whose own key is k.
func headersWith(name string, k key, t reflect.Type) []string {
	var headers []string
	for child, field := range fieldsOf(t) {
		table, header := field.Type, "[%s]"
		if table.Kind() == reflect.Slice {
			table, header = table.Elem(), "[[%s]]"
		}
		if !isTable(table) {
			continue
		}
		if _, ok := fieldsOf(table)[name]; ok {
			headers = append(headers, fmt.Sprintf(header, k.child(child)))
		}
		headers = append(headers, headersWith(name, k.child(child), table)...)
	}
	slices.Sort(headers)
	return headers
}

// unknownKey explains why the table at k, of type t, has no key name.
func unknownKey(k key, name string, t reflect.Type) *fault {
	at, known := k.child(name), slices.Sorted(maps.Keys(fieldsOf(t)))
	if t == reflect.TypeFor[typeTable]() && name == "blacklist" {
		return faultf(at, "listings judge connections, which have no type; move these settings to the top-level [blacklist]")
	}
	if name == "extends" {
		return faultf(at, "unknown key here; move it to the top of the file, above every table")
	}
	if guess := closest(name, known); guess != "" {
		return faultf(at, "unknown key; did you mean %q?", guess)
	}
	if headers := headersWith(name, "", reflect.TypeFor[document]()); len(headers) > 0 && t != reflect.TypeFor[attribute]() {
		return faultf(at, "unknown key here; did you mean to put it under %s?", spelling.List(headers, "or"))
	}
	return faultf(at, "unknown key; use %s", spelling.List(known, "or"))
}

// closest returns the word that name is most likely a slip for, or "".
func closest(name string, words []string) string {
	name = strings.ToLower(name[:min(len(name), 64)])
	best, limit := "", min(len(name)/3, 3)+1
	for _, word := range words {
		if d := spelling.Distance(name, word); d < limit {
			best, limit = word, d
		}
	}
	return best
}
