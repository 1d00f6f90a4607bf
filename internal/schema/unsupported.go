package schema

const (
	oneItemSchema = `give "items" one schema for every item, with minItems and maxItems`
	useSubtypes   = "remove it, or make a subtype for each case"
	usePointers   = `remove it, and refer to schemas as "#/$defs/name"`
	useAdditional = "remove it, or use additionalProperties"
	justRemove    = "remove it, and check that in the subscriber"
)

// fixes says what to do about the keywords of JSON Schema and OpenAPI that are left out.
var fixes = map[string]string{
	"prefixItems": oneItemSchema, "additionalItems": oneItemSchema, "unevaluatedItems": oneItemSchema,
	"if": useSubtypes, "then": useSubtypes, "else": useSubtypes, "discriminator": useSubtypes,
	"dependencies": useSubtypes, "dependentRequired": useSubtypes, "dependentSchemas": useSubtypes,
	"$anchor": usePointers, "$dynamicAnchor": usePointers, "$dynamicRef": usePointers,
	"$recursiveAnchor": usePointers, "$recursiveRef": usePointers,
	"patternProperties": useAdditional, "unevaluatedProperties": useAdditional, "propertyNames": useAdditional,
	"multipleOf": justRemove, "uniqueItems": justRemove, "contains": justRemove, "minContains": justRemove,
	"maxContains": justRemove, "minProperties": justRemove, "maxProperties": justRemove, "contentSchema": justRemove,
	"not":         "remove it, or list what is allowed",
	"$vocabulary": "remove it",
	"components":  `move its schemas to $defs, and refer to them as "#/$defs/name"`,
}

var supported = []string{
	"$comment", "$defs", "$id", "$ref", "$schema", "additionalProperties", "allOf", "anyOf", "const", "default",
	"definitions", "deprecated", "description", "enum", "examples", "exclusiveMaximum", "exclusiveMinimum", "format",
	"items", "maxItems", "maxLength", "maximum", "minItems", "minLength", "minimum", "nullable", "oneOf", "pattern",
	"properties", "required", "title", "type",
}

// unsupported refuses k, unless it is one of the idle uses that generators write.
func (t *translator) unsupported(k *node) *shape {
	switch {
	case k.key == "uniqueItems" && k.kind == 'f':
	case k.key == "propertyNames" && len(k.children) == 1 && k.text("type") == "string":
	case k.key == "not" && k.kind == '{' && len(k.children) == 0:
		return noValue
	case fixes[k.key] != "":
		t.faults.add(k, "is not supported; %s", fixes[k.key])
	default:
		if guess, near := nearest(&t.work, k.key, supported); near {
			t.faults.add(k, "is not a keyword; did you mean %q?", guess)
		} else {
			t.faults.add(k, `is not a keyword; put an attribute under "properties", or start a note of your own with "x-"`)
		}
	}
	return nil
}
