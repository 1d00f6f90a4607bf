package schema

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/internal/bounded"
)

const (
	latestDraft = "https://json-schema.org/draft/2020-12/schema"
	// rootURL stands for a schema with no $id. Its folders leave room for "../".
	rootFolder = "weir://schema/_/_/_/_/_/_/_/_/"
	rootURL    = rootFolder + "_"
)

func withoutRoot(s string) string { return strings.NewReplacer(rootURL, "", rootFolder, "").Replace(s) }

// The library's time and memory grow faster than a schema does, with the number of its
// parts, their pointers and their ids. So those are counted first.
const (
	maxOutlineWork = 3 << 20
	partCost       = 384
	maxNesting     = 100
)

var errParts = errors.New("the schema has too many parts, or nests over 100 deep; keep it to a few thousand, and move what repeats to $defs")

// keywords gives the first draft in which the library reads each keyword. Draft 4 is read as 6.
var keywords = func() map[string]int {
	since := map[string]int{}
	for draft, names := range map[int]string{
		4: "$schema $id id $ref $comment title description default examples example deprecated readOnly writeOnly externalDocs xml " +
			"type nullable enum const minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength pattern format " +
			"items additionalItems minItems maxItems uniqueItems contains properties patternProperties additionalProperties propertyNames " +
			"required minProperties maxProperties dependencies definitions allOf anyOf oneOf not",
		7: "if then else contentEncoding contentMediaType",
		2019: "$defs $anchor $recursiveRef $recursiveAnchor $vocabulary dependentRequired dependentSchemas minContains maxContains " +
			"unevaluatedItems unevaluatedProperties contentSchema",
		2020: "prefixItems $dynamicRef $dynamicAnchor",
	} {
		for name := range strings.FieldsSeq(names) {
			since[name] = draft
		}
	}
	return since
}()

// The keywords that hold a schema or a list of them, and those that hold them by name.
var (
	applicators = strings.Fields("allOf anyOf oneOf not if then else items prefixItems additionalItems contains unevaluatedItems " +
		"additionalProperties propertyNames unevaluatedProperties contentSchema")
	catalogues = strings.Fields("properties patternProperties dependencies dependentSchemas definitions $defs")
)

var draftURL = regexp.MustCompile(`^https?://(?:json-schema\.org/(?:draft-0([467])/|draft/(2019)-09/|draft/2020-12/)?schema|` +
	`spec\.openapis\.org/oas/3\.1/dialect/base)#?$`)

// A part is a schema within a document.
type part struct {
	object
	pointer  jsontext.Pointer
	base     string // the URL that its references start from
	draft    int
	resource bool // it is the root, or has an id
}

func (p part) text(keyword string) string {
	s, _ := p.object[keyword].(string)
	return s
}

// at names one of p's keywords.
func (p part) at(keyword string) string {
	return fmt.Sprintf("%q at %.300s", shorten(keyword), p.pointer.AppendToken(shorten(keyword)))
}

// namedDraft returns the draft that p's $schema names, or 0.
func (p part) namedDraft() (draft int) {
	if name := draftURL.FindStringSubmatch(p.text("$schema")); name != nil {
		draft, _ = strconv.Atoi(cmp.Or(name[1], name[2], "2020"))
	}
	return draft
}

func idKeyword(draft int) string {
	if draft == 4 {
		return "id"
	}
	return "$id"
}

// hidesSiblings reports whether p has a $ref, in a draft that ignores what stands beside one.
func (p part) hidesSiblings() bool { return p.draft < 2019 && p.object["$ref"] != nil }

// A reference is a keyword that names another schema.
type reference struct {
	from                   part
	keyword, url, fragment string
}

func (r reference) String() string {
	return fmt.Sprintf("%s refers to %.200q, which", r.from.at(r.keyword), r.from.text(r.keyword))
}

// An outline lists a document's parts and references, as the library will find them.
type outline struct {
	parts      []part
	resources  map[string]part
	references []reference
	missing    []reference // to other documents
	usesIDs    bool        // else ids and anchors are mere annotations
	work       bounded.Work
}

func outlineOf(root object) (*outline, error) {
	o := &outline{resources: map[string]part{}, work: maxOutlineWork}
	err := o.walk(root, part{base: rootURL, draft: 2020})
	seen := map[jsontext.Pointer]bool{}
	for _, p := range o.parts {
		seen[p.pointer] = true
	}
	// A pointer can make a schema of any value, such as one under OpenAPI's "components".
	for i := 0; i < len(o.references) && err == nil; i++ {
		r := o.references[i]
		in, found := o.resources[r.url]
		if pointer := in.pointer + jsontext.Pointer(r.fragment); found && strings.HasPrefix(r.fragment, "/") && !seen[pointer] {
			target := follow(in.object, jsontext.Pointer(r.fragment))
			if target == nil {
				return nil, fmt.Errorf("%v does not exist; correct it", r)
			}
			seen[pointer], in.pointer = true, pointer
			o.work.Spend(len(o.parts))
			err = o.walk(target, in)
		}
	}
	for _, r := range o.references {
		if _, found := o.resources[r.url]; !found && !isMetaSchema.MatchString(r.url) {
			o.missing = append(o.missing, r)
		}
	}
	if o.usesIDs && !o.work.Spend(len(o.resources)*len(o.parts)/2) {
		return nil, errParts
	}
	return o, err
}

