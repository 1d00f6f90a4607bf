package listfile

import (
	"bufio"
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/weir-relay/weir/blacklist/internal/dnstext"
	"github.com/weir-relay/weir/blacklist/lists"
)

// maxOwner leaves room in a DNS name for the zone's own.
const maxOwner = 220

const zoneStart = `; Names are relative, so this loads as any zone. Set the SOA and NS records to yours.
$TTL 300
@ IN SOA localhost. hostmaster 1 3600 600 604800 300
@ IN NS localhost.
2.0.0.127.ip4 IN A 127.0.0.2
` + testOwner6 + `.ip6 IN A 127.0.0.2
test.id IN A 127.0.0.2
test.domain IN A 127.0.0.2
`

// writeZone writes one zone that has ip4, ip6, id and domain as its first level.
func writeZone(w *bufio.Writer, listings []lists.Listing, notes *warnings) error {
	z := zoneWriter{seen: map[lists.Key]bool{}}
	z.table.Replace("list", listings)
	for _, l := range listings {
		owners := l.Owners()
		if len(owners[len(owners)-1]) > maxOwner {
			if l.Except {
				return fmt.Errorf("the exception for %v is too long for a zone file; use rbldnsd", l.Key)
			}
			notes.add("names too long to fit under a zone's name are left out", l.String)
			continue
		}
		if l.Prefix.IsValid() && len(owners) > 1 {
			notes.add("ranges that end inside a label are written as their parts", l.String)
		}
		for _, owner := range owners {
			z.name(l.Zone(), owner)
		}
		if len(z.names) > maxListings {
			return fmt.Errorf("a zone file would need more than %d names; use rbldnsd", maxListings)
		}
	}
	own := len(z.names)
	for _, n := range z.names[:own] {
		z.ancestors(n.zone, n.owner)
	}
	fmt.Fprint(w, zoneStart)
	for i, n := range z.names {
		if z.write(w, n) && i >= own {
			notes.add("wildcards are repeated where a longer name would hide them", n.key.String)
		}
	}
	return nil
}

type zoneWriter struct {
	table lists.Table
	names []zoneName
	seen  map[lists.Key]bool
}

type zoneName struct {
	zone  lists.Zone
	owner string
	key   lists.Key
}

func (z *zoneWriter) name(zone lists.Zone, owner string) {
	if k, err := lists.ParseOwner(zone, owner); err == nil && !z.seen[k] {
		z.seen[k] = true
		z.names = append(z.names, zoneName{zone, owner, k})
	}
}

// ancestors notes the names that exist because owner does. No wider wildcard answers
// at or below any of them (RFC 4592), so each needs records of its own.
func (z *zoneWriter) ancestors(zone lists.Zone, owner string) {
	for name := strings.TrimPrefix(owner, "*."); name != "" && name != "*"; _, name, _ = strings.Cut(name, ".") {
		if zone == lists.Domains {
			z.name(zone, name)
		}
		z.name(zone, "*."+name)
	}
}

// write writes the records of a name, and reports whether it has any.
func (z *zoneWriter) write(w *bufio.Writer, n zoneName) bool {
	covering := z.table.FindAll(time.Time{}, n.key)
	if len(covering) == 0 || isTestPoint(n.key) {
		return false
	}
	l, name := covering[0], n.owner+"."+string(n.zone)
	if l.Except {
		fmt.Fprintf(w, "%s IN HINFO %q %q\n", name, exceptionCPU, exceptionOS)
		return true
	}
	fmt.Fprintf(w, "%s IN A 127.0.0.%d\n", name, cmp.Or(l.Code, 2))
	if l.Reason != "" {
		fmt.Fprintf(w, "%s IN TXT \"%s\"\n", name, dnstext.Escape([]byte(l.Reason)))
	}
	return true
}
