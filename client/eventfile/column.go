package eventfile

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/event/layout"
)

// absences are what programs write for a missing value. In a column of text they are text.
var absences = []string{"na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", "nil", `\n`, "-", "--", "–", "—", "?", "."}

var (
	// A number may have a sign, separators between its thousands, and either decimal mark.
	withPoint = regexp.MustCompile(`^([-+−]?)(\d*|[1-9]\d{0,2}(?:[,'’\p{Zs}]\d{2,3})*[,'’\p{Zs}]\d{3})(?:\.(\d*))?([eE][-+]?\d+)?$`)
	withComma = regexp.MustCompile(`^([-+−]?)(\d*|[1-9]\d{0,2}(?:[.'’\p{Zs}]\d{3})+)(?:,(\d+))?([eE][-+]?\d+)?$`)
	padded    = regexp.MustCompile(`^(0\d|\+\d[\d ]{6,}$)`)
	// doubtful is a number only beside plainer ones: +44, 123 456, 1.234.567, $5, 12%.
	doubtful = regexp.MustCompile(`^(\+\d+|\d+( \d+)+|\d{1,3}(\.\d{3}){2,}|[-(]?(\p{Sc} ?-?[\d.,]+\)?|[\d., ]+\p{Zs}?[%)\p{Sc}]))$`)
)

// A column has one type, and counts what its cells look like until that is settled.
type column struct {
	name     string
	place    int            // in the header
	keys     []string       // of the objects that it lies in, and then its own
	kind     event.AttrType // "" until it is settled
	declared bool
	decimal  byte // the decimal mark, or 0 while no number has shown it

	numbers, doubtful, bools, words, identifiers int
	points, commas                               int  // numbers that can have only that decimal mark
	coded                                        bool // some cell has a digit and is no plain number: A12, 12a, 1E5, 10:00
	measured                                     bool // some number has a fraction or a minus sign, so they are not ids
	ambiguous                                    bool // some cell is NA or None, which is text unless the others are not
}

// spell returns a cell as a JSON number, if it is a number of that form.
func spell(form *regexp.Regexp, cell string) string {
	parts := form.FindStringSubmatch(cell)
	if parts == nil || parts[2]+parts[3] == "" {
		return ""
	}
	text := cmp.Or(strings.TrimLeft(strings.Join(strings.FieldsFunc(parts[2], func(r rune) bool { return r < '0' || r > '9' }), ""), "0"), "0")
	if parts[1] != "" && parts[1] != "+" {
		text = "-" + text
	}
	return strings.TrimSuffix(text+"."+parts[3], ".") + parts[4]
}

// readings returns the number that a cell is with a decimal point, and with a decimal comma, or "".
func readings(cell string) (point, comma string) {
	dot := strings.IndexByte(cell, '.')
	switch plain := layout.NumberEnd(cell, 0) == len(cell); {
	case plain && dot < 0:
		return cell, cell
	case plain && (dot != len(cell)-4 || dot > 4):
		return cell, ""
	case len(cell) > 64 || cell[0] > '9' && !strings.HasPrefix(cell, "−") || strings.Contains(cell, ":"):
		return "", ""
	}
	return spell(withPoint, cell), spell(withComma, cell)
}

func isAbsent(cell string) bool {
	return len(cell) <= 4 && slices.ContainsFunc(absences, func(a string) bool { return strings.EqualFold(a, cell) })
}

func isBool(cell string) bool {
	return strings.EqualFold(cell, "true") || strings.EqualFold(cell, "false")
}

// isIdentifier reports whether a cell would lose something as a number: 01234, a telephone number, or more digits than 64 bits hold.
func isIdentifier(cell string) bool {
	if len(cell) >= 20 && strings.Trim(cell, "0123456789") == "" {
		return cell[0] == '0' || len(cell) > 20 || cell > "18446744073709551615"
	}
	return (cell[0] == '0' || cell[0] == '+') && padded.MatchString(cell)
}

