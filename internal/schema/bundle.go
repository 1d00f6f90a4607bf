package schema

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/weir-relay/weir/internal/textfile"
)

// maxSearched bounds the files and folders in which an $id is looked for.
const maxSearched = 4096

// Bundle is [Parse] for the text of a file, whose references may lead to other files. It puts
// each of those among the schema's definitions, and returns their paths. It never loads a URL.
func Bundle(text []byte, file string) (_ *Document, bundled []string, err error) {
	b := bundler{file: filepath.Clean(file), files: map[string]string{}}
	for text, err = compactJSON(text); err == nil && len(text) <= MaxSize; text = []byte(encode(b.root)) {
		var o *outline
		b.root = decodeExactly(text)
		if o, err = outlineOf(b.root); err != nil || len(o.missing) == 0 {
			break
		}
		b.keyword = "$defs"
		if o.parts[0].draft < 2019 {
			b.keyword = "definitions"
		}
		err = b.add(o.missing[0], o.parts[0])
	}
	for _, key := range sortedKeys(b.files) {
		if b.files[key] != b.file {
			bundled = union(bundled, []string{b.files[key]})
		}
	}
	if err != nil {
		return nil, nil, printable(err)
	}
	if len(text) > MaxSize && bundled != nil {
		return nil, nil, printable(fmt.Errorf("with %s, %w", strings.Join(bundled, ", "), errSize))
	}
	d, err := Parse(text)
	return d, bundled, err
}

// decodeExactly keeps the spelling of numbers.
func decodeExactly(compact []byte) object {
	v, _ := jsonschema.UnmarshalJSON(bytes.NewReader(compact))
	return v.(object)
}

type bundler struct {
	file    string
	root    object
	keyword string            // under which root has its definitions
	files   map[string]string // by their keys there
}

// add defines the file that r refers to, with r's URL as its id unless it needs its own.
func (b *bundler) add(r reference, root part) error {
	from := b.file
	if tokens := slices.Collect(r.from.pointer.Tokens()); len(tokens) > 1 && tokens[0] == b.keyword {
		from = cmp.Or(b.files[tokens[1]], from)
	}
	file, err := b.locate(r, from)
	if err != nil {
		return err
	}
	s, err := readSchemaFile(file)
	if err != nil {
		return fmt.Errorf("%v cannot be read from %s: %w", r, file, err)
	}
	id := relativeID(r.url, root.base)
	if own := neededID(s); own != "" && own != r.url {
		_, fragment, _ := strings.Cut(r.from.text(r.keyword), "#")
		id, r.from.object[r.keyword] = own, own+"#"+fragment
		if b.files[own] == file || file == b.file {
			return nil
		}
	}
	added := part{object: s}
	added.draft = cmp.Or(added.namedDraft(), root.draft)
	if added.hidesSiblings() { // which would hide the id too
		added.object = object{"allOf": []any{object{"$ref": s["$ref"]}}}
		for keyword, v := range s {
			if keywords[keyword] == 0 || keyword == "$defs" || slices.Contains(annotations, keyword) {
				added.object[keyword] = v
			}
		}
	}
	added.object[idKeyword(added.draft)] = id
	definitions, _ := b.root[b.keyword].(object)
	if definitions == nil {
		definitions = object{}
	} else if definitions[id] != nil {
		return fmt.Errorf("%v is also the name of one of the %s; rename that", r, b.keyword)
	}
	definitions[id], b.root[b.keyword], b.files[id] = added.object, definitions, file
	return nil
}

// neededID returns a file's absolute id if parts of it have ids too, since they find each other by it.
func neededID(s object) string {
	o, err := outlineOf(s)
	if err != nil || len(o.resources) < 2 || strings.HasPrefix(o.parts[0].base, "weir:") {
		return ""
	}
	return o.parts[0].base
}

// relativeID spells a URL as it is from the root, if the root has no URL of its own.
func relativeID(address, root string) string {
	to, _ := url.Parse(address)
	from, _ := url.Parse(root)
	steps, err := filepath.Rel(path.Dir(from.EscapedPath()), to.EscapedPath())
	if err != nil || !strings.HasPrefix(rootURL, to.Scheme+"://"+to.Host+"/") {
		return address
	}
	return filepath.ToSlash(steps)
}

