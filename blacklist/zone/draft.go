package zone

import (
	"bytes"
	"strings"
	"time"

	"github.com/miekg/dns"

	"github.com/weir-relay/weir/blacklist/internal/dnstext"
	"github.com/weir-relay/weir/blacklist/lists"
)

// A draft is an update's changes to the manual list, not yet in force.
type draft struct {
	table *lists.Table
	now   time.Time
	names map[lists.Key]*ownerRecords
	order []lists.Key // of names, as the update gives them
}

// ownerRecords are the records at one owner: at most one A and one TXT.
type ownerRecords struct {
	lists.Listing
	listed    bool // it has an A record
	explained bool // the update has given it a TXT record
}

func newDraft(table *lists.Table, now time.Time) *draft {
	return &draft{table: table, now: now, names: map[lists.Key]*ownerRecords{}}
}

// stored returns the live entry of the manual list for exactly this key.
func (d *draft) stored(k lists.Key) (lists.Listing, bool) {
	l, ok := d.table.Get(lists.Manual, k)
	return l, ok && l.Live(d.now)
}

// recordsOf returns the records of k. A whole domain is two names, so they are opened together.
func (d *draft) recordsOf(k lists.Key) *ownerRecords {
	if d.names[k] != nil {
		return d.names[k]
	}
	keys := []lists.Key{k}
	if k.Domain != "" {
		keys = []lists.Key{{Domain: k.Domain, Reach: lists.Exact}, {Domain: k.Domain, Reach: lists.Below}}
	}
	for _, part := range keys {
		l, ok := d.stored(part)
		if !ok && k.Domain != "" {
			l, ok = d.stored(lists.Key{Domain: k.Domain})
		}
		if !ok {
			l = lists.Listing{}
		}
		l.Key = part
		d.names[part] = &ownerRecords{Listing: l, listed: ok && !l.Except}
	}
	d.order = append(d.order, keys[0])
	return d.names[k]
}

// apply adds or deletes records as one record of the update section says.
func (d *draft) apply(zone lists.Zone, labels []string, rr dns.RR) *refusal {
	h := rr.Header()
	adding, deletingAll := h.Class == dns.ClassINET, h.Class == dns.ClassANY
	if !adding && (h.Ttl != 0 || !deletingAll && h.Class != dns.ClassNONE) ||
		deletingAll && h.Rdlength != 0 || !deletingAll && h.Rrtype == dns.TypeANY {
		return refusef(dns.RcodeFormatError, "the record for %.80q is malformed", h.Name)
	}
	owner := strings.Join(labels, ".")
	k, err := lists.ParseOwner(zone, owner)
	switch {
	case err != nil:
		return refusef(dns.RcodeRefused, "%v", err)
	case k.IsTestPoint():
		return refusef(dns.RcodeRefused, "%s is a test point, whose answer is fixed", owner)
	case adding:
		return d.recordsOf(k).add(rr)
	}
	d.recordsOf(k).delete(rr)
	return nil
}

func (n *ownerRecords) add(rr dns.RR) *refusal {
	switch rr := rr.(type) {
	case *dns.A:
		a := rr.A.To4()
		if !bytes.HasPrefix(a, []byte{127, 0, 0}) || a[3] < 2 {
			return refusef(dns.RcodeRefused, "%v is not a listing's answer; use one from 127.0.0.2 to 127.0.0.255", rr.A)
		}
		n.listed, n.Except, n.Code, n.Until = true, false, a[3], time.Time{}
	case *dns.TXT:
		n.explained, n.Reason = true, lists.Printable(dnstext.Unescape(rr.Txt), maxText)
	default:
		return refusef(dns.RcodeRefused, "the zones hold only A and TXT records")
	}
	return nil
}

func (n *ownerRecords) delete(rr dns.RR) {
	h := rr.Header()
	all := func(rrtype uint16) bool {
		return h.Class == dns.ClassANY && (h.Rrtype == rrtype || h.Rrtype == dns.TypeANY)
	}
	if a, ok := rr.(*dns.A); all(dns.TypeA) || ok && a.A.Equal(addressOf(n.Listing)) {
		n.listed = false
	}
	if txt, ok := rr.(*dns.TXT); all(dns.TypeTXT) || ok && dnstext.Unescape(txt.Txt) == textOf(n.Listing) {
		n.explained, n.Reason = false, ""
	}
}

// entry returns what the list should hold for the name, if anything.
func (n *ownerRecords) entry() (lists.Listing, bool) { return n.Listing, n.listed || n.Except }

// changes returns how the draft differs from the manual list.
func (d *draft) changes() (add []lists.Listing, remove []lists.Key, refused *refusal) {
	for _, n := range d.names {
		if n.explained && !n.listed {
			return nil, nil, refusef(dns.RcodeRefused, "%v would have a TXT record alone; add the A record 127.0.0.2 to list it", n.Key)
		}
	}
	settle := func(l lists.Listing, wanted bool) {
		switch old, had := d.stored(l.Key); {
		case wanted && (!had || old != l):
			add = append(add, l)
		case !wanted && had:
			remove = append(remove, l.Key)
		}
	}
	for _, k := range d.order {
		l, wanted := d.names[k].entry()
		if k.Domain != "" {
			// A name and its wildcard on the same terms are one entry, as `weir ban` makes.
			below, wantedBelow := d.names[lists.Key{Domain: k.Domain, Reach: lists.Below}].entry()
			whole, other := l, below
			whole.Reach, other.Reach = lists.Whole, lists.Whole
			merged := wanted && wantedBelow && whole == other
			settle(whole, merged)
			settle(below, wantedBelow && !merged)
			wanted = wanted && !merged
		}
		settle(l, wanted)
	}
	return add, remove, nil
}
