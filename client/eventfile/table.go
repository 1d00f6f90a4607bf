package eventfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/event/layout"
	"github.com/weir-relay/weir/internal/schema"
	"github.com/weir-relay/weir/internal/textfile"
)

// A table makes an event of each row.
type table struct {
	Options
	in   io.Reader
	rows *rows // nil before the first Read
	err  error // that ended the start

	header     []string
	headerLine int
	firstLine  int       // of the first row
	columns    []*column // those that have names, with each object's together
	width      int       // the most cells that a row may have, or 0 before the first
	totals     int       // the line of the only row that is labelled as totals, if that is the last
	plainPoint bool      // nothing suggests decimal commas
	json       []byte
}

func (t *table) Line() int { return t.rows.line }

func (t *table) Read() (event.Event, error) {
	if t.rows == nil {
		t.err = t.start()
	}
	if t.err != nil {
		return event.Event{}, t.err
	}
	cells, err := t.next()
	if err != nil {
		return event.Event{}, err
	}
	if t.Line() == t.totals {
		return event.Event{}, &event.LineError{Line: t.totals, Err: errors.New("the last row looks like totals, not an event; delete it, or move it up")}
	}
	e, err := t.event(cells)
	if err != nil {
		return e, &event.LineError{Line: t.Line(), Err: err}
	}
	return e, nil
}

// start settles the columns from a first pass, and leaves t.rows at the first row.
func (t *table) start() error {
	ahead := &preview{in: t.in}
	first, second := io.Reader(ahead), io.Reader(replay{ahead})
	if t.Copy != nil {
		first, second = textfile.Unpack(t.Copy), t.in
	}
	t.rows = newRows(waiting{first, t.Wait}, t.Format)
	if err := t.readHeader(); err != nil {
		return err
	}
	if err := t.declare(); err != nil {
		return err
	}
	if err := t.survey(ahead); err != nil {
		return err
	}
	t.settle()
	t.rows = newRows(waiting{second, t.Wait}, t.Format)
	_, err := t.rows.next()
	return err
}

func (t *table) readHeader() error {
	cells, err := t.rows.next()
	if fault, ok := errors.AsType[*event.LineError](err); ok {
		return headerError{errors.New(fault.Error())}
	} else if err != nil {
		return err
	}
	t.header, t.headerLine = slices.Clone(cells), t.Line()
	for i, name := range t.header {
		if name = strings.TrimSpace(name); name == "" {
			continue
		}
		point, comma := readings(name)
		isYear := i > 0 && len(name) == 4 && point == comma
		switch {
		case i == 0 && strings.HasPrefix(strings.TrimLeft(t.rows.lines[0], "[ "), "{"):
			return t.headerFault("this is JSON, not a table; say so with --format json")
		case point+comma != "" && !isYear && !strings.Contains(t.rows.lines[0], `"`+name+`"`):
			return t.headerFault("the header has the number %.40s where a name belongs; put a line of names first, or the name in quotes", name)
		case len(t.columns) == layout.MaxAttributes:
			return t.headerFault("the header has more than 1,024 columns, which is the limit of an event; remove some")
		case slices.ContainsFunc(t.columns, func(c *column) bool { return c.name == name }):
			return t.headerFault("the header has two columns named %.80q; rename or remove one", name)
		}
		t.columns = append(t.columns, &column{name: name, place: i})
	}
	return nil
}

func (t *table) headerFault(format string, args ...any) error {
	return headerError{fmt.Errorf("line %d: %s", t.headerLine, fmt.Sprintf(format, args...))}
}

// declare applies the schema, and brings the columns of each of its objects together.
func (t *table) declare() (err error) {
	var names []string
	var declared []schema.Column
	for _, c := range t.columns {
		names = append(names, c.name)
	}
	if t.Schema != nil {
		declared, err = t.Schema(names)
	}
	nested := false
	for n, c := range t.columns {
		c.keys = []string{c.name}
		if n < len(declared) {
			c.kind, c.declared = declared[n].Type, declared[n].Type != ""
			if len(declared[n].Keys) > 1 && strings.Join(declared[n].Keys, ".") == c.name {
				c.keys, nested = declared[n].Keys, true
			}
		}
	}
	if nested {
		slices.SortFunc(t.columns, func(a, b *column) int { return slices.Compare(a.keys, b.keys) })
	}
	return err
}

