package listfile

import (
	"errors"
	"fmt"
	"hash/maphash"
	"net/netip"
	"slices"
	"strings"

	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/internal/textfile"
)

// A collector gathers what a reader finds. One with no index is on a trial, and only counts.
type collector struct {
	format string
	lines  *textfile.Lines
	number int    // of the line being read
	line   string // its text

	listings []lists.Listing
	index    map[uint64]int32 // by the key's hash, which takes a fifth of the room
	hashes   []uint64         // of the keys, on a trial
	full     bool
	bad      BadLines
	warnings warnings
}

func (c *collector) read(lines *textfile.Lines) error {
	c.lines, c.bad.Format = lines, c.format
	switch c.format {
	case "rbldnsd", "dnset":
		readRbldnsd(c)
	case "zone", "rpz":
		readZone(c)
	case "hosts":
		readHosts(c)
	case "drop-json":
		readDropJSON(c)
	default:
		readPlain(c, kindsOf(c.format))
	}
	c.countHashes()
	switch {
	case c.full:
		return fmt.Errorf("it has more than %d entries; split the list", maxListings)
	case c.bad.Count > 0:
		return &c.bad
	case len(c.listings)+len(c.hashes) == 0:
		return errors.New(strings.Join(append([]string{"the file lists nothing; check that it was downloaded whole"}, c.warnings.sentences()...), "\n"))
	}
	return nil
}

// countHashes drops the hashes that repeat.
func (c *collector) countHashes() {
	slices.Sort(c.hashes)
	c.hashes = slices.Compact(c.hashes)
	c.full = c.full || len(c.hashes) > maxListings
}

func (c *collector) addHash(k lists.Key) {
	const few, most = 1 << 16, maxListings * 3 / 2
	c.hashes = append(c.hashes, maphash.Comparable(seed, k))
	switch len(c.hashes) {
	case few: // growing by steps would leave as much again to collect
		c.hashes = slices.Grow(c.hashes, most-few)
	case most:
		c.countHashes()
	}
}

var seed = maphash.MakeSeed()

// find returns the listing with a key, or else nil and the key's place in the index.
func (c *collector) find(k lists.Key) (_ *lists.Listing, place uint64) {
	for place = maphash.Comparable(seed, k); ; place++ {
		i, taken := c.index[place]
		if !taken {
			return nil, place
		} else if l := &c.listings[i]; l.Key == k {
			return l, place
		}
	}
}

// next moves to the next line that is not blank, and reports whether there is one to read.
func (c *collector) next() bool {
	if c.full || !c.lines.Next() {
		return false
	}
	c.number, c.line = c.lines.Number, string(c.lines.Text)
	return true
}

// each calls read for every line that is not blank, and notes its errors.
func (c *collector) each(longest int, read func(line string) error) {
	for c.next() {
		if len(c.line) <= longest {
			c.fail(read(c.line))
		} else if !isComment(c.line) {
			c.fail(fmt.Errorf("the line is longer than %d bytes; put each entry on its own line", longest))
		}
	}
}

// fail marks the current line as bad, unless err is nil.
func (c *collector) fail(err error) {
	if err == nil {
		return
	}
	c.bad.Count++
	if c.bad.Count <= maxNamed {
		c.bad.Lines = append(c.bad.Lines, BadLine{c.number, clip(c.line), cleanLine(err.Error())})
	}
}

func (c *collector) warn(sentence string, k lists.Key) {
	c.warnings.add(sentence, func() string { return fmt.Sprintf("%v (line %d)", k, c.number) })
}

// skip warns that a part of the current line is left out.
func (c *collector) skip(sentence, what string) {
	c.warnings.add(sentence, func() string { return fmt.Sprintf("%s (line %d)", cleanLine(what), c.number) })
}

