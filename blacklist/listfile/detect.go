package listfile

import (
	"iter"
	"strings"
)

// lines yields the lines that are not blank, trimmed, with their numbers.
func lines(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		n := 0
		for line := range strings.Lines(text) {
			n++
			// Files that were joined have a byte order mark in the middle.
			if line = strings.TrimSpace(strings.TrimPrefix(line, "\ufeff")); line != "" && !yield(n, line) {
				return
			}
		}
	}
}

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

// detect goes by the first line that only one format could have. What has no such
// line is plain, whose reader refuses whatever could mean two things.
func detect(text string) string {
	format, entries := "plain", 0
	for _, line := range lines(text) {
		word, rest := cutWord(line)
		if name, _, ok := cutDirective(line); ok {
			switch name {
			case "ORIGIN", "INCLUDE", "GENERATE":
				if line[0] == '$' {
					return "zone"
				}
			case "TTL": // both have it
				format = "rbldnsd"
			case "SOA", "NS", "DATASET", "TIMESTAMP", "MAXRANGE4":
				return "rbldnsd"
			default:
				if line[0] == '$' && len(name) == 1 {
					return "rbldnsd"
				}
			}
			continue
		}
		if isComment(line) {
			continue
		}
		entries++
		switch {
		case entries == 1 && line[0] == '{':
			return "drop-json"
		case entries == 1 && isRecord(line):
			return "zone"
		case isValue(line), isValue(rest), len(word) > 1 && (word[0] == '!' || word[0] == '.' && strings.Contains(word[1:], ".")):
			return "rbldnsd"
		case entries == 1 && format == "plain" && strings.HasPrefix(rest, "; SBL"):
			return "drop"
		}
	}
	return format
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
