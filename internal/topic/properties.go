package topic

import (
	"encoding/base64"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/event/layout"
)

// A Property is one of a message's user properties.
type Property struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Properties are those of MQTT 5 that travel with a message.
type Properties struct {
	UTF8          bool       `json:"utf8,omitzero"`
	Expiry        *uint32    `json:"expiry,omitzero"` // in seconds
	ContentType   string     `json:"content_type,omitzero"`
	ResponseTopic string     `json:"response_topic,omitzero"`
	Correlation   []byte     `json:"correlation,omitzero"`
	User          []Property `json:"user,omitzero"`
}

// The paths of the properties in an event.
const (
	utf8Path          = layout.Properties + ".utf8"
	expiryPath        = layout.Properties + ".expiry"
	contentTypePath   = layout.Properties + ".content_type"
	responseTopicPath = layout.Properties + ".response_topic"
	correlationPath   = layout.Properties + ".correlation" // in base64
	UserPath          = layout.Properties + ".user"        // an array of [name, value]
)

// IsPropertyPath reports whether a member is one that [Read] takes for a property.
func IsPropertyPath(path string) bool {
	switch path {
	case utf8Path, expiryPath, contentTypePath, responseTopicPath, correlationPath, UserPath:
		return true
	default:
		return false
	}
}

// ErrNotUTF8 refuses a payload that is not what its format indicator says.
var ErrNotUTF8 = errors.New("the payload is not UTF-8, although its format indicator says so; leave that property out")

var (
	errProperty      = errors.New("a property is too long, is not UTF-8, or has a control character or a noncharacter; put such data in the payload")
	errResponseTopic = errors.New("the response topic is no valid topic; leave out wildcards and control characters, and use at most 1,000 bytes")
)

func (p *Properties) isEmpty() bool {
	return !p.UTF8 && p.Expiry == nil && p.ContentType == "" && p.ResponseTopic == "" && p.Correlation == nil && len(p.User) == 0
}

func (u Property) isValid() bool { return isString(u.Name) && isString(u.Value) }

// isReserved holds for the names that only the relay may give, so that subscribers can trust them.
func (u Property) isReserved() bool {
	const prefix = "weir-"
	return len(u.Name) >= len(prefix) && strings.EqualFold(u.Name[:len(prefix)], prefix)
}

// appendMembers appends $mqtt, unless it would be empty.
func (p *Properties) appendMembers(dst, payload []byte) ([]byte, error) {
	switch {
	case p.UTF8 && !utf8.Valid(payload):
		return dst, ErrNotUTF8
	case p.ResponseTopic != "" && CheckName(p.ResponseTopic) != nil:
		return dst, errResponseTopic
	case !isString(p.ContentType) || len(p.Correlation) > maxString || slices.ContainsFunc(p.User, func(u Property) bool { return !u.isValid() }):
		return dst, errProperty
	}
	out := appendMember(dst, 0, layout.Object, layout.Properties, "")
	empty := len(out)
	if p.UTF8 {
		out = appendMember(out, 1, layout.True, utf8Path, "")
	}
	if p.Expiry != nil {
		out = appendMember(out, 1, layout.Number, expiryPath, strconv.FormatUint(uint64(*p.Expiry), 10))
	}
	if p.ContentType != "" {
		out = appendMember(out, 1, layout.String, contentTypePath, p.ContentType)
	}
	if p.ResponseTopic != "" {
		out = appendMember(out, 1, layout.String, responseTopicPath, p.ResponseTopic)
	}
	if p.Correlation != nil {
		out = appendMember(out, 1, layout.String, correlationPath, base64.StdEncoding.EncodeToString(p.Correlation))
	}
	out = appendUser(out, p.User)
	if len(out) == empty {
		return dst, nil
	}
	return out, nil
}

func appendUser(dst []byte, user []Property) []byte {
	list := make([]byte, 0, 256)
	for _, u := range user {
		if !u.isReserved() {
			list = append(layout.AppendQuoted(append(list, ",["...), u.Name), ',')
			list = append(layout.AppendQuoted(list, u.Value), ']')
		}
	}
	if len(list) == 0 {
		return dst
	}
	list[0] = '['
	return appendMember(dst, 1, layout.Array, UserPath, layout.AsString(append(list, ']')))
}

// readProperties leaves out whatever a native publisher has put in $mqtt that MQTT cannot carry.
func readProperties(scratch []byte, e event.Event, members string, payload []byte) (*Properties, []byte) {
	p := new(Properties)
	for i := 0; i < len(members); {
		tag, name, text, end := memberAt(members, i)
		i = end
		switch v := valueOf(tag.Form(), text); {
		case name == utf8Path:
			p.UTF8 = v.Bool() && utf8.Valid(payload)
		case name == expiryPath && v.Kind() == event.KindInt && v.Int() >= 0 && v.Int() <= math.MaxUint32:
			p.Expiry = new(uint32(v.Int()))
		case name == contentTypePath && isString(v.Text()):
			p.ContentType = v.Text()
		case name == responseTopicPath && CheckName(v.Text()) == nil:
			p.ResponseTopic = v.Text()
		case name == correlationPath && v.Kind() == event.KindString:
			out, err := base64.StdEncoding.AppendDecode(slices.Grow(scratch, 1), layout.AsBytes(text))
			if err == nil && len(out)-len(scratch) <= maxString {
				p.Correlation, scratch = out[len(scratch):len(out):len(out)], out
			}
		case name == UserPath:
			p.User = UserProperties(e)
		}
	}
	if p.isEmpty() {
		return nil, scratch
	}
	return p, scratch
}

// UserProperties returns those that MQTT subscribers get with an event.
func UserProperties(e event.Event) (user []Property) {
	list, _ := e.Field(UserPath)
	for pair := range list.Elements() {
		var texts [2]string
		n, valid := 0, true
		for element := range pair.Elements() {
			valid = valid && n < len(texts) && element.Form() == layout.String
			texts[n%len(texts)] = element.Value().Text()
			n++
		}
		if u := (Property{texts[0], texts[1]}); valid && n == len(texts) && u.isValid() && !u.isReserved() {
			user = append(user, u)
		}
	}
	return user
}