// add takes a listing. Of two with one key the first stands, unless the second is
// an exception.
func (c *collector) add(l lists.Listing) {
	if c.index == nil {
		c.addHash(l.Key)
		return
	}
	old, place := c.find(l.Key)
	if old != nil {
		if l.Except {
			*old = l
		}
		return
	}
	if len(c.listings) == maxListings { // the file has grown since its trial
		c.full = true
		return
	}
	if l.Prefix.IsValid() && !l.Except {
		c.warnOfRange(l.Key)
	}
	c.index[place] = int32(len(c.listings))
	c.listings = append(c.listings, l)
}

var carrierNAT = netip.MustParsePrefix("100.64.0.0/10")

var private = []netip.Prefix{
	netip.MustParsePrefix("10.0.0.0/8"), carrierNAT, netip.MustParsePrefix("169.254.0.0/16"),
	netip.MustParsePrefix("172.16.0.0/12"), netip.MustParsePrefix("192.168.0.0/16"),
	netip.MustParsePrefix("fc00::/7"), netip.MustParsePrefix("fe80::/10"),
}

var loopback4, loopback6 = netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("::1/128")

// warnOfRange warns of ranges that are seldom meant.
func (c *collector) warnOfRange(k lists.Key) {
	p := k.Prefix
	if a := p.Addr(); p.Bits() > 16 && a.IsGlobalUnicast() && !a.IsPrivate() && !carrierNAT.Contains(a) {
		return // as for nearly every entry
	}
	if p.Overlaps(loopback4) || p.Overlaps(loopback6) {
		c.warn("loopback addresses are listed, which clients on the relay's own machine use", k)
	}
	for _, q := range private {
		if p.Overlaps(q) {
			c.warn("private addresses are listed, which your own network may use", k)
			break
		}
	}
	if p.Bits() <= 8 || p.Addr().Is6() && p.Bits() <= 16 {
		c.warn("very wide ranges are listed", k)
	}
}

// code turns a DNS answer into a listing's code.
func (c *collector) code(answer netip.Addr) uint8 {
	b := answer.As4()
	if [3]byte(b[:]) != [3]byte{127, 0, 0} || b[3] < 2 {
		c.warnings.add("weir answers 127.0.0.2 to 127.0.0.255, so other answers keep only their last octet, or become 127.0.0.2",
			func() string { return fmt.Sprintf("%v (line %d)", answer, c.number) })
	}
	if b[3] <= 2 {
		return 0
	}
	return b[3]
}

// refineFormat names a format that was guessed more closely, and warns where the guess
// decided how far a name reaches.
func (c *collector) refineFormat(format string) string {
	var found kinds
	var reaches [3]int
	for _, l := range c.listings {
		found |= kindOf(l.Key)
		if l.Domain != "" && !l.Except {
			if l.Reach == lists.Whole && !strings.Contains(l.Domain, ".") {
				l.Reach = lists.Below // ".example" is a wildcard too
			}
			reaches[l.Reach]++
		}
	}
	if format == "dnset" {
		format = "rbldnsd"
	}
	switch {
	case format == "rbldnsd" && reaches[lists.Exact] > 0:
		c.warnings.add("read as an rbldnsd file, where a bare name does not cover the names below it",
			func() string { return count(reaches[lists.Exact], "such name") })
	case format == "plain" && reaches[lists.Whole] > 0 && reaches[lists.Below] > 0:
		c.warnings.add("a bare name covers the names below it too, though the file has wildcards; use --format rbldnsd if it should not",
			func() string { return count(reaches[lists.Whole], "such name") })
	}
	switch {
	case format == "plain" && found == domains:
		return "domains"
	case format == "plain" && found == ids:
		return "ids"
	default:
		return format
	}
}

// cleanLine makes text one printable line, of at most maxReason bytes.
func cleanLine(text string) string { return clip(lists.Printable(strings.TrimSpace(text), maxReason)) }

// clip also copies, so that the result does not keep its line in memory.
func clip(text string) string {
	if len(text) > maxReason {
		text = strings.ToValidUTF8(text[:maxReason], "")
	}
	return strings.Clone(text)
}
