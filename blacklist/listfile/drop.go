package listfile

import (
	"bufio"
	"errors"
	"fmt"
	"net/netip"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/blacklist/lists"
)

// A dropLine is a line of Spamhaus's DROP lists in JSON: a range, or the metadata
// that follows the ranges.
type dropLine struct {
	CIDR    string `json:"cidr,omitempty"`
	SBL     string `json:"sblid,omitempty"`
	Type    string `json:"type,omitempty"`
	Records *int   `json:"records,omitempty"`
}

func readDropJSON(c *collector) {
	var prefixes []netip.Prefix
	records := 0 // since the last metadata, as files may have been joined
	c.each(maxLine, func(line string) (err error) {
		var l dropLine
		malformed := json.Unmarshal([]byte(line), &l) != nil
		if !malformed && l.Type == "metadata" {
			if l.Records != nil && *l.Records != records {
				c.warnings.add("the file may not be whole", func() string {
					return fmt.Sprintf("line %d counts %d records where there are %d", c.number, *l.Records, records)
				})
			}
			records = 0
			return nil
		}
		records++
		if malformed || l.CIDR == "" {
			return errors.New(`each line must be one JSON object, like {"cidr":"192.0.2.0/24","sblid":"SBL1"}`)
		}
		prefixes, err = notation(inFull).appendRange(prefixes[:0], l.CIDR)
		for _, p := range prefixes {
			c.add(lists.Listing{Key: lists.Key{Prefix: p}, Reason: cleanLine(l.SBL)})
		}
		return err
	})
	if records > 0 {
		c.warnings.add("the file may not be whole", func() string { return "it does not end with a line of metadata" })
	}
}

func writeDropJSON(w *bufio.Writer, listings []lists.Listing) error {
	write := func(l dropLine) error {
		if err := json.MarshalWrite(w, &l); err != nil {
			return err
		}
		return w.WriteByte('\n')
	}
	for _, l := range listings {
		if err := write(dropLine{CIDR: l.Prefix.String(), SBL: l.Reason}); err != nil {
			return err
		}
	}
	return write(dropLine{Type: "metadata", Records: new(len(listings))})
}
