package listfile

import (
	"errors"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/weir-relay/weir/blacklist/lists"
)

// rule reads a record of a response policy zone: its name is a trigger, and its data an action.
func (z *zoneFile) rule(owner string, rr dns.RR) (err error) {
	if owner == z.apex {
		return nil
	}
	name, err := z.relative(owner)
	if err != nil {
		return err
	}
	dot := strings.LastIndexByte(name, '.')
	trigger, kind := name[:max(dot, 0)], name[dot+1:]
	if !strings.HasPrefix(kind, "rpz-") {
		trigger, kind = name, ""
	}
	blocks, passes := action(trigger, rr)
	l := lists.Listing{Except: passes}
	switch {
	case kind != "" && kind != "rpz-ip" && kind != "rpz-client-ip":
		z.skip("rules about name servers are skipped", name)
		return nil
	case !blocks && !passes:
		z.skip("rules that redirect, answer or ask for TCP do not block, so they are skipped", name)
		return nil
	case kind != "":
		if l.Prefix, err = parseTrigger(trigger); err != nil {
			return err
		}
	default:
		if !strings.HasPrefix(name, "*.") {
			name = "=" + name // which a top-level domain needs
		}
		if l.Key, err = parseName(name, lists.Exact); err != nil {
			z.skip("rules about names that no credential can have are skipped", trigger)
			return nil //nolint:nilerr // a resolver would load the rule, so the file is not bad
		}
	}
	z.add(l)
	return nil
}

// action says whether a rule blocks its trigger, or exempts it from wider rules.
func action(trigger string, rr dns.RR) (blocks, passes bool) {
	switch rr := rr.(type) {
	case *dns.A:
		return isSink(rr.A.String()), false
	case *dns.AAAA:
		return isSink(rr.AAAA.String()), false
	case *dns.CNAME:
		target := strings.ToLower(rr.Target)
		first, _, _ := strings.Cut(target, ".")
		// The first version of the format exempts a name by making it its own alias.
		return target == "." || target == "*." || target == "localhost." || first == "rpz-drop", first == "rpz-passthru" || target == trigger+"."
	}
	return false, false
}

// parseTrigger reads a length and a reversed address, as 24.0.2.0.192 or 48.zz.1.db8.2001.
func parseTrigger(trigger string) (netip.Prefix, error) {
	length, address, _ := strings.Cut(trigger, ".")
	labels := strings.Split(address, ".")
	slices.Reverse(labels)
	text := strings.Join(labels, ".")
	if len(labels) != 4 || slices.Contains(labels, "zz") {
		text = strings.NewReplacer(":zz:", "::", "zz:", "::", ":zz", "::", "zz", "::").Replace(strings.Join(labels, ":"))
	}
	p, err := netip.ParsePrefix(text + "/" + length)
	if err != nil || p != p.Masked() {
		return p, errors.New("the trigger must be a length and then a network's address backwards, like 24.0.2.0.192 or 32.zz.db8.2001")
	}
	return unmapped(p), nil
}
