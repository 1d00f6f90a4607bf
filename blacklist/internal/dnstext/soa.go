package dnstext

import (
	"strings"

	"github.com/miekg/dns"
)

// RelaySOA returns the part of a relay's SOA record that no setting changes. Relays know each
// other's zones by it, so it must stay as it is. A secondary that has lost touch for a day
// stops answering, since its listings may all have been lifted.
func RelaySOA(origin string) dns.SOA {
	_, parent, _ := strings.Cut(origin, ".")
	return dns.SOA{Mbox: "hostmaster." + parent, Refresh: 60, Retry: 15, Expire: 24 * 60 * 60}
}

// IsRelaySOA reports whether a zone is a relay's. Resolvers and secondaries pass the record on.
func IsRelaySOA(soa *dns.SOA) bool {
	own := RelaySOA(soa.Hdr.Name)
	return strings.EqualFold(soa.Mbox, own.Mbox) && soa.Refresh == own.Refresh && soa.Retry == own.Retry && soa.Expire == own.Expire
}
