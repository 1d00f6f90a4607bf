package main

import (
	"encoding/csv"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/weir-relay/weir/internal/textfile"
)

const maxNamesFile = 64 << 20

var (
	// nameHeadings are those of a table's column of names, the likeliest first.
	nameHeadings = []string{"name", "names", "username", "user name", "device", "devices"}
	// mosquittoHash follows each name in Mosquitto's password file.
	mosquittoHash = regexp.MustCompile(`:\$\w+\$.*`)
)

// readDeviceNames returns each name in a file once. It passes over blank lines and those that start with "#".
func readDeviceNames(path string) (names []string, _ error) {
	in, err := openInput(path, "name a file that has a device's name on each line")
	if err != nil {
		return nil, err
	}
	defer in.Close()
	prompt(in, "names")
	var table nameTable
	lines, seen := textfile.NewLines(textfile.Limit(textfile.Unpack(in), maxNamesFile), 1), map[string]int{}
	for lines.Next() {
		name, err := table.read(string(lines.Text))
		switch {
		case err != nil:
			return nil, badInputf("%s, line %d: %w", in.Name(), lines.Number, err)
		case name == "":
		case seen[name] > 0:
			note("line %d repeats the name %.80q of line %d, and is left out", lines.Number, name, seen[name])
		default:
			names, seen[name] = append(names, name), lines.Number
		}
	}
	switch {
	case lines.Err() != nil:
		return nil, badInputf("reading %s: %w", in.Name(), lines.Err())
	case len(names) == 0:
		return nil, badInputf("%s has no names; put one on each line", in.Name())
	}
	return names, nil
}

// A nameTable reads lines that have a name alone, or that are rows below a header.
type nameTable struct {
	separator rune // zero before the first line
	column    int
	hasHeader bool
}

// read returns "" for a line that has no name.
func (t *nameTable) read(line string) (string, error) {
	if strings.HasPrefix(line, "#") || t.separator == 0 && strings.HasPrefix(line, "sep=") {
		return "", nil
	}
	if !utf8.ValidString(line) || strings.ContainsRune(line, 0) {
		return "", errors.New("this is not text in UTF-8; save the file as that, or as CSV UTF-8")
	}
	first := t.separator == 0
	if first {
		t.separator = ','
		if i := strings.IndexAny(line, "\t;,"); i >= 0 && strings.Count(line[:i], `"`)%2 == 0 {
			t.separator = rune(line[i])
		}
	}
	row := csv.NewReader(strings.NewReader(mosquittoHash.ReplaceAllString(line, "")))
	row.Comma, row.LazyQuotes, row.TrimLeadingSpace = t.separator, true, t.separator != '\t'
	cells, err := row.Read()
	if err != nil {
		return "", fmt.Errorf("%w; put one name on each line", err)
	}
	switch {
	case first && t.takeHeader(cells), strings.TrimSpace(strings.Join(cells, "")) == "":
		return "", nil
	case !t.hasHeader && strings.TrimSpace(strings.Join(cells[1:], "")) != "":
		return "", errors.New(`there are several columns; put a header first that calls one of them "name", or quote a name that has a comma`)
	case t.column >= len(cells) || strings.TrimSpace(cells[t.column]) == "":
		return "", errors.New("the name is missing; give one, or delete the row")
	}
	return strings.TrimSpace(cells[t.column]), nil
}

// takeHeader reports whether cells are a header. A lone word must be the first heading, since a device may be called "device".
func (t *nameTable) takeHeader(cells []string) bool {
	headings := nameHeadings
	if len(cells) == 1 {
		headings = headings[:1]
	}
	for _, heading := range headings {
		if i := slices.IndexFunc(cells, func(cell string) bool { return strings.EqualFold(strings.TrimSpace(cell), heading) }); i >= 0 {
			t.column, t.hasHeader = i, true
			break
		}
	}
	if t.hasHeader && len(cells) > 1 {
		note("Only the column %q is read. Every device gets the terms of the flags.", cells[t.column])
	}
	return t.hasHeader
}
