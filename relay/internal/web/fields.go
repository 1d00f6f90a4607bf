package web

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/client/proxy"
	"github.com/weir-relay/weir/internal/spelling"
	"github.com/weir-relay/weir/internal/wire"
)

// maxFields bounds the bytes of a body that holds fields.
const maxFields = 16 << 10

// readFields reads the query, and a body that is a JSON object or a form. Media types are often wrong, so
// it goes by the content. A body that is neither is the value of the first of the known fields.
func readFields(w http.ResponseWriter, r *http.Request, known ...string) (url.Values, error) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxFields))
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		return nil, proxy.Failf(http.StatusRequestEntityTooLarge, wire.TooLarge, "this body may be %d KiB; send only %s", maxFields>>10, spelling.List(known, "and"))
	} else if err != nil {
		return nil, proxy.Failf(http.StatusRequestTimeout, badInput, "the body did not arrive whole; send it again")
	}
	fields, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, fmt.Errorf("%w; percent-encode the values", err)
	}
	inBody, err := parseFields(r.Header.Get("Content-Type"), body, known[0])
	if err != nil {
		return nil, fmt.Errorf("the body is not a JSON object or a form (%w); send %s in one of those", err, spelling.List(known, "and"))
	}
	for name, values := range inBody {
		fields[name] = append(fields[name], values...)
	}
	for name, values := range fields {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("there is no field %.20q; use %s", name, spelling.List(known, "and"))
		}
		if len(values) > 1 {
			return nil, fmt.Errorf("the field %q came %d times; give it once", name, len(values))
		}
	}
	return fields, nil
}

func parseFields(contentType string, body []byte, plain string) (url.Values, error) {
	if media, params, _ := mime.ParseMediaType(contentType); media == "multipart/form-data" {
		return parseMultipart(multipart.NewReader(bytes.NewReader(body), params["boundary"]))
	}
	text := strings.TrimSpace(strings.TrimPrefix(string(body), "\ufeff"))
	switch {
	case text == "":
		return url.Values{}, nil
	case text[0] == '{':
		return parseObject(text)
	case strings.Contains(text, "="):
		return url.ParseQuery(text)
	default:
		return url.Values{plain: {text}}, nil
	}
}

// parseMultipart takes a file's content as its field's value.
func parseMultipart(parts *multipart.Reader) (url.Values, error) {
	fields := url.Values{}
	for {
		part, err := parts.NextPart()
		if err == io.EOF { //nolint:errorlint // a body that is cut short gives a wrapped one
			return fields, nil
		} else if err != nil {
			return nil, err
		}
		value, err := io.ReadAll(part)
		if err != nil {
			return nil, err
		}
		fields.Add(part.FormName(), string(value))
	}
}

func parseObject(text string) (url.Values, error) {
	var members map[string]jsontext.Value
	if err := json.Unmarshal([]byte(text), &members); err != nil {
		return nil, err
	}
	fields := url.Values{}
	for name, value := range members {
		content := string(value) // of a number
		if value.Kind() != '0' && json.Unmarshal(value, &content) != nil {
			return nil, fmt.Errorf("%.20q is not a string", name)
		}
		fields.Set(name, content)
	}
	return fields, nil
}
