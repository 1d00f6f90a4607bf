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
	maxLine     = 4096    // bytes, where a line holds one entry
	maxRecord   = 1 << 20 // bytes of any line, or of the lines of a zone's record
	maxReason   = 255     // bytes; a longer one is cut
)

// Formats names what [Write] takes.
var Formats = []string{"plain", "netset", "domains", "ids", "drop", "drop-json", "rbldnsd", "zone"}

// ReadFormats names what [Read] takes.
var ReadFormats = slices.Concat(Formats, []string{"dnset", "rpz", "hosts"})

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
		if err := checkFormat(format, ReadFormats); err != nil {
			return List{}, err
		}
	}
	list, err := readAll(r, format)
	if errors.Is(err, textfile.ErrTooLarge) {
		err = fmt.Errorf("%w; split the list", err)
	}
	return list, err
}

// readAll keeps no listing until it has found the whole file good, so that a refusal takes little memory.
func readAll(r io.Reader, given string) (List, error) {
	var (
		src source
		s   = survey{format: given}
	)
	defer src.close()
	if err := src.open(r); err != nil {
		return List{}, err
	}
	if err := src.pass(s.read); err != nil {
		return List{}, err
	}
	format, err := s.decide(given)
	if err != nil {
		return List{}, err
	}
	trial := &collector{format: format}
	if err := src.pass(trial.read); err != nil {
		return List{Format: format}, err
	}
	room := len(trial.hashes)
	c := &collector{format: format, listings: make([]lists.Listing, 0, room), index: make(map[uint64]int32, room)}
	if err := src.pass(c.read); err != nil {
		return List{Format: format}, err
	}
	name := given
	if given == "" {
		name = c.refineFormat(format)
	}
	warnings := c.warnings.sentences()
	if format == "dnset" && given != format && s.mixed() {
		warnings = slices.Insert(warnings, 0, "read as an rbldnsd dnset, whose addresses are backwards, so that 7.2.0.192 means 192.0.2.7")
	}
	return List{Format: name, Listings: c.listings, Warnings: warnings}, nil
}

func checkFormat(format string, among []string) error {
	if !slices.Contains(among, format) {
		return fmt.Errorf("%.40q is not a list format; use one of %s", format, strings.Join(among, ", "))
	}
	return nil
}
