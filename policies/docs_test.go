package policies

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/weir-relay/weir/internal/testing/manual"
)

const referencePage = "../docs/reference/policy.md"

// A reference writes the page's list of keys.
type reference struct {
	strings.Builder
	t        *testing.T
	comments map[string]string // by "Type.Field"
	example  *document         // has a table of each kind, in which to try bad values
	listed   map[string]bool   // the types of the tables so far
}

func TestReference(t *testing.T) {
	page, err := os.ReadFile(referencePage)
	if err != nil {
		t.Fatal(err)
	}
	example := mustParse(t, string(regexp.MustCompile("(?s)```toml\n(.*?)```").FindSubmatch(page)[1]))
	if warnings := example.Warnings(); len(warnings) > 0 {
		t.Errorf("the example warns: %q", warnings)
	}
	documentOf := func(p *Policy) reflect.Value {
		return reflect.ValueOf(&document{settings: settings(*p), Types: p.types}).Elem()
	}
	doc := documentOf(example)
	r := reference{t: t, comments: fieldComments(t), example: doc.Addr().Interface().(*document), listed: map[string]bool{}}
	r.tablesIn("", doc, documentOf(Default()), documentOf(preset("hardened")))
	manual.Check(t, referencePage, r.String())
}

func fieldComments(t *testing.T) map[string]string {
	comments := map[string]string{}
	files, _ := filepath.Glob("*.go") // fails only on a bad pattern
	for _, name := range append(files, "../blacklist/config.go") {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ParseComments)
		if err != nil {
			t.Fatal(err)
		}
		owner := ""
		for node := range ast.Preorder(file) {
			if spec, ok := node.(*ast.TypeSpec); ok {
				owner = strings.Replace(spec.Name.Name, "Policy", "document", 1)
			}
			if f, ok := node.(*ast.Field); ok && f.Tag != nil {
				comments[owner+"."+f.Names[0].Name] = strings.Join(strings.Fields(f.Doc.Text()+f.Comment.Text()), " ")
			}
		}
	}
	return comments
}

// keysOf returns a struct's fields that are tables or lists of tables, or else the others.
func keysOf(t reflect.Type, tables bool) (fields []reflect.StructField) {
	for _, f := range reflect.VisibleFields(t) {
		inner := f.Type
		if inner.Kind() == reflect.Slice || inner.Kind() == reflect.Map {
			inner = inner.Elem()
		}
		f.Tag = reflect.StructTag(strings.Split(f.Tag.Get("toml"), ",")[0]) // now the bare key
		if f.Tag != "" && isTable(inner) == tables {
			fields = append(fields, f)
		}
	}
	return fields
}

// tablesIn writes the tables below k, given its values in the example and two presets.
func (r *reference) tablesIn(k key, example, usual, hardened reflect.Value) {
	for _, f := range keysOf(example.Type(), true) {
		k, header := k.child(string(f.Tag)), "[%s]"
		e, u, h := example.FieldByIndex(f.Index), usual.FieldByIndex(f.Index), hardened.FieldByIndex(f.Index)
		switch f.Type.Kind() {
		case reflect.Slice:
			header, e, u = "[[%s]]", e.Index(0), reflect.New(f.Type.Elem()).Elem()
			if fault := newSource("", nil).decode(k, map[string]any{}, u); fault != nil {
				r.t.Fatal(fault.problem)
			}
			h = u
		case reflect.Map:
			e, u, h = reflect.New(f.Type.Elem()).Elem(), reflect.Zero(f.Type.Elem()), reflect.Zero(f.Type.Elem())
		}
		fmt.Fprintf(r, "\n%s `"+header+"`\n\n", strings.Repeat("#", min(3, 2+strings.Count(string(k), "."))), k)
		if intro := r.comments[example.Type().Name()+"."+f.Name]; intro != "" {
			fmt.Fprintf(r, "%s\n\n", intro)
		}
		r.keys(k, e, u, h)
		r.tablesIn(k, e, u, h)
	}
}

func (r *reference) keys(k key, example, usual, hardened reflect.Value) {
	table := example.Type().Name()
	var brief []string // keys that are explained above
	for _, f := range keysOf(example.Type(), false) {
		var facts []string
		u, h := usual.FieldByIndex(f.Index), hardened.FieldByIndex(f.Index)
		isOptional := u.Kind() == reflect.Pointer || hardened == usual
		if !isOptional || !u.IsZero() {
			facts = append(facts, r.spell(u))
		}
		isBrief := r.listed[table] || strings.HasSuffix(table, "Override")
		if !isBrief && f.Tag != "mode" {
			facts = append(facts, r.rangeOf(example.FieldByIndex(f.Index))...)
		}
		if r.spell(h) != r.spell(u) {
			facts = append(facts, "hardened "+r.spell(h))
		}
		entry := "`" + string(f.Tag) + "`"
		if len(facts) > 0 {
			entry += " (" + strings.Join(facts, "; ") + ")"
		}
		switch meaning := r.comments[table+"."+f.Name]; {
		case isBrief:
			brief = append(brief, entry)
		case meaning != "":
			fmt.Fprintf(r, "- %s: %s\n", entry, meaning)
		case f.Tag == "mode" || f.Tag == "algorithm":
			fmt.Fprintf(r, "- %s\n", entry)
		default:
			r.t.Errorf("%s.%s needs a comment that explains %s to users", table, f.Name, k.child(string(f.Tag)))
		}
	}
	if len(brief) > 0 {
		fmt.Fprintf(r, "As above: %s.\n", strings.Join(brief, ", "))
	}
	r.listed[table] = true
}

func (r *reference) spell(v reflect.Value) string {
	text, err := json.Marshal(v.Interface())
	if err != nil {
		r.t.Fatal(err)
	}
	return "`" + strings.Replace(string(text), "null", "[]", 1) + "`"
}

var (
	advice = regexp.MustCompile(`(?:out of range|not a choice); use (?:a value from |a number )?(.*)`)
	// farBound finds the upper bounds that only prevent overflow, which the page leaves out.
	farBound = regexp.MustCompile(fmt.Sprintf(`^(.*) to (%v|1e\+12|%v|\d+[TP]iB)$`, maxCount, maxAge))
	shorten  = strings.NewReplacer("above 0 and at most 1e+12", ">0", "above 0 and at most ", ">0, ≤", " to ", "–", `"`, "`")
)

// rangeOf returns what validation advises when a field of the example has a bad value, if anything.
func (r *reference) rangeOf(field reflect.Value) []string {
	saved := reflect.New(field.Type()).Elem()
	saved.Set(field)
	defer field.Set(saved)
	if field.Kind() == reflect.Pointer {
		field.Set(reflect.New(field.Type().Elem()))
	}
	switch bad := reflect.Indirect(field); {
	case bad.CanInt():
		bad.SetInt(-1 << 30)
	case bad.CanFloat():
		bad.SetFloat(-1)
	case bad.Kind() == reflect.String:
		bad.SetString("?")
	}
	p := Policy(r.example.settings)
	p.types = r.example.Types
	m := advice.FindStringSubmatch(fmt.Sprint(p.Validate()))
	if m == nil {
		return nil
	}
	return []string{shorten.Replace(farBound.ReplaceAllString(m[1], "≥$1"))}
}
