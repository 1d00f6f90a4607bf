// Package records is the one way to keep a table in a relay's store: load it at the start,
// follow what the other processes of a cluster write to it, and write it.
//
// A part makes a [Table] for each kind of record, with a [Reader] that takes one record into
// memory. It gives its readers to [DB.Load] and then to [DB.Follow]. It makes each change under
// [DB.Lock], first in the table and then in memory.
//
// # The keys in a store
//
// A record is a key and a JSON value, as the backup call gives them. The store has one format version for all. The
// packages gossip, groups, devices, journal, typerecord and mqtt/sessions describe their own records. The others are:
//
//   - holder.ID, invite.ID, trusted.ID, revocation.ID: identities, invites, other roots and revocations.
//   - seen.XX: when the identities whose ids start with the byte XX were last seen.
//   - terms.ID, terms.invite-ID: an array of changes by weir grant, each with "terms", those of them that are
//     "named", and the "revision".
//   - list.NAME: the numbers of the "parts" that are the list as last written whole, the "edits" to apply after those
//     in order, "changed" and "by".
//   - part.NUMBER: the keys of listings to "remove", and a batch to "add". A part is written first, and counts only
//     while a list names it.
//   - verdict.ID: the latest verdict on an identity, with any evidence.
//   - spamreport.HASH: one sponsor's latest report about a publisher on a type. It has that sponsor in "by", "time",
//     "type", the "publisher" with its "name", "sponsor", "stranger" and any "former" key, and the event in "sample"
//     if that has at most 1 KiB.
//   - held.NUMBER: held events of one "publisher" and "type", with "name", "sponsor" and "stranger". Each of its
//     "packets" has a "mark", a "packet" in base64 and, for a retained type, the log's stamp "held_at". It also has
//     the credential as "chain", an "order" that rises with each such record, "time", "why", "due" if slow start
//     releases the events, and "reported" if they are held for reports.
//   - case.NUMBER: the same first five members, the count "marked" from "since" to "latest", "why", "sample", and in
//     "confirmed" the order up to which held events only remain to be deleted.
//   - released.ID.HASH: "publisher", "type" and "time" of an admin's release. The held events that it covers are
//     delivered, and then deleted.
//   - read.ID.HASH: a "type" and "filter" with which an identity has read a log, whether it has "passed", and "until"
//     when it counts.
//   - model.HASH: "type", and in "data" the events to which floodwatch's model is fitted, as the base64 of the gzip
//     of {"version": 1, "rows": [{"teacher": HASH, "event": OBJECT}, …]}.
//   - stamp.clock, stamp.forgotten: the last stamp from which a durable reader began, and the latest end of a log
//     that was removed.
//   - store.id: the store's "id", and in "relays" the ids that its relay has had, the latest first.
//   - relay.ID: another relay's logs. It has "id", "root", "name", "chain", "store" and "logs" from that relay's link
//     state, "foreign" if it is another organisation's, the types that it is "granted", "away_since", and the types
//     that were given up, "lost", at "lost_at".
//   - renewal.relay: the relay's credential, as another relay last renewed it.
//   - restored: when the store was last restored from a backup, in Unix nanoseconds.
//   - unvouched: true, from a restore until the relay has cancelled the backup's open invites.
//   - serial: the "serial" of the DNS zones.
package records
