package listfile

import (
	"errors"
	"net/netip"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"

	"github.com/weir-relay/weir/blacklist/lists"
)

// kinds is a set of the kinds of key.
type kinds uint8

const (
	addresses kinds = 1 << iota
	domains
	ids
)

func (k kinds) String() string {
	switch k {
	case addresses:
		return "addresses"
	case domains:
		return "domains"
	default:
		return "ids"
	}
}

func kindOf(k lists.Key) kinds {
	switch {
	case k.Prefix.IsValid():
		return addresses
	case k.Domain != "":
		return domains
	default:
		return ids
	}
}

// kindsOf returns what a format can hold.
func kindsOf(format string) kinds {
	switch format {
	case "netset", "drop", "drop-json":
		return addresses
	case "domains":
		return domains
	case "ids":
		return ids
	default:
		return addresses | domains | ids
	}
}

// international allows the underscores that real lists have.
var international = idna.New(idna.MapForLookup(), idna.StrictDomainName(false), idna.CheckHyphens(false))

var errName = errors.New("not an address, a domain or an id; write one like 192.0.2.0/24, spam.example or the 52 characters that `weir id` prints")

// parseName reads an id or a domain. A domain with no mark before it reaches as far as bare.
func parseName(entry string, bare lists.Reach) (lists.Key, error) {
	name, reach, marked := entry, bare, true
	switch {
	case strings.HasPrefix(entry, "*."):
		name, reach = entry[2:], lists.Below
	case strings.HasPrefix(entry, "."):
		name, reach = entry[1:], lists.Whole
	case strings.HasPrefix(entry, "="):
		name, reach = entry[1:], lists.Exact
	default:
		marked = false
	}
	if strings.ContainsFunc(name, func(r rune) bool { return r >= utf8.RuneSelf }) {
		var err error
		if !utf8.ValidString(name) {
			return lists.Key{}, errors.New("the name is not UTF-8; save the file as UTF-8")
		} else if name, err = international.ToASCII(name); err != nil {
			return lists.Key{}, errName
		}
	}
	if !marked && !strings.Contains(strings.TrimSuffix(name, "."), ".") {
		if k, err := lists.ParseKey(name); err == nil {
			return k, nil
		}
		return lists.Key{}, errName
	}
	k, err := lists.DomainKey(strings.Clone(name), reach)
	switch {
	case err == nil:
		return k, nil
	case strings.Contains(name, "://") || strings.Contains(name, "@"):
		return k, errors.New("a URL or a mail address cannot be listed; keep only its domain")
	default:
		return k, errName
	}
}

// subject is what rbldnsd's "$" stands for.
func subject(k lists.Key) string {
	if k.Domain != "" {
		return k.Domain
	}
	return k.String()
}

var testAddress = lists.AddrKey(netip.MustParseAddr("127.0.0.2"))

// isTestPoint reports whether every DNS list has k, by RFC 5782.
func isTestPoint(k lists.Key) bool {
	return k == testAddress || k.Domain == "test" && k.Reach == lists.Exact
}