// locate tries the place that a reference has from its file's folder, then a file named as the
// URL's last part, and then one that has the URL as its id.
func (b *bundler) locate(r reference, from string) (string, error) {
	written, _, _ := strings.Cut(r.from.text(r.keyword), "#")
	ref, _ := url.Parse(written)
	base, _ := url.Parse(r.from.base)
	to, _ := url.Parse(r.url)
	folder := filepath.Dir(from)
	near := filepath.Join(folder, path.Base(cmp.Or(to.Path, to.Opaque)))
	if !ref.IsAbs() && !path.IsAbs(ref.Path) {
		near = filepath.Join(folder, filepath.FromSlash(ref.Path))
	} else if steps, err := filepath.Rel(path.Dir(base.Path), to.Path); err == nil && base.Host == to.Host && filepath.IsLocal(steps) {
		near = filepath.Join(folder, steps)
	}
	if !ref.IsAbs() && isFile(near) {
		return near, nil
	}
	for _, file := range []string{near, near + ".json"} {
		if s, _ := readSchemaFile(file); s != nil && (idOf(s) != "" && siteAndName(resolve(r.from.base, idOf(s))) == siteAndName(r.url) || idOf(s) == "" && file != from && file != b.file) {
			return file, nil
		}
	}
	if file := findByID(filepath.Dir(b.file), r.url); file != "" {
		return file, nil
	}
	return "", fmt.Errorf("%v is no file here, and weir loads no URL; save that schema as %s", r, near)
}

// siteAndName leaves out what varies among the URLs of one schema, such as www. and a branch's folder.
func siteAndName(address string) string {
	u, _ := url.Parse(address)
	labels := strings.Split(u.Host, ".")
	return fmt.Sprint(labels[max(0, len(labels)-2):], strings.TrimSuffix(path.Base(u.Path+u.Opaque), ".json"))
}

func idOf(s object) string {
	return strings.TrimSuffix(cmp.Or(part{object: s}.text("$id"), part{object: s}.text("id")), "#")
}

func isFile(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.Mode().IsRegular()
}

// findByID searches a folder and those below it. What it cannot read has no id.
func findByID(folder, id string) (found string) {
	seen := 0
	_ = filepath.WalkDir(folder, func(name string, entry fs.DirEntry, err error) error {
		if seen++; seen > maxSearched || found != "" {
			return fs.SkipAll
		} else if err == nil && entry.IsDir() && name != folder && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "node_modules") {
			return fs.SkipDir
		} else if strings.HasSuffix(name, ".json") && isFile(name) && bytes.Contains(readText(name), []byte(path.Base(id))) {
			if s, _ := readSchemaFile(name); idOf(s) == id {
				found = name
			}
		}
		return nil
	})
	return found
}

func readText(name string) (text []byte) {
	if f, err := os.Open(name); err == nil {
		defer f.Close()
		text, _ = io.ReadAll(textfile.Decode(io.LimitReader(f, MaxText+1)))
	}
	return text
}

// readSchemaFile refuses JSON that is no schema, which a reference might otherwise get published.
func readSchemaFile(name string) (object, error) {
	if !isFile(name) {
		return nil, fs.ErrNotExist
	}
	text, err := compactJSON(readText(name))
	if err != nil {
		return nil, err
	}
	if s := decodeExactly(text); looksLikeSchema(s) {
		return s, nil
	}
	return nil, fmt.Errorf(`it does not look like a schema; if it is one, add "$schema": %q`, latestDraft)
}

func looksLikeSchema(s object) bool {
	if p := (part{object: s}); s["$schema"] != nil {
		return p.namedDraft() != 0
	} else if s["$defs"] != nil || s["definitions"] != nil || follow(s, jsontext.Pointer("/components/schemas")) != nil || formsOfType[p.text("type")] != 0 {
		return true
	}
	// Else it has only keywords, or else only schemas that have a type.
	return !slices.ContainsFunc(sortedKeys(s), func(key string) bool {
		return keywords[key] == 0 && !strings.HasPrefix(key, "x-") && follow(s[key], "/type") == nil
	})
}
