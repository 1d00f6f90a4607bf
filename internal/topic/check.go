package topic

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/event/layout"
)

var errNoString = errors.New("the event's $topic is no string; give a topic such as weather/oslo, or rename the member")

// Check reports whether an event may have the $topic that it has, if any.
func Check(eventType string, e event.Event, t *Template) error {
	if bytes.IndexByte(e.Bytes(), '$') < 0 { // as with most native events
		return nil
	}
	v := e.Get(layout.Topic)
	if v.Kind() != event.KindString {
		if hasMember(membersOf(e.Bytes()), layout.Topic) {
			return errNoString
		}
		return nil
	}
	if err := checkPlace(eventType, v.Text()); err != nil {
		return err
	}
	for attribute, level := range t.bindings(v.Text()) {
		if !agrees(level, e.Get(attribute)) && hasMember(membersOf(e.Bytes()), attribute) {
			return fmt.Errorf("the topic gives %s as %.80q, and the event has another value; make them agree, since the policy has topic = %q", attribute, level, t)
		}
	}
	return nil
}

// checkPlace reports whether an event of a type may appear under a topic.
func checkPlace(eventType, name string) error {
	switch err := CheckName(name); {
	case err != nil:
		return err
	case strings.HasPrefix(name, "$weir") || strings.HasPrefix(name, "$SYS") || strings.HasPrefix(name, "$share"):
		return fmt.Errorf("the topic %.80q is reserved; use one that does not start with $weir, $SYS or $share", name)
	case TypeOf(name) != eventType:
		return fmt.Errorf("the topic %.80q lies outside the type %s; start it with %[2]s/, or publish it as %s", name, eventType, TypeOf(name))
	default:
		return nil
	}
}
