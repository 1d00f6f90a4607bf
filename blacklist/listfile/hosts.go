package listfile

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/weir-relay/weir/blacklist/lists"
)

// readHosts lists the names that a hosts file sends nowhere.
func readHosts(c *collector) {
	c.each(maxRecord, func(line string) error {
		if isComment(line) {
			return nil
		}
		target, names := cutWord(line)
		sink := isSink(target)
		if _, err := netip.ParseAddr(target); err != nil && !sink || names == "" || isComment(names) {
			return errors.New("a line of a hosts file is an address and then names, like 0.0.0.0 spam.example")
		}
		for name, rest := cutWord(names); name != ""; name, rest = cutWord(rest) {
			switch {
			case isLocal(name):
			case isAddress(name):
				c.skip("a hosts file cannot block an address, so these are skipped", name)
			case !sink:
				c.skip("names that lead to a real address are not blocked, so they are skipped", name)
			default:
				k, err := parseName(name, lists.Exact)
				if err != nil {
					return fmt.Errorf("%.60q is not a domain; put # before a comment", name)
				}
				c.add(lists.Listing{Key: k})
			}
		}
		return nil
	})
}

// isSink reports whether an address is one that blocklists give for a name to block it.
// Debian gives 127.0.1.1 for the machine's own name.
func isSink(text string) bool {
	if text == "0" || text == "255.255.255.255" {
		return true
	}
	addr, _ := netip.ParseAddr(text)
	return addr.IsUnspecified() || addr.IsLoopback() && text != "127.0.1.1"
}

// isLocal reports whether a name is one of those with which any hosts file starts.
func isLocal(name string) bool {
	name = strings.ToLower(strings.TrimSuffix(name, "."))
	last := name[strings.LastIndexByte(name, '.')+1:]
	return last == name || isSink(name) || last == "localhost" || last == "local" || strings.HasPrefix(last, "localdomain")
}
