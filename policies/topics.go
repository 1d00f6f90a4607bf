package policies

import (
	"cmp"
	"fmt"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/event/layout"
	"github.com/weir-relay/weir/internal/topic"
	"github.com/weir-relay/weir/secretfilters"
)

// Templates returns the topic of each [[type]] that states one, in the order of the file.
func (p *Policy) Templates() []*topic.Template {
	var templates []*topic.Template
	for i := range p.types {
		if t := &p.types[i]; t.Topic != nil {
			templates = append(templates, p.resolved[t.Name].topic)
		}
	}
	return templates
}

// hideBoundLevels keeps a topic from showing neighbours more of a bound attribute than its own name would.
func (p *Policy) hideBoundLevels(attributes map[string]secretfilters.Attribute, eventType string) {
	for _, t := range p.Templates() {
		if !event.Related(eventType, t.Type()) {
			continue
		}
		for n, name := range t.Attributes() {
			bound := attributes[name]
			for _, path := range []string{layout.Topic, fmt.Sprintf("%s[%d]", layout.Topic, n)} {
				a := attributes[path]
				a.Secret = a.Secret || secretfilters.IsSecret(name, attributes)
				if bound.Buckets > 0 {
					a.Buckets = min(bound.Buckets, cmp.Or(a.Buckets, bound.Buckets))
				}
				attributes[path] = a
			}
		}
	}
}

func (t *typeTable) checkTopic(k key) *fault {
	if t.Topic == nil {
		return nil
	}
	template, err := topic.ParseTemplate(*t.Topic)
	if err != nil {
		return wrap(k, err)
	}
	return require(k, template.Type() == t.Name, fmt.Sprintf(`the first level of a topic is its type; start it with "%s/"`, t.Name))
}
