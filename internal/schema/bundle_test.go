package schema_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	utf "golang.org/x/text/encoding/unicode"

	"github.com/weir-relay/weir/internal/schema"
)

func TestBundle(t *testing.T) {
	const small = `"type":"integer","maximum":9}`
	wide, _ := utf.UTF16(utf.LittleEndian, utf.UseBOM).NewEncoder().String(`{"$id":"urn:example:wide",` + small)
	dir := t.TempDir()
	for name, text := range map[string]string{
		"core/small.json":     `{"$id":"https://elsewhere.test/small",` + small,
		"core/old.json":       `{"$schema":"http://json-schema.org/draft-04/schema#","$ref":"#/definitions/a","definitions":{"a":{"$ref":"small.json"}}}`,
		"core/api.json":       `{"components":{"schemas":{"a":{"$ref":"small.json"}}}}`,
		"core/back.json":      `{"anyOf":[{"$ref":"small.json"},{"type":"object","allOf":[{"$ref":"../types/root.json"}]}]}`,
		"core/inner.json":     `{"$id":"https://other.test/a/inner.json","$ref":"/digit","$defs":{"a":{"$id":"https://other.test/digit",` + small + `},"$schema":"https://json-schema.org/draft/2020-12/schema"}`,
		"core/tree.json":      `{"$id":"https://other.test/tree","allOf":[{"$ref":"https://other.test/node"}],"definitions":{"a":{"$id":"node","items":{"$ref":"tree"},` + small + `}}`,
		"core/twice.json":     `{"allOf":[{"$ref":"tree.json"},{"$ref":"tree.json#/allOf/0"}]}`,
		"types/v2/saved.json": `{"$id":"https://example.test/schemas/digit",` + small,
		"types/wide.json":     wide,
		"types/plain.json":    `{` + small,
		"types/local.json":    `{"$id":"/v1/types/local",` + small,
		"types/package.json":  `{"name":"private","token":"hunter2"}`,
		"types/broken.json":   `{`,
	} {
		name = filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			t.Fatal(err)
		} else if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct{ ref, files, fault string }{
		{ref: "../core/small.json", files: "small.json"},
		{ref: "../core/old.json", files: "old.json small.json"},
		{ref: "../core/api.json#/components/schemas/a", files: "api.json small.json"},
		{ref: "../core/inner.json", files: "inner.json"},
		{ref: "../core/twice.json", files: "tree.json twice.json"},
		{ref: "../core/back.json", files: "back.json small.json"},
		{ref: "https://example.test/schemas/digit#", files: "saved.json"},
		{ref: "urn:example:wide", files: "wide.json"},
		{ref: "https://example.test/any/plain.json", files: "plain.json"},
		{ref: "/v1/types/local", files: "local.json"},
		{ref: "https://example.test/absent.json", fault: "loads no URL; save that schema as " + filepath.Join(dir, "types", "absent.json")},
		{ref: "https://example.test/package.json", fault: "loads no URL"},
		{ref: "file://" + filepath.ToSlash(dir) + "/core/small.json", fault: "loads no URL"},
		{ref: "https://other.test/root.json", fault: "loads no URL"},
		{ref: "package.json", fault: "does not look like a schema"},
		{ref: "broken.json", fault: "broken.json: the schema is not valid JSON"},
	} {
		for _, head := range []string{"", `"$id":"https://example.test/main/types/root.json",`, `"$id":"/v1/types/root",`, draft7 + ","} {
			file, text := filepath.Join(dir, "types", "root.json"), "{"+head+`"properties":{"x":{"$ref":"`+c.ref+`"}}}`
			if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
			d, files, err := schema.Bundle([]byte(text), file)
			if wantError(t, text, err, c.fault); err != nil {
				continue
			}
			for i := range files {
				files[i] = filepath.Base(files[i])
			}
			if strings.Join(files, " ") != c.files || strings.Contains(string(d.JSON), filepath.Base(filepath.Dir(dir))) {
				t.Errorf("%s takes %q, and gives %s", text, files, d.JSON)
			}
			s := compile(t, string(d.JSON))
			wantError(t, text, s.Check(parseEvent(t, `{"x":9}`)), "")
			wantError(t, text, s.Check(parseEvent(t, `{"x":10}`)), "above the maximum of 9")
		}
	}
}
