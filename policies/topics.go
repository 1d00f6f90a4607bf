package policies

import (
	"fmt"

	"github.com/weir-relay/weir/internal/topic"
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
