package listfile

import (
	"cmp"
	"errors"
	"net/netip"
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
	format string // as given, or by the first line that only one format could have
	likely string // by lines that two could have
	lines  int
	// Entries outside any $DATASET, by their shape:
	names   int  // which only a dnset holds
	dotted  int  // numbers and dots, which a dnset reads backwards and all else forwards
	ranges  int  // other addresses, which a dnset cannot hold
	turned  int  // of the dotted, those that make sense only backwards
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
	switch first := s.names+s.dotted+s.ranges == 0; {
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

// examples are the test point of every list, and the ranges that samples use.
var examples = []netip.Prefix{
	testAddress.Prefix, netip.MustParsePrefix("192.0.2.0/24"), netip.MustParsePrefix("198.51.100.0/24"), netip.MustParsePrefix("203.0.113.0/24"),
}

func (s *survey) count(entry string) {
	switch {
	case !isAddress(entry) || strings.HasPrefix(entry, "*.") || entry[0] == '.' || strings.Count(entry, ".") > 4 && !strings.Contains(entry, "-"):
		s.names++
	case strings.ContainsAny(entry, "/-:") || entry == "127.0.0.2":
		s.ranges++
	default:
		s.dotted++
		if addr, _ := netip.ParseAddr(entry); addr.Is4() {
			b := addr.As4()
			turned := netip.AddrFrom4([4]byte{b[3], b[2], b[1], b[0]})
			// No client has an address from 224.0.0.0 up.
			if b[0] >= 224 && b[3] < 224 || slices.ContainsFunc(examples, func(p netip.Prefix) bool { return p.Contains(turned) }) {
				s.turned++
			}
		}
	}
}

var errDirection = errors.New("it could be an rbldnsd dnset, where 7.2.0.192 means 192.0.2.7, or hold its addresses as they are written; " +
	"give --format dnset for the first. For the second give --format plain, or put `$DATASET ip4set @` before the addresses and `$DATASET dnset @` before the names")

// decide returns the format to read. What no line marks is plain, whose reader refuses a line
// that could mean two things. A file does not say which of rbldnsd's types it has, but only a
// dnset holds names. A few names among many addresses may be strays, which rbldnsd would skip.
func (s *survey) decide(given string) (string, error) {
	format, mixed := cmp.Or(s.format, s.likely, "plain"), s.names > 0 && s.dotted > 0
	backwards := s.ranges == 0 && s.turned*20 > s.dotted // by chance, about one in nine of a dnset's is turned
	switch {
	case format == "zone" && given == "" && s.policy:
		return "rpz", nil
	case format == "plain" && given == "" && mixed && backwards:
		return "", errDirection
	case format != "rbldnsd" || s.dataset:
	case mixed && (s.ranges > 0 || !backwards && (s.dotted > 10*s.names || s.format == "")), s.names == 0 && backwards && given == "":
		return "", errDirection
	case s.names > 0 && s.ranges == 0:
		return "dnset", nil
	}
	return format, nil
}

// warnings says which way addresses were read, if the file left that to a guess.
func (s *survey) warnings(given, format string) []string {
	switch {
	case s.names == 0 || s.dotted == 0 || format == given:
	case format == "dnset":
		return []string{"read as an rbldnsd dnset, whose addresses are backwards, so that 7.2.0.192 means 192.0.2.7"}
	case format == "plain" && s.ranges == 0:
		return []string{"addresses are read as they are written; if this is an rbldnsd dnset, which has them backwards, import it with --format dnset --replace"}
	}
	return nil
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
