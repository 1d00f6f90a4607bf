// Package blacklist judges addresses, identities and domains by DNS blocklists
// (RFC 5782).
//
// A zone's answer is listed, clean or unknown. A zone that fails, refuses the
// query or lists everybody is unknown, so a broken list never lists anyone.
//
// # Failing zones
//
// These answers are unknown: silence, SERVFAIL, REFUSED and referrals; 127.0.0.1, 127.0.1.255, 127.255.255.0/24 and
// any address outside 127.0.0.0/8; one that matches the zone's Errors; and anything from a suspended zone. A
// subject's verdict is unknown only if the unknown zones could have changed it, so a failed allowlist makes a narrow
// listing unknown too.
//
// A probe asks for the RFC's test points, for the kinds that the zone checks. 127.0.0.2, ::ffff:7f00:2 and "test"
// must be listed, while 127.0.0.1, ::ffff:7f00:1 and "invalid" must not be. A zone is suspended if it lists a point
// that it must not, or if an answer is unknown, except for IPv6 from a zone of both families. A missing listing only
// brings a warning, though a mistyped zone name looks like that too.
//
// No zone is asked about anyone before its first probe, and each new listing is believed only after the must-not
// point is asked again. So a zone that starts to list everybody cuts no connection. A suspended zone loses its cache,
// and is probed at intervals that double from 1 to 30 seconds.
//
// # Lookups
//
// A domain is looked up in full, and as its registered domain by the Public Suffix List. Either answer lists it,
// unless an allow entry covers the full name. Another relay's zone is asked only about the full name, since it
// answers for subdomains and their exceptions itself. An id is looked up as a domain of one label.
//
// A listed client is shown the zone's TXT record, cut to 200 printable ASCII characters. The text is withheld if it
// holds the zone's name, or any label of that name with 12 or more characters, since some lists put an account key
// there.
//
// Each zone caches 65,536 answers, and has 128 lookups in flight and 4,096 waiting. Any more are unknown. A failure
// is cached for 5 seconds.
package blacklist
