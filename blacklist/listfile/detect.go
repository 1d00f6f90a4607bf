package listfile

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/weir-relay/weir/internal/textfile"
)

func isComment(s string) bool { return s != "" && (s[0] == '#' || s[0] == ';') }

// cutWord splits s at its first space or comment.
func cutWord(s string) (word, rest string) {
	for i := range len(s) {
		if c := s[i]; c == ' ' || c == '\t' || c == '#' || c == ';' {
			return s[:i], strings.TrimLeft(s[i:], " \t")
		}
	}
	return s, ""
}

// A survey is what a first look at every line has found.
type survey struct {
	format  string // as given, or by the first line that only one format could have
	likely  string // by lines that two could have
	lines   int
	shapes       // of the entries outside any $DATASET
	dataset bool // a $DATASET line has come
	policy  bool // a record is a rule of a response policy zone
}

func (s *survey) read(lines *textfile.Lines) error {
	for lines.Next() {
		line := string(lines.Text)
		s.lines++
		if err := checkText(line, s.lines); err != nil {
			return err
		}
		if s.format == "" {
			s.detect(line)
		}
		switch name, _, directive := cutDirective(line); {
		case directive:
			s.dataset = s.dataset || name == "DATASET"
		case isComment(line) || isValue(line) || s.dataset:
		case s.format == "zone":
			s.policy = s.policy || isRule(line)
		default:
			s.count(firstWord(strings.TrimSpace(strings.TrimPrefix(line, "!"))))
		}
	}
	if s.lines == 0 {
		return errors.New("the file is empty; check that it was downloaded whole")
	}
	return nil
}

// checkText names what is often saved in place of a list.
func checkText(line string, number int) error {
	switch {
	case strings.Contains(line, "\x00"):
		return errors.New("this is not text, or is UTF-16 with no byte order mark; unpack it or save it as UTF-8")
	case number > 1:
	case line[0] == '<':
		return errors.New("this is HTML or XML, not a list; the download probably gave an error page, so fetch the raw file")
	case line == "[" || line[0] == '[' && strings.IndexAny(strings.TrimSpace(line[1:]), `{"`) == 0:
		return errors.New("this is a JSON array; give one entry a line, as `jq -rc '.[]'` writes them")
	}
	return nil
}

func (s *survey) detect(line string) {
	name, _, directive := cutDirective(line)
	word, rest := cutWord(line)
	switch first := s.shapes == (shapes{}); {
	case first && line == plainMark:
		s.format = "plain"
	case line[0] == '$' && (name == "ORIGIN" || name == "INCLUDE" || name == "GENERATE"):
		s.format = "zone"
	case name == "TTL": // zones have it too
		s.likely = "rbldnsd"
	case line[0] == '$' && len(name) == 1, slices.Contains([]string{"SOA", "NS", "DATASET", "TIMESTAMP", "MAXRANGE4"}, name):
		s.format = "rbldnsd"
	case directive || isComment(line):
	case first && line[0] == '{':
		s.format = "drop-json"
	case first && (isRecord(line) || isRule(line)):
		s.format = "zone"
	case isValue(line), isValue(rest), len(word) > 1 && word[0] == '!', first && s.likely != "":
		s.format = "rbldnsd"
	case word[0] == '.' && strings.Contains(word[1:], "."): // plain lists may have it too
		s.likely = "rbldnsd"
	case isHostsLine(word, rest):
		s.format = "hosts"
	case first && strings.HasPrefix(rest, "; SBL"):
		s.format = "drop"
	}
}

// decide returns the format to read. What no line marks is plain, whose reader refuses a line
// that could mean two things.
func (s *survey) decide(given string) (string, error) {
	switch format := cmp.Or(s.format, s.likely, "plain"); {
	case format == "zone" && given == "" && s.policy:
		return "rpz", nil
	case s.format == "" && format == "plain" && s.mayBeDnset():
		return "", errDirection
	case format == "rbldnsd" && !s.dataset:
		return s.rbldnsdType(s.format != "", given != "")
	default:
		return format, nil
	}
}

// isHostsLine reports whether a line's first word and its rest block a name, or define localhost.
func isHostsLine(word, rest string) bool {
	name := firstWord(rest)
	return (name == "localhost" || name == "broadcasthost" || strings.Contains(name, ".")) && isSink(word)
}

// isRule reports whether a line is a record that only a response policy zone would have.
func isRule(line string) bool {
	line, _, _ = strings.Cut(line, ";")
	fields := strings.Fields(strings.ToLower(line))
	if len(fields) < 2 || strings.Contains(line, "#") {
		return false
	}
	kind, data := fields[len(fields)-2], fields[len(fields)-1]
	return kind == "cname" && (data == "." || data == "*." || strings.HasPrefix(data, "rpz-")) || kind == "a" && data == "0.0.0.0"
}

// isRecord reports whether a line looks like the first record of a zone file.
func isRecord(line string) bool {
	line, _, _ = strings.Cut(line, ";")
	line, _, _ = strings.Cut(line, "#")
	fields := strings.Fields(strings.ToUpper(line))
	for i := 1; i < min(4, len(fields)-1); i++ {
		switch next := fields[i+1]; fields[i] {
		case "SOA", "NS":
			return true
		case "TXT":
			return next[0] == '"'
		case "A":
			return strings.HasPrefix(next, "127.")
		}
	}
	return len(fields) > 2 && fields[0] == "@"
}
