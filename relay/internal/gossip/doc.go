// Package gossip is the one way in which relays spread signed state. A [Table] holds the values of
// one [Kind]. [Notices] are the table of link state, revocations, trusted roots, listings and retention, and
// [Gossip] is what a relay announces and believes of the last four.
//
// # Notices
//
// A notice is a packet of the type "*" with one leaf of up to 128 KiB. For each kind, signer and subject, the
// highest sequence number wins. Weir uses the time in nanoseconds, or the next number for trust and listings
// that have not changed. Bodies are JSON, and unknown members are ignored. A relay signs a notice again after a
// third of its life, when the signer's credential changes, and at each start.
//
//   - Kind 8, revocation. Subject: A page number, big-endian, with the time of the last restore in the first 8
//     bytes; random if an admin signs. Body: {"revoked": [ENTRY, ...]}. Life: 90 days.
//   - Kind 9, trust. Subject: Zero. Body: {"statements": [...], "trusted": [...], "retired": [...],
//     "amendments": {...}, "forgotten": N, "relay": ID}. Life: 90 days.
//   - Kind 9, trust. Subject: The first 16 bytes of a replaced root's id. Body: {"statements": [...]}. Life:
//     Until that root ends, up to 90 days.
//   - Kind 10, listing. Subject: A page number, from 0 to 15. Body: {"opinions": [{"key", "public", "until"},
//     ...]}, with "partial": true if the signer has more than fit. Life: 7 days.
//   - Kind 10, listing. Subject: The first 16 bytes of the publisher's id. Body: {"flood": {"until": TIME}}, a
//     line feed, and the proof in raw DEFLATE. Life: Until that time, up to 7 days.
//   - Kind 10, listing. Subject: Either. Body: {}, which withdraws. Life: As long as what it withdraws.
//   - Kind 20, retention. Subject: A page number, from 0 to 15. Body: {"types": {TYPE: RULE, ...}, "announced",
//     "waits"}. Life: 30 days.
//
// A revocation has up to 1,024 entries. Each is an id, or "invite:" and 1 to 46 of a-z, 0-9, _ and -. Every
// step of the signer's chain has the admin role. Revocations merge by union, so a later notice takes nothing
// back, and the entries of an outranked notice count although it is not passed on. No notice revokes its own
// signer, or the signer's issuer or root. An admin hands its notice to a relay with the call "announce",
// {"credential": CHAIN, "packet": BASE64}. The admin signs only targets that it can check, so that a hostile
// relay cannot have it revoke someone else.
//
// A trust notice under subject zero is signed directly below the root, with the roles issuer and admin, and
// replaces the one before. "trusted" has {"name", "key", "root", "types", "wide"} for each trusted root, for
// display. "retired" has {"id", "until", "stolen"} for each replaced issuer, and for up to 200 replaced keys
// that have a role. "amendments" has up to 24 KiB of the latest changes of terms, by id or invite, and
// "forgotten" is the highest revision of the rest, in Unix milliseconds. "relay" is the relay that has the
// issuer. Of two issuers, the one whose credential starts later wins. Under any other subject the signer is a
// relay, and only successions count. The issuer's relay signs those with its last credential under the old
// root, since a relay that has not heard of the new root can verify no other.
//
// A listing is signed by a relay, and replaces all that the relay said under that subject. A key is written as
// the target of a ban, and its page is its CRC-32 (IEEE) modulo 16. "public" is the public reason, of up to 200
// bytes. A "reason" beside it is shown only to admins; weir sends none. A proof of over about 1,100 headers
// does not fit, and is not announced. After an unban, no evidence of a flood that had begun by then counts
// again.
//
// A retention notice is signed by a relay, which sends every rule that it knows. A type's page is its CRC-32
// modulo 16, and a page has at most 300 types. Page 0 is sent even if it is empty. "announced" has a bit for
// each page that is sent, and "waits" says that the signer has yet to hear from its organisation. A rule has
// these members:
//
//   - "keep" is {"age", "size"}, as strings of nanoseconds and bytes. It is absent if nothing is kept.
//   - "inherit" hands the type back to its parent.
//   - "version" grows with each change of a policy. The higher version wins, and of equal ones the rule that
//     keeps more.
//   - "since" is when "0" was stated, or 1 if the type had no rule before.
//   - "states" says that the signer's policy at present says what is in "stated".
//
// A type's key is a rule under the name "=TYPE", judged by the grants for TYPE. Its "keep" and "stated" also
// have "key": the paths, sorted and joined by line feeds. Its age is key_ttl, or 36,500 days for none. Of two
// keys with equal versions, the one with more paths wins, and else the greater string.
//
// A neighbour is blamed for a notice that cannot be read, lacks the roles to revoke or to name roots, or has
// false evidence. Other notices are passed on, believed or not, except these, which are dropped:
//
//   - One that revokes, names roots or states retention under a credential that has ended, since its time could
//     be backdated.
//   - Evidence under an untrusted root or dated over 120 seconds ahead, since the next relay might find it
//     false.
//   - One that needs a relay as its signer and has none.
//
// # Stored records
//
// A relay stores its own organisation's notices, and those of another organisation's issuer. Floods and other
// organisations' opinions stay in memory, up to 4 MiB from one relay and 8 MiB of each kind from one
// organisation. A notice takes effect even if the store fails, and neighbours send everything again after a
// restart.
//
//   - revocation.ENTRY: entries and time: the organisation's own, made here or heard.
//   - partner.ROOT.ENTRY: The same of another organisation, with its root, and in told how many of the entries
//     clients get.
//   - hearsay.trust: The latest trust notice's body, with signer, since and seq to outrank a replay, and
//     successions.
//   - former.ROOT: The relay's last credential under that root.
//   - report.SIGNER.SUBJECT: A listing notice that counts or once did, with its seq, the flood's from and to,
//     and the opinions lifted here. Evidence is not kept.
//   - pardon.ID: The time of the last unban, for 31 days.
//   - retention.own.PAGE: The organisation's rules as types, and whether the relay is informed of them.
//   - retention.relay.ID.PAGE, retention.partner.ROOT.PAGE: What another relay's policy states, with the
//     notice's chain, seq and expiry; and another organisation's rules.
//   - unstored.RUN: From one run of a process: until, the time of each type's last unstored event, and the
//     types that are open to more.
//   - said.KIND-SUBJECT: The seq and expiry of a trust, listing or retention notice of this relay's, or an
//     admin's notice whole, in signed. entries has for each root or listing a digest, its until, and the seq
//     that last changed it. Notices up to floor are not relearned from.
//   - notice.SIGNER.KIND-SUBJECT: Another relay's or admin's notice, as credential and packet, until it
//     expires.
package gossip
