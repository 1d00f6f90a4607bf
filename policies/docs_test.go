package policies

import (
	"fmt"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func reference(t *testing.T) string {
	text, err := os.ReadFile("../docs/policy.md")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestEveryKeyIsDocumented(t *testing.T) {
	sections := strings.Split(reference(t), "\n##")
	var visit func(k key, table reflect.Type)
	visit = func(k key, table reflect.Type) {
		i := slices.IndexFunc(sections, func(section string) bool {
			heading, _, _ := strings.Cut(section, "\n")
			return strings.Contains(heading, fmt.Sprintf("[%s]", k)) || k == "" && heading == " Presets"
		})
		if i < 0 {
			t.Errorf("no section for [%s]", k)
			return
		}
		for name, field := range fieldsOf(table) {
			inner := field.Type
			if inner.Kind() == reflect.Slice || inner.Kind() == reflect.Map {
				inner = inner.Elem()
			}
			if isTable(inner) {
				visit(k.child(name), inner)
			} else if !strings.Contains(sections[i], "`"+name+"`") {
				t.Errorf("%s is not documented", k.child(name))
			}
		}
	}
	visit("", reflect.TypeFor[document]())
}

func TestDocumentedDefaults(t *testing.T) {
	var text string
	header, row := regexp.MustCompile("^ `(\\[\\w+\\])`\n"), regexp.MustCompile("(?m)^\\| `(\\w+)` \\| `([^`]+)` \\|")
	for section := range strings.SplitSeq(reference(t), "\n##") {
		if h := header.FindStringSubmatch(section); h != nil {
			text += h[1] + "\n"
			for _, r := range row.FindAllStringSubmatch(section, -1) {
				text += r[1] + " = " + r[2] + "\n"
			}
		}
	}
	if text == "" || !slices.Equal(mustParse(t, text).TOML(), Default().TOML()) {
		t.Errorf("these are not the defaults:\n%s", text)
	}
}

func TestDocumentedExamplesLoad(t *testing.T) {
	examples := regexp.MustCompile("(?s)```toml\n(.*?)```").FindAllStringSubmatch(reference(t), -1)
	if len(examples) == 0 {
		t.Fatal("no examples found")
	}
	for _, example := range examples {
		if warnings := mustParse(t, example[1]).Warnings(); len(warnings) > 0 {
			t.Errorf("%s\nwarns: %q", example[1], warnings)
		}
	}
}
