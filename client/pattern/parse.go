package pattern

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/internal/units"
)

const (
	maxText  = 64 << 10
	maxDepth = 32
	maxSteps = 64

	absenceGoesLast = "put the absence last and outside all brackets, as in (a = 1) NOT FOLLOWED BY (b = 2) WITHIN 5m"
)

var (
	// No filter has these words side by side, so brackets around them are a group.
	groupWords = regexp.MustCompile(`(?i)\b(FOLLOWED\s+BY|ALL\s+OF|ANY\s+OF|\d+\s+TIMES)\b`)
	// Names are written as in filters.
	nameSyntax = regexp.MustCompile(`^(("[^"]*")+|[\pL_][\pL\pN\pM_$]*)(\.(("[^"]*")+|[\pL\pN\pM_$]+)|\[(0|[1-9]\d*)\])*$`)
	quotedPart = regexp.MustCompile(`("[^"]*")+`)
)

// Parse reads a pattern, whose steps are of eventType unless they name another. Every
// error is a [*filter.SyntaxError].
func Parse(text, eventType string) (*Pattern, error) {
	p := parser{scanner: newScanner(text[:min(len(text), maxText)]), eventType: eventType}
	if len(text) > maxText {
		p.err = nil
		p.fail(0, "the pattern is over 64 KiB long", "split it into several patterns")
	}
	p.machine = p.sequence()
	if p.accept("NOT", "FOLLOWED", "BY") {
		p.absence()
	}
	p.clauses()
	if p.err != nil {
		return nil, p.err
	}
	return &p.Pattern, nil
}

type parser struct {
	scanner
	Pattern
	eventType string
	depth     int
}

func (p *parser) sequence() machine {
	m := p.counted()
	for at := p.at; p.accept("FOLLOWED", "BY"); at = p.at {
		m = p.join(at, followedBy, m, p.counted())
	}
	return m
}

// absence reads what must not come, which is one event.
func (p *parser) absence() {
	at := p.at
	m := p.counted()
	switch word := strings.ToUpper(p.peek()); {
	case p.err != nil:
	case len(m) > 2:
		p.fail(at, "only a single event can be absent", "after NOT FOLLOWED BY write one step, or ANY OF ((a = 1), (b = 2))")
	case word == "NOT":
		p.fail(p.at, "a pattern has one NOT FOLLOWED BY", "for several absences write NOT FOLLOWED BY ANY OF ((a = 1), (b = 2))")
	case word == "FOLLOWED":
		p.fail(p.at, "no step can follow an absence", absenceGoesLast)
	default:
		for _, e := range m[0] {
			p.absent |= e.step
		}
	}
}

func (p *parser) counted() machine {
	m := p.term()
	at, word := p.at, p.peek()
	if word == "" || word[0] < '0' || word[0] > '9' {
		return m
	}
	n, err := strconv.ParseUint(word, 10, 16)
	if n == 0 || err != nil && !errors.Is(err, strconv.ErrRange) {
		p.failExpected("a count", "write a whole number above 0, as in 3 TIMES")
	}
	p.pass(len(word))
	if !p.accept("TIMES") {
		p.failExpected("TIMES", "write a count as in (a = 1) 3 TIMES")
	}
	if p.err != nil {
		return nil
	}
	return p.checkSize(at, times(m, int(n)))
}

func (p *parser) term() machine {
	p.depth++
	if p.depth > maxDepth {
		p.fail(p.at, fmt.Sprintf("groups nest over %d deep", maxDepth), "remove the brackets that are not needed")
		return nil
	}
	defer func() { p.depth-- }()
	switch at, word := p.at, p.peek(); {
	case p.accept("ALL", "OF"):
		return p.list(allOf)
	case p.accept("ANY", "OF"):
		return p.list(anyOf)
	case word == "(":
		if end := p.closing(); end < 0 || !groupWords.MatchString(p.bare[at:end]) {
			return p.step(p.eventType)
		}
		p.pass(1)
		m := p.sequence()
		if !p.accept(")") {
			p.failAfterStep(`")"`)
		}
		return m
	case strings.EqualFold(word, "NOT"):
		p.fail(at, "NOT cannot start a step", "write an absence as (a = 1) NOT FOLLOWED BY (b = 2) WITHIN 5m, and negate a filter inside its brackets")
	case word != "" && strings.HasPrefix(strings.TrimSpace(p.text[at+len(word):]), "("):
		if err := event.CheckType(word); err != nil && word != event.AnyType {
			p.failAs(at, err)
		}
		p.pass(len(word))
		return p.step(word)
	default:
		p.failExpected("a step", "put each filter in brackets, as in (a = 1) FOLLOWED BY (b = 2) WITHIN 10s")
	}
	return nil
}

