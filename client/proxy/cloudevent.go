package proxy

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/event"
)

// A CloudEvent travels in its JSON format, whichever mode it came in. Its attributes
// are then the event's, its data lies under "data", and any subscriber has it back whole.

// maxData bounds the body in binary mode. Indented JSON can be far larger than its event.
const maxData = 4 * event.MaxSize

var quotedPair = regexp.MustCompile(`\\(.)`)

// asCloudEvent checks that the entry is a CloudEvent, whose type it takes if it has none.
func (n *entry) asCloudEvent() (err error) {
	if !hasSpecVersion(n.event) {
		return errors.New(`a CloudEvent needs the specversion "1.0"; other JSON goes to /events/TYPE as application/json`)
	}
	if n.event, err = conform(n.event); err != nil {
		return err
	}
	if n.eventType == "" {
		n.eventType = strings.Clone(n.event.Get("type").Text()) // it is kept for longer than the event
		if err := event.CheckType(n.eventType); err != nil {
			return fmt.Errorf("%w; or post to /events/TYPE, which takes any CloudEvents type", err)
		}
	}
	n.event, err = unwrapJSON(n.event)
	return err
}

// unwrapJSON lets filters see JSON data that an SDK was given as bytes, and so sent in base64.
func unwrapJSON(e event.Event) (event.Event, error) {
	data, _ := base64.StdEncoding.DecodeString(e.Get("data_base64").Text()) // conform has checked it
	if media, _, _ := mime.ParseMediaType(e.Get("datacontenttype").Text()); !isJSON(media) || !jsontext.Value(data).IsValid() {
		return e, nil
	}
	m, err := membersOf(e)
	if err != nil {
		return e, err
	}
	delete(m, "data_base64")
	m["data"] = data
	if err := checkNumbers(data); err != nil {
		return e, err
	}
	return m.event()
}

func isJSON(media string) bool {
	return strings.HasSuffix(media, "/json") || strings.HasSuffix(media, "+json")
}

// members are those of a CloudEvent's JSON object.
type members map[string]jsontext.Value

func membersOf(e event.Event) (m members, _ error) {
	err := json.Unmarshal(e.AppendJSON(nil), &m)
	return m, err
}

func (m members) setText(name, text string) (err error) {
	if m[name], err = jsontext.AppendQuote(nil, text); err != nil {
		return fmt.Errorf("the CloudEvent's %s is not UTF-8; percent-encode its UTF-8 bytes", name)
	}
	return nil
}

func (m members) event() (event.Event, error) {
	text, err := json.Marshal(m, json.Deterministic(true))
	if err != nil {
		return event.Event{}, err
	}
	return event.ParseJSON(text)
}

// setData stores JSON as it is, text as a string, and all else in base64.
func (m members) setData(contentType string, data []byte) error {
	media, params, _ := mime.ParseMediaType(contentType)
	text := jsontext.Value(bytes.TrimPrefix(data, []byte("\ufeff")))
	// curl and Python call any body a form, unless they are told otherwise.
	if media == "application/x-www-form-urlencoded" && text.Kind() == '{' && text.IsValid() {
		media, contentType = "application/json", "application/json"
	}
	if contentType != "" {
		if err := m.setText("datacontenttype", contentType); err != nil {
			return err
		}
	}
	charset := strings.ToLower(params["charset"])
	isText := strings.HasPrefix(media, "text/") || strings.HasSuffix(media, "/xml") || strings.HasSuffix(media, "+xml")
	switch {
	case len(data) == 0:
	case (isJSON(media) || contentType == "") && text.IsValid():
		m["data"] = text
	case isJSON(media):
		return fmt.Errorf("the body is not valid JSON in UTF-8, though its Content-Type is %.60q; mend either", media)
	case isText && utf8.Valid(data) && (charset == "" || charset == "utf-8" || charset == "us-ascii"):
		return m.setText("data", string(data))
	default:
		return m.setText("data_base64", base64.StdEncoding.EncodeToString(data))
	}
	return nil
}

func hasCloudHeaders(h http.Header) bool {
	return h["Ce-Specversion"] != nil || h["Ce-Id"] != nil || h["Ce-Source"] != nil || h["Ce-Type"] != nil
}

// binarySource yields the one event of a request in binary mode.
func binarySource(eventType string, h http.Header, in io.Reader) source {
	done := false
	return func() (next entry, err error) {
		if done {
			return next, io.EOF
		}
		done, next.eventType = true, eventType
		if next.event, err = readBinary(h, in); err == nil {
			err = next.asCloudEvent()
		}
		return next, err
	}
}

func readBinary(h http.Header, in io.Reader) (e event.Event, _ error) {
	m := members{}
	for key, values := range h {
		name, ok := strings.CutPrefix(strings.ToLower(key), "ce-")
		switch {
		case !ok:
			continue
		case !attributeName.MatchString(name):
			return e, badAttribute(name)
		case name == "data", name == "datacontenttype":
			return e, fmt.Errorf("there is no header ce-%s; the data is the body, and its type is Content-Type", name)
		case len(values) > 1:
			return e, fmt.Errorf("the header ce-%.40s came %d times; send it once", name, len(values))
		}
		if err := m.setText(name, headerText(values[0])); err != nil {
			return e, err
		}
	}
	data, err := io.ReadAll(io.LimitReader(in, maxData+1))
	if err != nil {
		return e, err
	}
	if len(data) > maxData {
		return e, fmt.Errorf("%w: the most is %d KiB; send a reference to the data", event.ErrTooLarge, event.MaxSize>>10)
	}
	if err := m.setData(h.Get("Content-Type"), data); err != nil {
		return e, err
	}
	return m.event()
}

// headerText undoes quoting and percent-encoding. Some SDKs encode nothing, so a stray "%" stands.
func headerText(value string) string {
	if n := len(value); n >= 2 && value[0] == '"' && value[n-1] == '"' {
		value = quotedPair.ReplaceAllString(value[1:n-1], "$1")
	}
	if decoded, err := url.PathUnescape(value); err == nil {
		return decoded
	}
	return value
}
