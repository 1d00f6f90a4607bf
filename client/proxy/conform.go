package proxy

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"mime"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/event"
)

var attributeName = regexp.MustCompile(`^[a-z0-9]+$`)

// textMembers are those that the specification defines as strings, with what each must be.
var textMembers = map[string]struct {
	want  string
	holds func(string) bool
}{
	"id":      {"a string that is not blank", notBlank},
	"type":    {"a string that is not blank", notBlank},
	"subject": {"a string that is not blank", notBlank},
	"source": {"a URI such as /sensors/7", func(s string) bool {
		u, err := url.Parse(s)
		return err == nil && notBlank(s) && notBlank(u.String())
	}},
	"dataschema": {"an absolute URI such as https://example.com/quake.json", func(s string) bool {
		u, err := url.Parse(s)
		return err == nil && u.IsAbs()
	}},
	"time": {"a time such as 2026-01-31T12:00:00Z", func(s string) bool {
		_, err := time.Parse(time.RFC3339, s)
		_, filterable := event.String(s).Time()
		return err == nil && filterable && !strings.Contains(s, ",")
	}},
	"datacontenttype": {"a media type such as application/json", func(s string) bool {
		_, _, err := mime.ParseMediaType(s)
		return err == nil
	}},
	"data_base64": {"one line in the standard alphabet, with padding", func(s string) bool {
		_, err := base64.StdEncoding.DecodeString(s)
		return err == nil && !strings.ContainsAny(s, "\r\n")
	}},
}

func notBlank(s string) bool { return strings.TrimSpace(s) != "" }

func hasSpecVersion(e event.Event) bool { return e.Get("specversion").Text() == "1.0" }

func badAttribute(name string) error {
	return fmt.Errorf("%.40q cannot be a CloudEvents attribute; use a-z and 0-9 in its name, and put objects in data", name)
}

// conform says why e breaks the rules of CloudEvents. It returns a valid event as it is, but for
// two members that the Go SDK cannot read when they are null.
func conform(e event.Event) (event.Event, error) {
	m, err := membersOf(e)
	if err != nil {
		return e, err
	}
	for _, name := range []string{"id", "source", "type"} {
		if m[name] == nil || m[name].Kind() == 'n' || string(m[name]) == `""` {
			return e, fmt.Errorf("the CloudEvent has no %[1]s; give it as a string, or in binary mode as the header ce-%[1]s", name)
		}
	}
	changed := false
	for _, name := range slices.Sorted(maps.Keys(m)) {
		if m[name].Kind() == 'n' && (name == "datacontenttype" || name == "data_base64") {
			delete(m, name)
			changed = true
		} else if err := checkMember(name, m[name], e.Get(name).Text()); err != nil {
			return e, err
		}
	}
	contentType := e.Get("datacontenttype").Text()
	switch media, _, _ := mime.ParseMediaType(contentType); {
	case m["data"] != nil && m["data_base64"] != nil:
		return e, errors.New("the CloudEvent has both data and data_base64; leave one out")
	case m.hasStructuredData() && contentType != "" && !isJSON(media):
		return e, fmt.Errorf("the CloudEvent's data must be a string, since its datacontenttype %.60q is not JSON; mend either", media)
	case changed:
		return m.event()
	}
	return e, nil
}

func (m members) hasStructuredData() bool {
	return m["data"] != nil && m["data"].Kind() != '"' && m["data"].Kind() != 'n'
}

// forGoSDK returns a CloudEvent with its data in base64, if that is JSON under a type such as
// application/geo+json. The Go SDK takes such data for a string, and fails. Otherwise it returns nil.
func forGoSDK(e event.Event) jsontext.Value {
	written, _, _ := strings.Cut(e.Get("datacontenttype").Text(), ";")
	if written == "application/json" || written == "text/json" || !isJSON(strings.ToLower(strings.TrimSpace(written))) || !hasSpecVersion(e) {
		return nil
	}
	m, err := membersOf(e)
	if err != nil || !m.hasStructuredData() {
		return nil
	}
	m["data_base64"], _ = json.Marshal([]byte(m["data"])) // bytes always have a form
	delete(m, "data")
	text, _ := json.Marshal(m, json.Deterministic(true)) // they were read from JSON
	return text
}

// checkMember takes a member's value, and its text if that is a string.
func checkMember(name string, value jsontext.Value, text string) error {
	rule, defined := textMembers[name]
	switch kind := value.Kind(); {
	case !defined && !attributeName.MatchString(name):
		return badAttribute(name)
	case name == "data":
		return checkNumbers(value)
	case kind == 'n':
	case defined && (kind != '"' || !rule.holds(text)):
		return fmt.Errorf("the CloudEvent's %s is %.40s; write %s", name, value, rule.want)
	case kind != '"' && kind != 't' && kind != 'f':
		if n, err := strconv.ParseFloat(string(value), 64); err != nil || n != float64(int32(n)) {
			return fmt.Errorf("the CloudEvent's extension %.40s is %.40s; write a string, a boolean or an integer of 32 bits, or put it in data", name, value)
		}
	}
	return nil
}

// checkNumbers refuses the numbers that overflow in the Go SDK, which reads one that starts with 0 in 32 bits.
func checkNumbers(data jsontext.Value) error {
	tokens := jsontext.NewDecoder(bytes.NewBuffer(data))
	for token, err := tokens.ReadToken(); err == nil; token, err = tokens.ReadToken() {
		if token.Kind() != '0' {
			continue
		}
		text, bits := token.String(), 64
		if text[0] == '0' {
			bits = 32
		}
		if _, err := strconv.ParseFloat(text, bits); err != nil {
			return fmt.Errorf("the CloudEvent's data has the number %.40s, which SDKs cannot read; write it as a string, or in the usual form of a double", text)
		}
	}
	return nil
}
