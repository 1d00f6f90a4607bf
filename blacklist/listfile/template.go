package listfile

import (
	"strings"

	"github.com/weir-relay/weir/blacklist/lists"
)

// expandReasons turns rbldnsd's TXT templates into reasons.
func (r *rbldnsd) expandReasons(own []lists.Listing) {
	var template, reason string // the last that was the same for every entry
	for i := range own {
		l := &own[i]
		switch base := r.variable('='); {
		case l.Except:
		case base == "" && l.Reason == template:
			l.Reason = reason
		default:
			text, personal := r.expand(l, base)
			if !personal {
				template, reason = l.Reason, text
			}
			l.Reason = text
		}
	}
}

func (r *rbldnsd) variable(name byte) string {
	if text, ok := r.dataset.variables[name]; ok {
		return text
	}
	return r.common.variables[name]
}

// expand fills in the template that l.Reason holds, and reports whether it names l.
func (r *rbldnsd) expand(l *lists.Listing, base string) (_ string, personal bool) {
	template, own := l.Reason, l.Reason
	if rest, ok := strings.CutPrefix(template, "="); ok {
		template = rest
	} else if base != "" {
		template = base
	}
	var b strings.Builder
	for b.Len() <= maxReason {
		text, rest, found := strings.Cut(template, "$")
		b.WriteString(text)
		if !found {
			break
		}
		var next byte
		template = rest
		if rest != "" {
			next, template = rest[0], rest[1:]
		}
		switch {
		case next == '$':
			b.WriteByte('$')
		case isDigit(next) && r.variable(next) == "":
			b.WriteString("$" + rest[:1])
		case isDigit(next):
			b.WriteString(r.variable(next))
		case next == '=' && own != "":
			b.WriteString(own)
		default:
			if next != '=' {
				template = rest
			}
			personal = true
			b.WriteString(subject(l.Key))
		}
	}
	return cleanLine(b.String()), personal
}
