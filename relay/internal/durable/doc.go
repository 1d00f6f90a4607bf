// Package durable serves stored subscriptions from the logs of this relay and of the mesh.
// docs/reference/storage.md says what they are promised.
//
// A subscription has a reader for each log. The readers that have caught up share the log's head,
// which reads, verifies and matches each batch once. Any other reader catches up by itself, in
// turns. Both read only the log, so there is no switch to live events at which one could be lost.
//
// Catching up gets half the processors, and each identity an equal part of that, however many subscriptions it
// has. MQTT sessions that are about equally far behind catch up in one shared pass. Readers share 32 MiB of
// verified batches for up to 30 seconds, and verify again what has left that cache.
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
//
// # Fetches on a link
//
// A relay's link state says which logs it has:
//
//	"logs": {"store": "NUMBER", "types": [{"type": TYPE, "empty": true, "retained": true}]}
//
// "store" changes when the relay loses its store. "types" lists, in order, each type of which the relay has a log or
// has acknowledged events without storing them. "empty" says that there is nothing to ask for yet, and "retained"
// that new events are stored. The names, with 48 bytes more for each, take at most 64 KiB. A log of current values is
// listed as "=TYPE", and counts for the relays that are trusted for TYPE. MQTT's QoS log is "+*" and its retained
// messages are "^*", once they have had a packet.
//
// A fetch is a datagram (see package mesh) of kind 11, "weir/1 fetch", with a random subject. Its answer comes in
// parts of kind 12, "weir/1 page". Stamps and times in JSON are decimal strings of nanoseconds. This fetch, whose
// members are optional, asks for the index of its type:
//
//	{"run": TEXT, "version": N, "now": true}
//
// "run" and "version" are from the last index. Without "now", the answer waits up to 2 seconds for news.
//
//	{"run": TEXT, "version": 7, "asked": TIME, "answered": TIME, "former": [ID],
//	 "logs": [{"type": "quake", "id": BASE64, "end": STAMP}],
//	 "unstored": [{"type": "quake", "until": TIME, "excluded_since": TIME}]}
//
// The index has the logs that are related to the type and have changed since that version. If the run differs, it has
// all such logs that are not empty. "asked" and "answered" are when the fetch came and the index left. "former" has
// up to 8 ids that the relay had before, and "unstored" up to 64 notes of events that were not stored. A cursor knows
// a log by the first 8 bytes of SHA-256(its relay's id ‖ its id). A cursor with no position under the relay's present
// id goes on from its position under a former one.
//
// This fetch asks for a page of one log, with the events of the fetch's type that match any of up to 64 filters:
//
//	{"log": BASE64, "after": STAMP, "next": N, "filters": […], "head": true}
//
// "head" says that the page is for readers that have caught up, and such a fetch waits behind no other kind. A page
// is a LEB128 number to send as the following "next", and then batches. Each is a string with a batch of version 2
// (see package journal), a LEB128 count, and that many strings with reasons for which matching events were withheld:
// listed, revoked, not-granted or schema. Entries keep their places, and are empty where nothing is left. Only
// packets whose ingress is the log's relay count, by its present id or a former one. An id that is known to belong to
// a relay of another name or organisation is not accepted as a former one.
//
// With "values": true, a fetch is about the logs of current values. Its index has no notes, and has "lost": STAMP if
// values were lost then. With "now", the index covers all that the relay had acknowledged. It then has in "banned" up
// to 32,768 publishers whose values from these logs are to be withheld, each as the hash that Credential.Holder
// gives. A page leaves out copies, unless the fetch has "whole": true. Then nothing is withheld either, since the
// asking relay keeps the values and judges them at each read. That relay orders no value more than 120 seconds after
// its signed time.
//
// With "mqtt": true, a fetch is about the QoS log, or with "values" too about the log of retained messages. Its index
// has no notes, and its pages have only events of the fetch's type, which may be "*". A relay asks for each type that
// both relays are granted. If a subscription needs several such parts of one log, its cursor knows each by the first
// 8 bytes of SHA-256(the log's id ‖ "+TYPE" or "^TYPE").
package durable
