package session

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
)

var (
	errMisread = wire.Refuse(wire.Invalid, "an event matches by a long number or a form of time that older clients cannot read, so this one may leave it out; upgrade the client")
	rfc3339    = regexp.MustCompile(`^\d{4}-\d\d-\d\d[Tt ]([01]\d|2[0-3]):\d\d:[0-5]\d(\.\d+)?([Zz]|[+-]\d\d:\d\d)$`)
)

// misreadings finds the deliveries that an older client, whose hello lacks marks, may drop in
// silence. It checks each event against its own filter, and takes some values for missing.
type misreadings struct {
	// compared has, for each *admission.Claim of such a client, the attributes that its filter
	// tests, and whether as times.
	compared sync.Map
}

func (m *misreadings) add(c *admission.Claim) {
	attributes := map[string]bool{}
	for _, test := range c.Filter.Conditions() {
		_, isTime := test.Value.Time()
		attributes[test.Attribute] = attributes[test.Attribute] || isTime && test.Textual
	}
	if len(attributes) > 0 {
		m.compared.Store(c, attributes)
	}
}

// has reports whether a packet that has matched c has such a value.
func (m *misreadings) has(c *admission.Claim, packet []byte) bool {
	found, ok := m.compared.Load(c)
	if !ok {
		return false
	}
	attributes, _ := found.(map[string]bool)
	var p pla.Packet
	_ = p.Parse(packet) // it has been admitted
	for _, leaf := range p.Leaves {
		e, _ := event.Decode(leaf.Data)
		for f := range e.All() {
			if asTime, tested := attributes[f.Name]; tested && (isLongNumber(f.Number()) || asTime && isOtherTime(f.Value())) {
				return true
			}
		}
	}
	return false
}

// isLongNumber holds for a number that is no int64, and that 17 digits of a float64 do not spell.
func isLongNumber(text string) bool {
	if len(text) <= 17 && !strings.ContainsAny(text, "eE") {
		return false
	}
	if _, err := strconv.ParseInt(text, 10, 64); err == nil {
		return false
	}
	mantissa, _, _ := strings.Cut(strings.ToLower(text), "e")
	digits, size := strings.Trim(strings.Replace(mantissa, ".", "", 1), "-0"), math.Abs(event.ParseNumber(text).Float())
	return len(text) > 512 || len(digits) > 17 || size == math.MaxFloat64 || size == 0 && digits != ""
}

func isOtherTime(v event.Value) bool {
	_, isTime := v.Time()
	return isTime && !rfc3339.MatchString(v.Text())
}
