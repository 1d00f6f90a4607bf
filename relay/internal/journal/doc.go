// Package journal makes the events of retained types durable, in one log for each. A type with
// a key has a log of another kind, for its current values.
// docs/reference/storage.md says what that promises.
//
// # Logs
//
// A log is the JetStream stream weir-log-HASH, where HASH is the first 16 bytes of the type's SHA-256, in hex. An
// embedded store makes it for the first event. A cluster makes it as soon as the type is retained, to claim its room.
// Each message is a batch.
//
// A stamp is Unix nanoseconds, as 8 big-endian bytes. Stamps rise along a log, even if the clock is set back. Other
// numbers, and the length before each string, are LEB128. A batch is:
//
//  1. The byte 03, its version.
//  2. Its own stamp, and that of the batch before it.
//  3. The number of batches back to the start of the last whole summary, or 0.
//  4. A string with a part of a summary, or an empty one.
//  5. Entries to its end, one for each packet.
//
// An entry is:
//
//  1. The number of its sender. A batch numbers its senders from 0 as they first appear.
//  2. If that number is new, a string with the sender's credential chain. If the string is empty, the sender's place
//     among the log's chains follows: the stamp and the sequence number of a message, and an index in that message.
//  3. A string with a packet of admitted events. If the sender has a place, the packet lacks its first 98 bytes.
//  4. Only in a copy of current values: the byte ff, and the stamp that ordered them before.
//  5. One byte, the events' mark.
//  6. If the mark is held or released: the stamp of the hold, or 0.
//
// Version 2 has no summary and no places, and is what relays send each other. Version 1 has no marks either.
//
// The record log.HASH outlives the batches, so that a log can tell when it has lost its end. It has the log's "type",
// its random "id", the "stamp" of a batch at most a second behind the end, and the sequence number that comes "next"
// after that batch.
//
// A log whose rule has ended keeps its limits until its events have aged out. Until then the readers of a retained
// parent type read it, and so do its own if the type is retained again. After that it claims 1 MiB, and stays only to
// tell late readers of the gap. Past 512 such logs, those that ended first are removed.
//
// A new log may replace one of which the store no longer knows. So it starts with a gap for readers that began before
// the end of a removed log, before a restore, or before the store was lost.
//
// # Chains
//
// A credential's chain is several times the size of a lone event, so the stream weir-log-HASH-chains holds the chains
// for all of a log's batches. Each message is the byte 04, its stamp, the last stamp of a batch that may refer to it,
// and a DEFLATE stream of senders. A sender is the first 98 bytes of its packets, and then its chain as a string.
//
// A message is synced before any batch that refers to it. Batches may refer to it for as long as the type is
// retained, but for at least an hour and at most a week. The chain is then stored again, as it may be after a
// restart. A message is removed some time after the last batch that could refer to it. Events whose chain is lost are
// a gap.
//
// Chains claim 1 MiB at first, and take up to a quarter of retain_size on top of the log. Past that, or if NATS has
// no room or no stream to spare, they go in the batches and the relay warns.
//
// # Summaries
//
// To store a resend once, a process must know which events a log took in its last 12 minutes. Before its first write
// to a log, it reads the last summary and the batches since, which takes no longer as the log grows. A summary comes
// every 1,024 batches or 4 MiB, but takes at most a sixteenth of the log.
//
// A summary lists up to 1,048,576 runs of events, and a resend of any other event may be stored twice. A run is the
// signer's key, the stream's id and expiry, a mark, the first number, the number after the last, and the stamp of a
// hold or release. These numbers are 8 big-endian bytes. Events that passed have 0 for the mark and the first number.
//
// # Logs of current values
//
// A type with a key has a second log, named as if its type were "=TYPE". That log takes the type's events and
// deletions, has each chain in its batches, and loses nothing to age. At a start the relay reads it whole into an
// index in memory. An entry is ordered by the stamp of its copy, or else of its hold, or else by its batch's stamp
// plus its place in the batch.
//
// To compact the log, the relay appends copies of the values near its start that are still current, and then removes
// that start. A kill between the two steps leaves both, and the copy counts. Compaction is due once some value has
// been replaced, and the log has either doubled and grown by 8 MiB or is a day old. The last 10 minutes stay, unless
// the log is half full. On a cluster, the process with the lease "values" compacts.
//
// # MQTT's logs
//
// Two logs take all types, and choose packets by their stream id. Each gets its record and its stream when a packet
// first needs it.
//
//   - "+*" takes events of QoS 1 and 2 whose type has no log here. It is otherwise like the log of a retained type.
//   - "^*" takes the events with the retain flag that are not empty, and the deletions of such streams, if their type
//     has no key. It is like a log of current values whose key is the type and $topic.
package journal
