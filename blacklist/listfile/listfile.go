// Package listfile reads and writes the files in which blocklists are passed around.
//
// It is part of weir's implementation, and its API may change in any release.
package listfile

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/internal/textfile"
)

// Bounds on one file.
const (
	maxText     = 512 << 20 // bytes, once unpacked
	maxListings = 4 << 20
	maxLine     = 4096 // bytes
	maxReason   = 255  // bytes; a longer one is cut
)

// Formats names what [Read] and [Write] take.
var Formats = []string{"plain", "netset", "domains", "ids", "drop", "drop-json", "rbldnsd", "zone"}

// A List is what a file holds.
type List struct {
	Format   string
	Listings []lists.Listing // in the file's order, each key once
	Warnings []string        // a few sentences, safe to print
}

// Read reads a whole list, which may be gzipped, or UTF-16 with a byte order mark.
// If format is "" the content decides. With any bad line there are no listings, and
// the error is a [*BadLines].
func Read(r io.Reader, format string) (List, error) {
	if format != "" {
		if err := checkFormat(format); err != nil {
			return List{}, err
		}
	}
	text, err := readText(r)
	if err == nil {
		err = checkText(text)
	}
	if err != nil {
		return List{}, err
	}
	guessed := format == ""
	if guessed {
		format = detect(text)
	}
	c := newCollector(text)
	switch format {
	case "rbldnsd":
		readRbldnsd(c, text)
	case "zone":
		readZone(c, text)
	case "drop-json":
		readDropJSON(c, text)
	default:
		readPlain(c, text, kindsOf(format))
	}
	if c.bad.Count > 0 {
		c.bad.Format = format
		return List{Format: format}, &c.bad
	}
	if len(c.listings) == 0 {
		return List{Format: format}, errors.New("the file lists nothing; check that it was downloaded whole")
	}
	if guessed {
		format = c.refineFormat(format)
	}
	return List{Format: format, Listings: c.listings, Warnings: c.warnings.sentences()}, nil
}

func checkFormat(format string) error {
	if !slices.Contains(Formats, format) {
		return fmt.Errorf("%.40q is not a list format; use one of %s", format, strings.Join(Formats, ", "))
	}
	return nil
}

func readText(r io.Reader) (string, error) {
	var text strings.Builder
	if _, err := io.Copy(&text, io.LimitReader(textfile.Unpack(r), maxText+1)); err != nil {
		return "", fmt.Errorf("the list cannot be read to its end: %w; check that the file is whole", err)
	}
	if text.Len() > maxText {
		return "", fmt.Errorf("the list is larger than %d MiB; split it", maxText>>20)
	}
	if s := text.String(); !strings.Contains(s, "\n") {
		return strings.ReplaceAll(s, "\r", "\n"), nil // or a first comment would hide the rest
	}
	return text.String(), nil
}

// checkText names what is often saved in place of a list.
func checkText(text string) error {
	switch start := strings.TrimSpace(text); {
	case start == "":
		return errors.New("the file is empty; check that it was downloaded whole")
	case start[0] == '<':
		return errors.New("this is HTML or XML, not a list; the download probably gave an error page, so fetch the raw file")
	case start[0] == '[' && strings.IndexAny(strings.TrimSpace(start[1:]), `{"`) == 0:
		return errors.New("this is a JSON array; give one entry a line, as `jq -rc '.[]'` writes them")
	case strings.Contains(text, "\x00"):
		return errors.New("this is not text, or is UTF-16 with no byte order mark; unpack it or save it as UTF-8")
	default:
		return nil
	}
}
