// Package durable serves stored subscriptions from the logs of this relay and of the mesh.
// docs/reference/storage.md says what they are promised.
//
// A subscription has a reader for each log. The readers that have caught up share the log's head,
// which reads, verifies and matches each batch once. Any other reader catches up by itself, in
// turns. Both read only the log, so there is no switch to live events at which one could be lost.
//
// Catching up gets half the processors, and each identity an equal part of that, however many subscriptions it
// has. MQTT sessions that are about equally far behind catch up in one shared pass. Readers share 32 MiB of
// verified batches, and verify again what has left that cache.
//
// # Held events
//
// A held event goes into the log at once, and its release is a second entry at the log's end. So a release does
// not depend on the first entry, which may have aged out. A subscription that takes held events gets the first
// entry, and any other gets the second. The cursor notes the latest stretch of the log in which every held
// event was taken, so that a client with no memory of its own is not sent those again.
//
// # Other relays' logs
//
// A relay fetches from every log of the type under a coarse form of the filter, over links that carry all of
// the type. It tries another path after 4 seconds without an answer. If the other relay's clock is behind, its
// log is read from that much earlier. A log is followed through up to 8 rotations of its relay's key. The
// bounds, and what happens past them:
//
//   - 2,048 other relays are remembered under one root. Those longest out of reach are forgotten.
//   - The fetch of the readers that have caught up has 64 filters or 32 KiB. Past that it asks for all of the
//     type.
//   - A relay answers 1,024 fetches of one relay, and 8,192 in all. Others are sent again later.
//   - Two fetches of each relay read a log at once, and 32 in all. Others take turns, for up to 4 seconds.
//   - Readers that are behind have 2 fetches of one identity, and 8 in all, on their way to one relay. Others
//     take turns.
//   - One fetched page of each log, and 8 of each relay, wait for a subscription. Its other logs wait.
package durable
