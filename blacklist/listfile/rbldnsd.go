package listfile

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"github.com/weir-relay/weir/blacklist/lists"
)

// An rbldnsd is the state of reading one of that program's data files.
type rbldnsd struct {
	*collector
	common, dataset scope
	prefixes        []netip.Prefix
}

// A scope is one dataset, or what comes before the first.
type scope struct {
	kind      string // as $DATASET names it; "" if nothing does
	start     int    // its first listing
	code      uint8
	template  string
	variables map[byte]string // $0 to $9 and $=
	maxRange  uint64          // 0 is no bound
}

var datasetKinds = map[string]kinds{
	"": addresses | domains | ids, "dnset": domains | ids, "generic": 0, "acl": 0,
	"ip4set": addresses, "ip4trie": addresses, "ip4tset": addresses, "ip6trie": addresses, "ip6tset": addresses,
}

func readRbldnsd(c *collector) {
	r := rbldnsd{collector: c, dataset: scope{variables: map[byte]string{}}}
	if c.format == "dnset" {
		r.dataset.kind = "dnset"
	}
	c.each(maxLine, r.read)
	r.endDataset()
}

func (r *rbldnsd) read(line string) (err error) {
	switch name, rest, ok := cutDirective(line); {
	case ok:
		if err := r.directive(name, rest); !isComment(line) { // "#$Id$" is only a comment
			return err
		}
	case isComment(line) || datasetKinds[r.dataset.kind] == 0:
	case isValue(line):
		r.dataset.code, r.dataset.template, err = r.value(line)
	default:
		err = r.entry(line)
	}
	return err
}

// cutDirective reads "$NAME rest", which may hide behind one of "#;:".
func cutDirective(line string) (name, rest string, ok bool) {
	if isComment(line) || line[0] == ':' {
		line = line[1:]
	}
	if line, ok = strings.CutPrefix(line, "$"); !ok {
		return "", "", false
	}
	name, rest = cutWord(line)
	return strings.ToUpper(name), rest, true
}

func (r *rbldnsd) directive(name, rest string) error {
	d := &r.dataset
	switch word, more := cutWord(rest); {
	case name == "SOA" || name == "NS" || name == "TTL": // the relay's zones have their own
	case name == "TIMESTAMP":
		if expires, _ := cutWord(more); expires != "" && expires != "0" && expires != "-" {
			r.warnings.add("the expiry in $TIMESTAMP is not applied", func() string { return fmt.Sprint("line ", r.number) })
		}
	case name == "MAXRANGE4":
		size, err := strconv.ParseUint(strings.TrimPrefix(word, "/"), 10, 32)
		if err != nil || size == 0 || word[0] == '/' && size > 32 {
			return errors.New("$MAXRANGE4 takes a size, like 256 or /24")
		} else if word[0] == '/' {
			size = 1 << (32 - size)
		}
		if d.maxRange == 0 || size < d.maxRange {
			d.maxRange = size
		}
	case name == "DATASET":
		kind, _, _ := strings.Cut(strings.ToLower(word), ":")
		holds, known := datasetKinds[kind]
		if !known || kind == "" {
			return errors.New("the dataset's type is unknown; use ip4set, ip4trie, ip4tset, ip6trie, ip6tset or dnset")
		} else if holds == 0 {
			r.skip("datasets that hold no listings are skipped", kind)
		}
		r.endDataset()
		if d.kind == "" {
			r.common = *d
		}
		*d = scope{kind: kind, start: len(r.listings), variables: map[byte]string{}, maxRange: r.common.maxRange}
	case name == "=" || len(name) == 1 && isDigit(name[0]):
		if _, set := d.variables[name[0]]; !set {
			d.variables[name[0]] = rest
		}
	default:
		return errors.New("rbldnsd has no such directive; if this is a DNS zone file, use --format zone")
	}
	return nil
}

// isValue tells ":2:text" from an entry, even from "::1".
func isValue(s string) bool { return strings.HasPrefix(s, ":") && !strings.HasPrefix(s, "::") }

