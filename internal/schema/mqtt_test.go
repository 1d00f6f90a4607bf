package schema_test

import (
	"strings"
	"testing"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/schema"
)

func TestASchemaIsForTheMessagesPayload(t *testing.T) {
	message := func(payload string) event.Event {
		e, err := event.ParseJSON([]byte(`{` + payload + `"$topic":"w/17","$mqtt":{"utf8":true,"user":[["a","b"]]},"station":17}`))
		if err != nil {
			t.Fatal(err)
		}
		return e
	}
	closed := schema.NewChecker(&event.Schema{Closed: true, Attributes: []event.Attribute{{Name: "station", Type: event.TypeInt}}})
	for i, s := range []*schema.Checker{
		closed,
		compile(t, `{"properties":{"station":{"type":"integer"}},"additionalProperties":false}`),
		compile(t, `{"maxProperties":1}`),
	} {
		if good, bad := s.Check(message("")), s.Check(message(`"other":1,`)); good != nil || bad == nil {
			t.Errorf("schema %d says %v and %v", i, good, bad)
		}
	}
	wantError(t, "a declared topic", compile(t, `{"properties":{"$topic":{"maxLength":3}}}`).Check(message("")), "$topic")

	if err := advise(closed, parseFilter(t, `$topic[1] = '17' AND $mqtt.utf8 OR $topic IS NULL AND station IN ('17', 17)`)); err != nil {
		t.Error(err)
	}
	wantError(t, "a slip", advise(closed, parseFilter(t, `$topic IS NULL AND statoin = 17`)), "station")
	if text := draft(t, true, message(""), message("")); strings.Contains(text, "$topic") || strings.Contains(text, "$mqtt") {
		t.Errorf("the draft is %s", text)
	}
}
