package text

import (
	"bytes"
	"slices"
	"strings"

	"golang.org/x/net/publicsuffix"
)

const (
	// linkWeight is for what can only be a link or a phone number, which is an advert by itself.
	linkWeight = 5 * word
	// hostWeight is for a domain that stands alone, which may as well be the name of a host or a file.
	hostWeight = 3 * word
	// numberWeight is for digits in a row, which may as well be an id.
	numberWeight = 2 * word
)

// reservedSuffixes are not on the public list, yet names under them are taken for links.
var reservedSuffixes = []string{"example", "test", "invalid"}

// cutLinks adds the domains in a chunk of folded text, and puts spaces in their place. A link is
// known by the domain that someone had to register, so that made-up subdomains change nothing.
func (sp *splitter) cutLinks(chunk []byte, inProse bool) {
	inHost := func(c byte) bool { return isLatin(c) || isDigit(c) || c == '-' || c == '.' }
	for start, end := 0, 0; start < len(chunk); start = end + 1 {
		for end = start; end < len(chunk) && inHost(chunk[end]); {
			end++
		}
		host := bytes.Trim(chunk[start:end], ".-")
		if bytes.IndexByte(host, '.') < 0 {
			continue
		}
		hasScheme := bytes.HasSuffix(chunk[:start], []byte("://"))
		domain := registered(host, hasScheme)
		if domain == "" {
			continue
		}
		w := hostWeight
		if inProse || hasScheme || bytes.HasPrefix(host, []byte("www.")) || bytes.HasPrefix(chunk[end:], []byte("/")) {
			w = linkWeight
		}
		sp.add([]byte(domain), w, true)
		for i := start; i < end; i++ {
			chunk[i] = ' '
		}
	}
}

// registered returns "" for what is no host. After a scheme, anything is one.
func registered(host []byte, hasScheme bool) string {
	last := host[bytes.LastIndexByte(host, '.')+1:]
	if !isLatin(last[0]) && !hasScheme {
		return ""
	}
	_, known := publicsuffix.PublicSuffix(string(last))
	if domain, err := publicsuffix.EffectiveTLDPlusOne(string(host)); err == nil && (known || slices.Contains(reservedSuffixes, string(last))) {
		return domain
	}
	if hasScheme {
		return string(host)
	}
	return ""
}

// A phone number has so many digits. It is known by the last nine, however it is spaced or dialled.
const fewestDigits, mostDigits = 9, 15

// findPhones adds the phone numbers in folded text.
func (sp *splitter) findPhones(text []byte) {
	for start := 0; start < len(text); start++ {
		if !isDigit(text[start]) {
			continue
		}
		end := start
		for i := start; i < len(text) && i <= end+3 && (isDigit(text[i]) || strings.IndexByte(" -.()", text[i]) >= 0); i++ {
			if isDigit(text[i]) {
				end = i + 1
			}
		}
		if end-start >= fewestDigits && end-start <= 3*mostDigits {
			sp.addPhone(text[:start], text[start:end], text[end:])
		}
		start = end
	}
}

func (sp *splitter) addPhone(before, number, after []byte) {
	// What touches these is part of a time, an id or a longer number.
	if n := len(before); n > 0 && (isLatin(before[n-1]) || strings.IndexByte("-_./=", before[n-1]) >= 0) ||
		len(after) > 0 && (isLatin(after[0]) || strings.IndexByte(":_/", after[0]) >= 0) {
		return
	}
	groups := bytes.FieldsFunc(number, func(r rune) bool { return !isDigit(byte(r)) })
	digits, last := bytes.Join(groups, nil), groups[len(groups)-1]
	dotted := bytes.IndexByte(number, '.') >= 0
	switch {
	case len(digits) < fewestDigits || len(digits) > mostDigits:
	case dotted && (bytes.IndexByte(number, ' ') >= 0 || len(groups) < 3 || len(groups) == 4 && len(last) < 4): // decimals, or an IP address
	case len(groups) >= 3 && len(groups[0]) == 4 && len(groups[1]) == 2 && len(groups[2]) == 2 && groups[0][0] != '0': // a date
	case bytes.HasSuffix(before, []byte("+")) || len(groups) >= 3 && len(last) >= 2:
		sp.add(digits[len(digits)-fewestDigits:], linkWeight, true)
	case bytes.ContainsFunc(before, isWordLetter) || bytes.ContainsFunc(after, isWordLetter):
		sp.add(digits[len(digits)-fewestDigits:], numberWeight, false)
	}
}

func isWordLetter(r rune) bool { return r >= 'a' }