// value reads what follows an entry: ":A:TXT", ":A", "TXT" or nothing.
func (r *rbldnsd) value(s string) (code uint8, template string, err error) {
	code, template = r.dataset.code, r.dataset.template
	if s == "" || isComment(s) {
		return code, template, nil
	} else if s[0] != ':' {
		return code, s, nil
	}
	a, text, hasText := strings.Cut(s[1:], ":")
	if a = strings.TrimSpace(a); isNumber(a) {
		a = "127.0.0." + a
	}
	answer, err := abbreviated(a)
	if err != nil || answer.bits != 32 {
		return code, template, errors.New("the answer after the colon must be like :2 or :127.0.0.2")
	}
	if hasText {
		template = strings.TrimSpace(text)
	}
	return r.code(answer.addr), template, nil
}

func (r *rbldnsd) entry(line string) (err error) {
	var l lists.Listing
	line, l.Except = strings.CutPrefix(line, "!")
	word, rest := cutWord(strings.TrimSpace(line))
	if !l.Except {
		if l.Code, l.Reason, err = r.value(rest); err != nil {
			return err
		}
	}
	holds := datasetKinds[r.dataset.kind]
	if r.dataset.kind == "dnset" && endsInAddressLabel(word) {
		return r.reversed(word, l)
	}
	if holds != addresses && !isAddress(word) {
		if word != "test" {
			if l.Key, err = parseName(word, lists.Exact); err == nil {
				r.add(l)
			}
		}
		return err
	} else if holds&addresses == 0 {
		return errors.New("a dnset holds names, and addresses backwards like 7.2.0.192; put ranges in a dataset of their own")
	}
	if next, _ := cutWord(rest); next == "-" {
		return errors.New("write the range with no spaces around its dash")
	}
	if r.prefixes, err = notation(abbreviated).appendRange(r.prefixes[:0], word); err != nil {
		return err
	}
	if r.tooWide() {
		r.warn("ranges wider than $MAXRANGE4 are left out", lists.Key{Prefix: r.prefixes[0]})
		return nil
	}
	for _, l.Prefix = range r.prefixes {
		if !isTestPoint(l.Key) {
			r.add(l)
		}
	}
	return nil
}

// reversed takes an entry of a dnset that is the name by which an address is looked up.
func (r *rbldnsd) reversed(word string, l lists.Listing) (err error) {
	name, both := strings.CutPrefix(strings.TrimSuffix(word, "."), ".")
	l.Key, err = addressKey(name)
	if both && err != nil {
		l.Key, err = addressKey("*." + name)
	}
	switch {
	case err != nil:
		r.skip("these are neither a domain nor a whole address backwards, so rbldnsd lists nobody by them", word)
	case !isTestPoint(l.Key):
		r.add(l)
	}
	return nil
}

func (r *rbldnsd) tooWide() bool {
	if r.dataset.maxRange == 0 || !r.prefixes[0].Addr().Is4() {
		return false
	}
	var size uint64
	for _, p := range r.prefixes {
		size += 1 << (32 - p.Bits())
	}
	return size > r.dataset.maxRange
}

// endDataset settles what depends on later lines.
func (r *rbldnsd) endDataset() {
	own := r.listings[r.dataset.start:]
	if r.dataset.kind == "" || r.dataset.kind == "ip4set" {
		r.excludeAsIP4Set(own)
	}
	r.expandReasons(own)
}

// excludeAsIP4Set lets an exclusion beat the narrower entries that end in the same
// octet, since an ip4set splits both into equal pieces.
func (r *rbldnsd) excludeAsIP4Set(own []lists.Listing) {
	var lengths uint64 // of the exclusions, as bits
	for _, l := range own {
		if l.Except && l.Prefix.Addr().Is4() {
			lengths |= 1 << l.Prefix.Bits()
		}
	}
	for i, l := range own {
		for bits := l.Prefix.Bits() - 1; l.Prefix.Addr().Is4() && !own[i].Except && bits > 0 && bits%8 != 0; bits-- {
			if lengths>>bits&1 == 0 {
				continue
			}
			wider, _ := l.Prefix.Addr().Prefix(bits)
			if exclusion, _ := r.find(lists.Key{Prefix: wider}); exclusion != nil && exclusion.Except {
				own[i] = lists.Listing{Key: l.Key, Except: true}
				r.warnings.add("as in an ip4set, a wider exclusion cancels these; put \"$DATASET ip4trie @\" first if it should not", l.String)
			}
		}
	}
}
