// Package listfile reads and writes the files in which blocklists are passed around.
//
// It is part of weir's implementation, and its API may change in any release.
//
// docs/reference/lists.md has the common syntax of each format. The rarer rules follow.
//
// # Any file
//
// Of two entries with the same key the first is kept, unless the second is an exception. A /8 of IPv4 or a /16 of
// IPv6, or a wider range, gets a warning. A comment, a line of a hosts file and a zone's record may take 1 MiB. In
// drop-json, a wrong or missing count of records on the last line gets a warning.
//
// # rbldnsd
//
// A file is taken for rbldnsd's if it has one of that program's directives, a ":" value, a "!" exclusion, or a name
// with a leading dot. Ranges may be abbreviated, as in 198.51.100, 10.16/12 and 10.16-31. $, $$, $0 to $9 and $=
// are expanded in reasons. Entries wider than $MAXRANGE4 are left out with a warning. $SOA, $NS, $TTL, $TIMESTAMP,
// test points, and generic and acl datasets are skipped. An answer outside 127.0.0.2 to 127.0.0.255 keeps its last
// octet, with a warning. Without a $DATASET line, IPv4 entries are read as an ip4set.
//
// # The direction of addresses
//
// A dnset writes addresses backwards: 7.2.0.192 is 192.0.2.7, and *.2.0.192 is 192.0.2.0/24. A wildcard that fits
// both families is IPv4. A file need not name its type, so the direction is decided as follows:
//
//   - Backwards, if the file has "$DATASET dnset" or has ".dnset" in its name.
//   - As written, if the file has no names, or starts with "# format: plain".
//   - As written, if the file has names, and either an address that makes sense only as written or only private
//     addresses.
//   - As written, if the file has names, no mark of rbldnsd's, and an entry that a dnset cannot hold, such as a
//     range.
//   - Backwards with a warning, if the file has names and a mark of rbldnsd's.
//
// Any other mix of names and addresses is refused, and so is a file with signs of both directions.
//
// # Response policy zones and hosts files
//
// A zone file is taken for a response policy zone if it has a rule that only such a zone would have. A file with
// only "A 127.0.0.1" rules therefore needs the format rpz to be named. A rule blocks if it is a CNAME to ".", "*."
// or "rpz-drop.", or has an answer that a hosts file would block with.
//
// A hosts file also blocks with 0 and 255.255.255.255. Names without a dot, and those under .localhost,
// .localdomain or .local, are not listed. Names that lead to a real address, or to 127.0.1.1, are skipped with a
// warning.
package listfile
