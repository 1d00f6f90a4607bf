package listfile

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"

	"github.com/weir-relay/weir/blacklist/lists"
)

// Write writes one list, and returns sentences that say what the format could not
// hold. It never lists more than the listings do: where a format has no exceptions,
// ranges are split around them, and an exception among domains is an error.
func Write(w io.Writer, format string, listings []lists.Listing) (lost []string, err error) {
	if err := checkFormat(format, Formats); err != nil {
		return nil, err
	}
	var notes warnings
	listings = fit(format, listings, &notes)
	out := bufio.NewWriterSize(w, 64<<10) // it keeps its first error for Flush
	switch format {
	case "rbldnsd":
		writeRbldnsd(out, listings)
	case "zone":
		err = writeZone(out, listings, &notes)
	default:
		if listings, err = withoutExceptions(listings, &notes); err == nil {
			err = writeFlat(out, format, listings)
		}
	}
	if err != nil {
		return nil, err
	}
	return notes.sentences(), out.Flush()
}

// fit returns the listings that a format can hold, with reasons that are one line.
func fit(format string, listings []lists.Listing, notes *warnings) []lists.Listing {
	holds, hasCodes := kindsOf(format), format == "rbldnsd" || format == "zone"
	hasReasons := hasCodes || strings.HasPrefix(format, "drop")
	kept := make([]lists.Listing, 0, len(listings))
	for _, l := range listings {
		if holds&kindOf(l.Key) == 0 {
			notes.add("entries of a kind that this format does not hold are left out", l.String)
			continue
		}
		if !l.Until.IsZero() {
			notes.add("no list format holds an expiry, so these will not end by themselves", l.String)
		}
		if l.Code > 2 && !hasCodes {
			notes.add("answer codes are left out, which rbldnsd and zone would keep", l.String)
		}
		if reason := cleanLine(l.Reason); l.Reason != "" && !hasReasons {
			notes.add("reasons are left out, which rbldnsd and zone would keep", l.String)
		} else if reason != l.Reason {
			notes.add("reasons are cut to one printable line of 255 bytes", l.String)
			l.Reason = reason
		}
		kept = append(kept, l)
	}
	return kept
}

// withoutExceptions returns listings that cover the same with no exceptions.
func withoutExceptions(listings []lists.Listing, notes *warnings) ([]lists.Listing, error) {
	var holes []netip.Prefix
	for _, l := range listings {
		switch {
		case !l.Except:
		case l.Domain != "":
			return nil, fmt.Errorf("the exception for %v cannot be written in this format; use rbldnsd or zone", l.Key)
		case l.Prefix.IsValid():
			holes = append(holes, l.Prefix)
			notes.add("this format has no exceptions, so ranges are split around them", l.String)
		}
	}
	listings = slices.DeleteFunc(listings, func(l lists.Listing) bool { return l.Except })
	if len(holes) == 0 {
		return listings, nil
	}
	slices.SortFunc(holes, netip.Prefix.Compare)
	// Of pieces with one key, that of the narrowest listing is kept.
	slices.SortStableFunc(listings, func(a, b lists.Listing) int { return b.Prefix.Bits() - a.Prefix.Bits() })
	var pieces []lists.Listing
	for _, l := range listings {
		pieces = appendAround(pieces, l, holes)
	}
	slices.SortStableFunc(pieces, func(a, b lists.Listing) int { return a.Prefix.Compare(b.Prefix) })
	return slices.CompactFunc(pieces, func(a, b lists.Listing) bool { return a.Key == b.Key }), nil
}

// appendAround appends the parts of l that the holes inside it leave.
func appendAround(dst []lists.Listing, l lists.Listing, holes []netip.Prefix) []lists.Listing {
	p := l.Prefix
	switch i, same := slices.BinarySearchFunc(holes, p, netip.Prefix.Compare); {
	case same:
		return dst
	case i == len(holes) || !p.Contains(holes[i].Addr()):
		return append(dst, l)
	}
	l.Prefix = netip.PrefixFrom(p.Addr(), p.Bits()+1)
	dst = appendAround(dst, l, holes)
	l.Prefix = netip.PrefixFrom(lastOf(l.Prefix).Next(), p.Bits()+1)
	return appendAround(dst, l, holes)
}

func writeFlat(w *bufio.Writer, format string, listings []lists.Listing) error {
	if format == "drop-json" {
		return writeDropJSON(w, listings)
	}
	if format == "plain" && needsPlainMark(listings) {
		fmt.Fprintln(w, plainMark)
	}
	for _, l := range listings {
		switch {
		case format != "drop":
			fmt.Fprintln(w, l.String())
		case l.Reason == "":
			fmt.Fprintln(w, l.Prefix.String())
		default:
			fmt.Fprintln(w, l.Prefix, ";", l.Reason)
		}
	}
	return nil
}

// writeRbldnsd writes a dataset of the type "combined", with the test points.
func writeRbldnsd(w *bufio.Writer, listings []lists.Listing) {
	fmt.Fprint(w, "# Serve this with: rbldnsd -b ADDRESS ZONE:combined:FILE\n")
	for _, dataset := range []struct {
		start string
		zones []lists.Zone
	}{
		{"$DATASET ip4trie @\n127.0.0.2\n", []lists.Zone{lists.IP4}},
		{"$DATASET ip6trie @\n0::ffff:7f00:2\n", []lists.Zone{lists.IP6}},
		{"$DATASET dnset @\ntest\n", []lists.Zone{lists.IDs, lists.Domains}},
	} {
		fmt.Fprint(w, dataset.start)
		for _, l := range listings {
			if slices.Contains(dataset.zones, l.Zone()) {
				fmt.Fprintln(w, rbldnsdLine(l))
			}
		}
	}
}

func rbldnsdLine(l lists.Listing) string {
	entry := subject(l.Key)
	switch {
	case entry[0] == ':': // which would set the defaults
		entry = "0" + entry
	case l.Domain != "" && l.Reach == lists.Whole:
		entry = "." + entry
	case l.Domain != "" && l.Reach == lists.Below:
		entry = "*." + entry
	}
	text := strings.ReplaceAll(l.Reason, "$", "$$")
	switch {
	case l.Except:
		return "!" + entry
	case text == "" && l.Code <= 2:
		return entry
	case strings.HasPrefix(text, "="): // the first is taken as a mark
		text = "=" + text
	}
	return fmt.Sprintf("%s :%d:%s", entry, cmp.Or(l.Code, 2), text)
}