func (p *parser) list(combine func(a, b machine) machine) machine {
	if !p.accept("(") {
		p.failExpected("a list", "write it like ((a = 1), (b = 2))")
	}
	m := p.sequence()
	for p.accept(",") {
		at := p.at
		m = p.join(at, combine, m, p.sequence())
	}
	if !p.accept(")") {
		p.failAfterStep(`"," or ")"`)
	}
	return m
}

// step reads a filter in brackets.
func (p *parser) step(eventType string) machine {
	open, end := p.at, p.closing()
	if end < 0 {
		p.fail(open, `this "(" is never closed`, `add a ")"`)
		return nil
	}
	f, err := filter.Parse(p.text[open+1 : end])
	if syntax, ok := errors.AsType[*filter.SyntaxError](err); ok {
		p.failWith(open+1, syntax)
		return nil
	}
	p.pass(end + 1 - open)
	i := slices.IndexFunc(p.steps, func(s step) bool { return s.eventType == eventType && s.filter.String() == f.String() })
	if i < 0 {
		i, p.steps = len(p.steps), append(p.steps, step{eventType, f})
	}
	if i == maxSteps {
		p.fail(open, fmt.Sprintf("the pattern has over %d different steps", maxSteps), "join alternatives with OR inside one step")
	}
	return one(1 << i)
}

func (p *parser) join(at int, combine func(a, b machine) machine, a, b machine) machine {
	if p.err != nil {
		return nil
	}
	return p.checkSize(at, combine(a, b))
}

func (p *parser) checkSize(at int, m machine) machine {
	if m == nil {
		p.fail(at, "the pattern has too many ways to be partly matched", "keep counts within 1000 in all, and ALL OF to 10 steps")
	}
	return m
}

// clauses reads WITHIN and BY, in either order.
func (p *parser) clauses() {
	timed := false
	for {
		switch {
		case !timed && p.accept("WITHIN"):
			timed = true
			p.window()
		case p.by == nil && p.accept("BY"):
			for more := true; more; more = p.accept(",") {
				p.keyPart()
			}
		case !timed && p.atEnd():
			p.failExpected("WITHIN", "say how long a match may take, as in WITHIN 10s")
			return
		case p.atEnd():
			return
		case timed || p.by != nil:
			p.failExpected("the end of the pattern", "WITHIN and BY come once, after all steps, as in WITHIN 10s BY host, user")
		default:
			p.failAfterStep("FOLLOWED BY or WITHIN")
		}
	}
}

func (p *parser) window() {
	word := p.peek()
	var err error
	if p.within, err = units.ParseDuration(word); err != nil {
		p.failAs(p.at, err)
	}
	p.pass(len(word))
}

func (p *parser) keyPart() {
	word := p.peek()
	part := keyPart{name: word, signer: word == "$publisher" || word == "$issuer"}
	if !part.signer && !nameSyntax.MatchString(word) {
		p.failExpected("an attribute", "write BY host, and put a name with other characters in double quotes")
	}
	part.name = quotedPart.ReplaceAllStringFunc(word, func(q string) string { return strings.ReplaceAll(q[1:len(q)-1], `""`, `"`) })
	p.by = append(p.by, part)
	p.pass(len(word))
}

// failAs takes over an error of the form "cause; fix".
func (p *parser) failAs(at int, err error) {
	cause, fix, _ := strings.Cut(err.Error(), "; ")
	p.fail(at, cause, fix)
}

func (p *parser) failAfterStep(expected string) {
	fix := "join steps with FOLLOWED BY"
	switch strings.ToUpper(p.peek()) {
	case "AND", "&":
		fix = "for events in any order write ALL OF ((a = 1), (b = 2)); for one event put AND inside the brackets"
	case "OR", "|":
		fix = "for alternatives write ANY OF ((a = 1), (b = 2))"
	case "NOT":
		fix = absenceGoesLast
	case "{", "*", "+", "TIMES":
		fix = "write a count as in (a = 1) 3 TIMES"
	case "WITHIN", "BY":
		fix = "WITHIN and BY hold for the whole pattern, so put them at its end"
	case "", ")":
		fix = "check that the brackets pair up"
	}
	p.failExpected(expected, fix)
}
