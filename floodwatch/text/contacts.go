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
	numberWeight = 3 * word
)

// reservedSuffixes are not on the public list, yet names under them are taken for links.
var reservedSuffixes = []string{"example", "test", "invalid"}

// hiddenDots are how a link is written to get past a filter.
var hiddenDots = [][]byte{[]byte("[.]"), []byte("(.)"), []byte("[dot]"), []byte("(dot)"), []byte(" dot ")}

func restoreDots(text []byte) []byte {
	if !bytes.Contains(text, []byte("dot")) && bytes.IndexByte(text, '.') < 0 {
		return text
	}
	for _, dot := range hiddenDots {
		if bytes.Contains(text, dot) {
			text = bytes.ReplaceAll(text, dot, []byte("."))
		}
	}
	return text
}

// cutLinks adds the domains in a chunk of folded text, and puts spaces in their place. A link is
// known by the domain that someone had to register, so that made-up subdomains change nothing.
func (sp *splitter) cutLinks(chunk []byte, inProse bool) {
	if bytes.IndexByte(chunk, '.') < 0 {
		return
	}
	inHost := func(c byte) bool { return isLatin(c) || isDigit(c) || c == '-' || c == '.' }
	var end int
	for start := 0; start < len(chunk); start = end + 1 {
		for end = start; end < len(chunk) && inHost(chunk[end]); {
			end++
		}
		host := bytes.TrimFunc(chunk[start:end], func(r rune) bool { return r == '.' || r == '-' })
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

// A phone number has so many digits: without an area code, with one, and at most. It is known by
// the last seven, however it is spaced or dialled.
const fewestDigits, fullDigits, mostDigits = 7, 9, 15

// findPhones adds the phone numbers in folded text.
func (sp *splitter) findPhones(text []byte) {
	amidWords := bytes.ContainsFunc(text, func(r rune) bool { return r >= 'a' })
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
			sp.addPhone(text[:start], text[start:end], text[end:], amidWords)
		}
		start = end
	}
}

func (sp *splitter) addPhone(before, number, after []byte, amidWords bool) {
	// What touches these is part of a time, an id or a longer number.
	if n := len(before); n > 0 && (isLatin(before[n-1]) || strings.IndexByte("-_./=", before[n-1]) >= 0) ||
		len(after) > 0 && (isLatin(after[0]) || strings.IndexByte(":_/", after[0]) >= 0) {
		return
	}
	groups := bytes.FieldsFunc(number, func(r rune) bool { return !isDigit(byte(r)) })
	digits, last := bytes.Join(groups, nil), groups[len(groups)-1]
	dotted := bytes.IndexByte(number, '.') >= 0
	dialled := bytes.HasSuffix(before, []byte("+")) || number[0] == '0' && len(groups) >= 2 && amidWords
	grouped := len(groups) >= 3 && len(last) >= 2 && !slices.ContainsFunc(groups, func(g []byte) bool { return len(g) > 5 })
	switch {
	case len(digits) < fewestDigits || len(digits) > mostDigits:
	case len(digits) < fullDigits && (len(groups) < 2 || len(last) != 4 || len(groups[len(groups)-2]) != 3): // no local number
	case dotted && (bytes.IndexByte(number, ' ') >= 0 || len(groups) < 3 || len(groups) == 4 && len(last) < 4): // decimals, or an IP address
	case len(groups) >= 3 && len(groups[0]) == 4 && len(groups[1]) == 2 && len(groups[2]) == 2 && groups[0][0] != '0': // a date
	case dialled || grouped:
		sp.add(digits[len(digits)-fewestDigits:], linkWeight, true)
	case amidWords:
		sp.add(digits[len(digits)-fewestDigits:], numberWeight, false)
	}
}
