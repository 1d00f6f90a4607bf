// Package store keeps a relay's lasting state in NATS JetStream, embedded or outside: records
// by key, an audit log, and logs of events. A write that returns nil has been synced to disk,
// or taken by a majority of a cluster; one that fails may or may not have happened.
//
// NATS deletes what it cannot read, so an embedded store looks at its files first: inspect.go decides
// whether they may be opened, repair.go sets damage aside, and unchecked.go does the same later for the
// middle of a log. block.go and streamfiles.go know the layout of those files, and server.go the wording
// of the server's complaints, so check these three against a new version of NATS.
//
// # On an outside cluster
//
// The streams are those of an embedded store, under these subjects:
//
//   - weir.record.KEY, weir.log.HASH, weir.log.HASH-chains and weir.audit hold sealed records, batches, their
//     credentials and audit entries.
//   - weir.record.site holds {"format": N, "relay": ID}. It is written once the store is whole, and again when
//     the format rises.
//   - weir.record.turn is never read. It takes up the number of a record that was lost.
//   - weir.servers takes requests for the servers' statistics, if the account imports them.
//   - Subjects below weir.site carry messages between the processes, which are not stored.
//   - $KV.weir-leases.lock, .links, .review and .values name the process that holds the cluster lock, keeps the
//     links, delivers releases and compacts current values.
//
// The holder of a lease writes its key twice a second, and NATS removes a key after 2 seconds without a write.
// Each write of a record or a batch also names the sequence number before it, so NATS refuses a process that
// has missed another's write. Leases are not sealed. A forged lease can stall changes or the links, but the
// sequence check still refuses one of two changes that overlap.
//
// A sealed body is a random 24-byte nonce, then XChaCha20-Poly1305. The key is HKDF-SHA-256 of the relay key's
// seed, with no salt and the info "weir/1 site". The associated data is the subject, a space, and the message's
// sequence number in decimal, or 0 for audit entries and messages. A deletion has the header Weir-Deleted, and
// " deleted" after that number.
//
// # High-water marks
//
// Each mark is a file in the store's folder with one number, as 8 big-endian bytes, and then its complement. A
// missing or damaged mark counts as 0. On a cluster, each name starts with the time at which the store was made
// there.
//
//   - weir-log-HASH.mark has the stamp of the last batch, written before its ack. It shows that a log has lost its
//     end.
//   - weir-records.mark has the sequence number of the last record, and shows the same of the records.
//   - weir-records.keys.mark has the count of the records' keys at the last start or stop. It shows that a file of
//     records is gone.
//   - weir-clock.mark has the last stamp from which a reader began. It shows that the clock was set back.
package store
