package relaytest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/policies"
)

const (
	policyName = "the test's policy"
	retainFor  = "24h"
)

// An Option is a part of the relay's policy. With none, it has the default policy.
type Option struct {
	policy   string
	retained []string
}

// Policy gives the text of a policy file, as docs/reference/policy.md describes it.
func Policy(text string) Option { return Option{policy: text} }

// Retain has the relay keep the events of some types for a day, unless [Policy] says how long.
// Durable subscriptions and groups need that.
func Retain(eventTypes ...string) Option { return Option{retained: eventTypes} }

func policyOf(options []Option) (*policies.Policy, error) {
	var texts, retained []string
	for _, o := range options {
		if o.policy != "" {
			texts = append(texts, o.policy)
		}
		retained = append(retained, o.retained...)
	}
	text := []byte(strings.Join(texts, "\n"))
	p, err := policies.Parse(policyName, text) // first as it is, so that an error names the right line
	if err != nil || len(retained) == 0 {
		return p, err
	}
	text, err = withRetention(text, retained)
	if err != nil {
		return nil, err
	}
	return policies.Parse(policyName, text)
}

// withRetention edits a valid policy, which may have one table for each type.
func withRetention(text []byte, eventTypes []string) ([]byte, error) {
	policy := map[string]any{}
	var known struct{ Type []map[string]any }
	if err := toml.Unmarshal(text, &policy); err != nil {
		return nil, err
	}
	if err := toml.Unmarshal(text, &known); err != nil {
		return nil, err
	}
	for _, name := range eventTypes {
		if err := event.CheckType(name); err != nil {
			return nil, fmt.Errorf("cannot retain that: %w", err)
		}
		i := slices.IndexFunc(known.Type, func(table map[string]any) bool { return table["name"] == name })
		if i < 0 {
			known.Type = append(known.Type, map[string]any{"name": name, "retain": retainFor})
		} else if known.Type[i]["retain"] == nil {
			known.Type[i]["retain"] = retainFor
		}
	}
	policy["type"] = known.Type
	return toml.Marshal(policy)
}

// A Grant is something that an identity may do.
type Grant func(*admin.Terms)

// Publish grants a type, or a type and a filter, as in "quake: mag < 10".
func Publish(grant string) Grant {
	return func(t *admin.Terms) { t.Publish = append(t.Publish, grant) }
}

// Subscribe is [Publish] for reading.
func Subscribe(grant string) Grant {
	return func(t *admin.Terms) { t.Subscribe = append(t.Subscribe, grant) }
}

// Wide exempts the other grants from black-hole checks, so that a filter may match everything.
func Wide() Grant { return func(t *admin.Terms) { t.Wide = true } }

func termsOf(name string, grants []Grant) admin.Terms {
	if len(grants) == 0 {
		grants = []Grant{Publish(event.AnyType), Subscribe(event.AnyType), Wide()}
	}
	terms := admin.Terms{Name: name}
	for _, grant := range grants {
		grant(&terms)
	}
	return terms
}