func (c *column) observe(cell string) {
	if cell = strings.TrimSpace(cell); cell == "" {
		return
	}
	point, comma := readings(cell)
	if point == "" && comma != "" {
		c.commas++
	} else if point != "" && comma == "" {
		c.points++
	}
	switch number := cmp.Or(point, comma); {
	case isAbsent(cell):
		c.ambiguous = c.ambiguous || cell == "NA" || cell == "None"
	case isBool(cell):
		c.bools++
	case number != "" && isIdentifier(cell):
		c.identifiers++
	case number != cell && len(cell) <= 64 && doubtful.MatchString(cell):
		c.doubtful++
	case number != "":
		c.numbers++
		c.measured = c.measured || strings.ContainsAny(number, ".-")
		c.coded = c.coded || strings.Contains(number, "E") && !strings.Contains(number, "+")
	default:
		c.words++
		c.coded = c.coded || strings.ContainsAny(cell, "123456789") // not 0, which #DIV/0! has
	}
}

// settle gives the column a type, if its cells have shown one. A few words do not make numbers text, but are faults.
func (c *column) settle() {
	others := c.words + c.identifiers + c.bools
	switch {
	case c.kind != "":
	case c.numbers > 0 && others <= c.numbers && (c.measured || !c.coded && c.identifiers == 0):
		c.kind = event.TypeFloat
	case c.bools > c.words && c.numbers+c.doubtful+c.identifiers == 0:
		c.kind = event.TypeBool
	case c.numbers+c.doubtful+others > 0 || c.ambiguous:
		c.kind = event.TypeString
	}
	if c.isNumeric() && c.commas > c.points {
		c.decimal = ','
	} else if c.isNumeric() && c.points > 0 {
		c.decimal = '.'
	}
}

func (c *column) isNumeric() bool { return c.kind == event.TypeFloat || c.kind == event.TypeInt }

// surprises reports whether the column is text, though much of it looks like numbers.
func (c *column) surprises() bool {
	plainIDs := c.identifiers > 0 && c.points+c.commas == 0
	return c.kind == event.TypeString && !c.declared && !plainIDs && 10*(c.numbers+c.doubtful+c.identifiers) > c.words
}

// value returns a cell's form and text, or Null if it is missing. With plainPoint, 1.234 is taken as it would be in JSON.
func (c *column) value(cell string, plainPoint bool) (layout.Form, string, error) {
	if c.kind == "" {
		c.observe(cell)
		c.settle()
	}
	if c.kind == event.TypeString && cell != "" {
		return layout.String, cell, nil
	}
	cell = strings.TrimSpace(cell)
	switch {
	case cell == "" || isAbsent(cell):
		return layout.Null, "", nil
	case c.isNumeric():
		text, err := c.number(cell, plainPoint)
		return layout.Number, text, err
	case c.kind != event.TypeBool:
		return layout.String, cell, nil
	}
	truth, err := strconv.ParseBool(strings.ToLower(cell))
	if err != nil || !c.declared && !isBool(cell) {
		return 0, "", c.mismatch(cell, "TRUE or FALSE")
	} else if truth {
		return layout.True, "", nil
	}
	return layout.False, "", nil
}

func (c *column) number(cell string, plainPoint bool) (string, error) {
	point, comma := readings(cell)
	switch {
	case point+comma == "":
		return "", c.mismatch(cell, "a number")
	case !c.declared && isIdentifier(cell):
		return "", fmt.Errorf("%.40q in column %.80q is a code that must stay text, but other rows have made the column numbers; give its type in a schema (--schema FILE)", cell, c.name)
	case c.decimal != 0 || point == comma:
	case comma == "" || plainPoint && point == cell:
		c.decimal = '.'
	case point == "":
		c.decimal = ','
	default:
		return "", fmt.Errorf("%.40q in column %.80q could be %s or %s; save the file with commas between cells, decimal points, and no thousands separators", cell, c.name, point, comma)
	}
	if c.decimal == ',' {
		point = comma
	}
	if point == "" {
		return "", c.mismatch(cell, fmt.Sprintf("a number with the decimal mark %q", string(c.decimal)))
	}
	return point, nil
}

func (c *column) mismatch(cell, want string) error {
	if c.declared {
		return fmt.Errorf("%.40q in column %.80q is not %s, as the schema has it; correct the cell, or empty it", cell, c.name, want)
	}
	return fmt.Errorf("%.40q in column %.80q is not %s like the others, and a column has one type; correct the cell, or make the column a string in a schema (--schema FILE)", cell, c.name, want)
}
