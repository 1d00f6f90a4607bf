package listfile

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/weir-relay/weir/blacklist/lists"
)

// readPlain reads an entry a line. After it may come a count, a comment after "#",
// or a reason after ";", as DROP has; an address needs no ";" before its reason.
func readPlain(c *collector, holds kinds) {
	var prefixes []netip.Prefix
	c.each(maxLine, func(line string) (err error) {
		if isComment(line) {
			return nil
		}
		entry, rest := cutWord(line)
		if strings.ContainsAny(entry, `,"`) {
			return errors.New("this looks like CSV or JSON; keep only the addresses or names, one a line and with no quotes")
		}
		if after, ok := strings.CutPrefix(rest, "-"); ok && isAddress(entry) {
			if last, more := cutWord(strings.TrimSpace(after)); isAddress(last) {
				entry, rest = entry+"-"+last, more
			}
		}
		if word, more := cutWord(rest); isNumber(word) && (more == "" || isComment(more)) {
			rest = more
		}
		var l lists.Listing
		if !isAddress(entry) {
			if l.Key, err = parseName(entry, lists.Whole); err != nil {
				return err
			} else if rest != "" && !isComment(rest) {
				return errors.New("there is more after the name; give one entry a line, and put # before a comment")
			}
			return c.addPlain(l, rest, holds)
		}
		if prefixes, err = notation(inFull).appendRange(prefixes[:0], entry); err == nil {
			err = checkRemark(prefixes[0].Addr(), rest)
		}
		for i := 0; i < len(prefixes) && err == nil; i++ {
			l.Prefix = prefixes[i]
			err = c.addPlain(l, rest, holds)
		}
		return err
	})
}

func (c *collector) addPlain(l lists.Listing, rest string, holds kinds) error {
	if kind := kindOf(l.Key); holds&kind == 0 {
		return fmt.Errorf("this format holds no %v; use --format plain for a mixed list", kind)
	}
	if reason, ok := strings.CutPrefix(rest, ";"); ok {
		l.Reason = cleanLine(reason)
	} else if rest != "" {
		reason, _, _ = strings.Cut(rest, "#")
		l.Reason = cleanLine(reason)
	}
	c.add(l)
	return nil
}

// checkRemark refuses text after an address that would change what the line means.
func checkRemark(addr netip.Addr, rest string) error {
	switch {
	case rest == "" || isComment(rest):
		return nil
	case isValue(rest):
		return errors.New("a value after a colon is rbldnsd's; use --format rbldnsd")
	case isHostsLine(addr.String(), rest):
		return errors.New("this is a line of a hosts file; use --format hosts")
	}
	for word, rest := cutWord(rest); word != ""; word, rest = cutWord(rest) {
		if _, err := notation(inFull).appendRange(nil, strings.Trim(word, ",")); err == nil || word[0] == '/' {
			return errors.New("there is more of an address after the first; give one entry a line, and join a range with a dash")
		}
	}
	return nil
}