// survey shows the columns their cells. The second pass meets each fault in its turn.
func (t *table) survey(ahead *preview) error {
	for labelled := false; ; {
		cells, err := t.next()
		ahead.timed = true
		if _, inLine := errors.AsType[*event.LineError](err); err != nil && !inLine || errors.Is(err, errLongRow) {
			return nil
		}
		if line, separator := t.rows.lines[0], t.rows.parser.Comma; t.Line() == t.firstLine && separator != '\t' && separatorOf(line) != 0 && !strings.ContainsRune(line, separator) {
			return t.headerFault("the row below has another separator; if this is a title, delete the lines above the header, and else put that row's cell in quotes")
		}
		t.totals = 0
		if err != nil {
			continue
		}
		if !labelled && len(t.columns) > 1 && isTotals(cells) {
			labelled = true
			if t.Line() > t.firstLine {
				t.totals = t.Line()
				continue
			}
		}
		for _, c := range t.columns {
			if c.kind != event.TypeString {
				c.observe(cells[c.place])
			}
		}
	}
}

func isTotals(cells []string) bool {
	label := strings.TrimSuffix(cells[slices.IndexFunc(cells, isFilled)], ":")
	return slices.ContainsFunc([]string{"total", "totals", "grand total", "sum", "summe", "gesamt"}, func(word string) bool { return strings.EqualFold(word, label) })
}

// settle types the columns. One that does not show its decimal mark takes that of the others, if they agree.
func (t *table) settle() {
	marks := map[byte]bool{}
	for _, c := range t.columns {
		c.settle()
		marks[c.decimal] = true
		if c.surprises() && t.Note != nil {
			t.Note("The column %.80q is read as text, since not all of its cells are plain numbers.", c.name)
		}
	}
	if t.header[0] == "" && t.Note != nil {
		t.Note("The first column has no name, and is left out; name it to keep it.")
	}
	separator := t.rows.parser.Comma
	t.plainPoint = separator != ';' && !marks[',']
	for _, c := range t.columns {
		if marks['.'] && (c.decimal == 0 && !marks[','] || separator == ',') {
			c.decimal = '.'
		} else if marks[','] && c.decimal == 0 && !marks['.'] && separator != ',' {
			c.decimal = ','
		}
	}
}

// next returns the next row, which has a cell for each column.
func (t *table) next() ([]string, error) {
	cells, err := t.rows.next()
	for err == nil && len(t.columns) > 1 && slices.Equal(cells, t.header) { // as in files joined by cat
		cells, err = t.rows.next()
	}
	if err != nil {
		return nil, err
	}
	t.firstLine = cmp.Or(t.firstLine, t.Line())
	if err = t.fit(cells); err != nil && t.Line() == t.firstLine {
		err = fmt.Errorf("%w. If line %d is a title, delete the lines above the header", err, t.headerLine)
	}
	if err != nil {
		return nil, &event.LineError{Line: t.Line(), Err: err}
	}
	return cells, nil
}

// fit checks that a row's cells line up with the header's.
func (t *table) fit(cells []string) error {
	n := min(len(t.header), len(cells))
	t.width = cmp.Or(t.width, max(len(cells), len(t.header)))
	if len(cells) > t.width || slices.ContainsFunc(cells[n:], isFilled) || slices.ContainsFunc(t.header[n:], isFilled) {
		return fmt.Errorf("the row has %d cells, and the header %d; give it one for each column, with quotes around any that has a %q in it", len(cells), len(t.header), string(t.rows.parser.Comma))
	}
	for i, cell := range cells[:n] {
		// R and pandas number the rows in a first column with no name.
		if cell != "" && strings.TrimSpace(t.header[i]) == "" && (i > 0 || strings.Trim(cell, "0123456789") != "") {
			return fmt.Errorf("%.40q is in column %d, which has no name in the header; name the column, or remove it", cell, i+1)
		}
	}
	return nil
}

func (t *table) event(cells []string) (event.Event, error) {
	t.json = append(t.json[:0], '{')
	text, open := t.json, []string(nil)
	for _, c := range t.columns {
		form, value, err := c.value(cells[c.place], t.plainPoint)
		if err != nil {
			return event.Event{}, err
		} else if form == layout.Null {
			continue
		}
		objects := c.keys[:len(c.keys)-1]
		for len(open) > len(objects) || !slices.Equal(open, objects[:len(open)]) {
			text, open = append(text, '}'), open[:len(open)-1]
		}
		if len(text) > 1 {
			text = append(text, ',')
		}
		for _, key := range objects[len(open):] {
			text = append(layout.AppendQuoted(text, key), ":{"...)
		}
		open = objects
		text = layout.AppendValue(append(layout.AppendQuoted(text, c.keys[len(open)]), ':'), form, value)
	}
	text = append(text, strings.Repeat("}", len(open)+1)...)
	t.json = text
	return event.ParseJSON(text)
}
