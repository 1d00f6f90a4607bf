package event

// An AttrType is the type that a schema declares for an attribute.
type AttrType string

// The declarable types. A whole number is an int however it is written, any
// number is a float, and a time is a string that [ParseTime] reads.
const (
	TypeInt    AttrType = "int"
	TypeFloat  AttrType = "float"
	TypeString AttrType = "string"
	TypeBool   AttrType = "bool"
	TypeTime   AttrType = "time"
)

// An Attribute declares the values that one attribute may take.
type Attribute struct {
	Name      string
	Type      AttrType
	Min, Max  Value   // inclusive bounds of a number; the zero Value is no bound
	Values    []Value // if not empty, the only values allowed
	Required  bool    // else it may be missing or null
	MaxLength int     // of a string, in characters; 0 is no bound
}

// A Schema lists the attributes that are declared for a type, as in a relay's policy.
// It must not change once it is in use.
type Schema struct {
	Attributes []Attribute // with distinct names
	Closed     bool        // no other attribute is allowed
}