// isMetaSchema matches the URLs of the schemas that the library holds.
var isMetaSchema = regexp.MustCompile(`^https?://json-schema\.org/((draft-0[467]/|draft/20(19-09|20-12)/)?schema$|draft/20(19-09|20-12)/meta/)`)

func (o *outline) walk(v any, p part) error {
	if !o.work.Spend(partCost+len(p.pointer)) || strings.Count(string(p.pointer), "/") > maxNesting {
		return errParts
	}
	if p.object, _ = v.(object); p.object == nil {
		return nil
	}
	err := o.add(&p)
	for _, keyword := range sortedKeys(p.object) {
		child := p
		child.pointer = p.pointer.AppendToken(keyword)
		visit := func(key string, v any) {
			grandchild := child
			grandchild.pointer = child.pointer.AppendToken(key)
			err = cmp.Or(err, o.walk(v, grandchild))
		}
		value := p.object[keyword]
		list, isList := value.([]any)
		switch named, _ := value.(object); {
		case err != nil || keywords[keyword] > p.draft:
		case slices.Contains(catalogues, keyword):
			for _, key := range sortedKeys(named) {
				visit(key, named[key])
			}
		case !slices.Contains(applicators, keyword):
		case isList:
			for i, item := range list {
				visit(strconv.Itoa(i), item)
			}
		default:
			err = o.walk(value, child)
		}
	}
	return err
}

// add takes p with the base and the draft of the part around it, and gives it its own.
func (o *outline) add(p *part) error {
	own := *p
	own.draft = cmp.Or(p.namedDraft(), p.draft)
	id, _, _ := strings.Cut(p.text(idKeyword(own.draft)), "#")
	if own.hidesSiblings() {
		id = ""
	}
	p.resource = id != "" || p.pointer == ""
	if p.resource {
		if p.namedDraft() == 0 && p.object["$schema"] != nil {
			return fmt.Errorf("%s is %.100q; name one draft from 4 to 2020-12, such as %s", p.at("$schema"), p.text("$schema"), latestDraft)
		}
		o.usesIDs = o.usesIDs || p.pointer != "" && own.draft != p.draft
		p.draft, p.base = own.draft, resolve(p.base, id)
		if _, taken := o.resources[p.base]; !taken {
			o.resources[p.base] = *p
		}
	}
	for _, keyword := range []string{"$ref", "$recursiveRef", "$dynamicRef"} {
		if target, ok := p.object[keyword].(string); ok && keywords[keyword] <= p.draft {
			address, fragment, _ := strings.Cut(target, "#")
			fragment, _ = url.PathUnescape(fragment)
			o.references = append(o.references, reference{*p, keyword, resolve(p.base, address), fragment})
			o.usesIDs = o.usesIDs || keyword != "$ref" || address != "" || fragment != "" && fragment[0] != '/' || p.base != o.rootBase(*p)
		}
	}
	o.parts = append(o.parts, *p)
	return nil
}

func (o *outline) rootBase(first part) string {
	if len(o.parts) > 0 {
		return o.parts[0].base
	}
	return first.base
}

// entries returns where checking can start: at the root, and wherever a $dynamicRef may lead.
func (o *outline) entries() []string {
	locations := []string{rootURL}
	for _, p := range o.parts {
		if p.draft == 2020 && p.text("$dynamicAnchor") != "" {
			locations = append(locations, rootURL+"#"+url.PathEscape(string(p.pointer)))
		}
	}
	return locations
}

// resolve leaves it to the library to refuse what is no URL.
func resolve(base, ref string) string {
	from, _ := url.Parse(base)
	to, err := from.Parse(ref)
	if err != nil || from.Opaque != "" && !strings.Contains(ref, ":") {
		return base
	}
	if _, err := url.Parse(to.String()); err != nil {
		return base
	}
	return to.String()
}

// follow returns the value at a pointer, or nil.
func follow(v any, pointer jsontext.Pointer) any {
	for key := range pointer.Tokens() {
		named, _ := v.(object)
		list, _ := v.([]any)
		v = named[key]
		if i, err := strconv.Atoi(key); err == nil && i >= 0 && i < len(list) {
			v = list[i]
		}
	}
	return v
}
