// Package mesh routes events between relays that do not trust each other. Advertisements
// spread over a tree, veiled subscriptions travel toward them, and events come back.
//
// It does no I/O, reads no clock and starts no goroutine, so the same code serves a live
// relay and a simulation.
//
// # A simulated mesh that links itself
//
//	go test -v -timeout 30m -run 'TestJoining$' ./relay/internal/mesh -relays 200
//
// This seeded simulation runs on a virtual clock, and takes about 2.5 minutes of processor time. There are 40
// families, of which each relay draws about 3.5 by Zipf's law. The first relay is granted every type. The
// others join through it at once, except the last 20, which come one by one. Links take 1 to 21 ms.
// Connections, TLS and processor time are not modelled, and joining relays share one graph that is up to 250 ms
// old.
//
// At 200 relays, the routing code then carries the events of a publisher in each family. At 1,000 no events are
// sent: a subscriber counts as reached if its relay is on the tree, and figures with ≈ are scaled from smaller
// runs.
//
//	Relays                                                      200       1,000
//	Subscribers reached                                         100%      100%
//	Links of a relay, mean and most                             11.6, 26  12.0, 26
//	Mean hops along the trees, from 10 relays of each family    2.9       4.1
//	Mean hops by the shortest paths, which events do not take   2.2       3.1
//	Links made or ended for one join                            14        15
//	Time until all that join at once are connected              81 s      340 s
//	Time to heal after a fifth fall silent, with 7.5 s unseen   8.3 s     8.3 s
//	Time to heal after another fifth crash                      2.3 s     1.3 s
//	Control traffic each way on a link, idle                    0.9 KB/s  ≈ 5 KB/s
//	Control traffic while every family is published             5.4 KB/s  ≈ 10 KB/s
//	Control traffic for a new link                              0.4 MB    ≈ 2 MB
//	Control traffic for one join                                ≈ 50 KB   ≈ 50 KB
//	Control traffic after a fifth fall silent                   0.9 MB    ≈ 4.5 MB
//
// Every link state crosses every link, and each relay rebuilds its graph and trees for each change. Without the
// bound of 1,024 relays, flooding would stop scaling at a few thousand. At 5,000, a new link would cost about
// 10 MB, and a large failure over 20 MB on every link.
//
// # A simulated mesh with fixed links
//
//	go test -v -run 'Simulation|Healing' ./relay/internal/mesh -relays 200
//
// The relays form a ring with half as many random chords, and check real signatures. Each has one subscriber on
// average, and six publishers each send 10 events a second. At 200 relays, a link carries 215 KB of control
// traffic each way at the start, 260 B/s when idle, and 12 KB/s during publishing, nearly all of it audits. In
// four meshes of ten relays, the last event was lost at most 6 s after the busiest relay began to drop
// everything, and 11 s after it began to drop a tenth.
//
// # Notices
//
// This section and those after it specify the link protocol above its frames, which package link gives.
// Advertisements, routes, syncs, audits and releases each belong to one tree, and a relay keeps the trees apart. A
// packet's context is "weir/1 " and the name of its kind:
//
//   - 3 advertisement: a notice, sent along the tree.
//   - 5 routes: a routes frame, for one hop.
//   - 6 link state: a flooded notice; see package topology.
//   - 7 audit: a notice, flooded over the links that carry its whole family, to relays that trust its root.
//   - 8 revocation, 9 trust, 10 listing, 20 retention: flooded notices; see package gossip.
//   - 18 release: a release frame, sent along the tree.
//   - 19 release count: a notice, flooded over the links that carry any of its family.
//
// To flood a notice, a relay sends it on every other link if its first is the highest yet for its kind, signer and
// subject. A new link is sent all the notices that were in force when it began, even one that is replaced meanwhile.
// weir starts with trust notices and revocations, since the rest are judged by those.
//
// # Type records
//
// A relay holds one record for each type name. It sends a changed record on every link whose ends are both granted
// the name, or a type above or below it, except the link that brought that very record. A new link is sent all
// records, by turns with those that change meanwhile. A record counts as 5 changes, and one more for each KiB. weir
// sends records after any notices that are due, at half the default mesh.changes: about 300 a second after the first
// 1,200.
//
// A record is rejected if it cannot be read, or has a signature that is false or is of other contents. A record that
// fails only by this relay's roots, revocations, clock, policy or limits on schemas is dropped, and is not passed on.
//
// # Advertisements and routes
//
// A relay sends each neighbour on the tree the advertisements of its own clients and of its other neighbours, less
// any that another advertisement of the same type covers. An advertisement with no filter stands for its publisher's
// grant. One of the type "*" is sent for each family that its publisher uses. An advertisement's key is signer ‖
// stream ‖ ingress, and a later one with that key replaces it on its tree. It counts only while the tree's path to
// its ingress uses the link that it came on.
//
// An event follows the tree of its publisher's root. If a client's root is replaced, its ingress also sends its
// advertisements, as they were signed, on the new root's trees. An ingress starts no tree of a root in the first 2
// seconds of trusting it, so that other relays can learn of that trust. Advertisements and events whose signer has
// the relay role are ignored, since a relay's grants only say what it carries.
//
// A packet of routes is signed by the sender. Its ingress is the receiver, and its stream is the tree's tag. Its
// leaves are all carried, and are numbered from 0 without gaps over the life of the link. What it says lasts as long
// as the link. In these leaves, the packet's type is one that the receiver has advertised:
//
//   - 01 ‖ a filter of up to 4 KiB: send the events that match. The receiver may send other events of the type too.
//   - 00 ‖ the same text: withdraw that filter.
//
// In these, the packet's type is the family:
//
//   - 02 ‖ key: retract an advertisement that the sender passed on.
//   - 03 ‖ key: the sender, or a relay beyond it, refuses that advertisement. Let it cover no other, and pass this on
//     toward its ingress.
//   - 04 ‖ key: events were published under an advertisement that some relay refuses. Pass this on wherever the
//     advertisement went, or make a gap if you refuse it. An ingress sends this at most once a second for each key.
//
// In the filters of routes and fetches, $publisher, $issuer and $custodian are only the last parts of the names,
// which are the same at every relay. An advertisement is cut down likewise before it is compared with such a filter
// or with another advertisement.
//
// A replacement for a filter or an advertisement is sent before the withdrawal. Events are taken only from the
// neighbour through which the tree leads to their ingress, or led within the last 2 seconds.
//
// # Sync
//
// After a new advertisement, or when a tree changes, the ingress sends sync to its neighbours on the tree. The round
// is above any that it has sent them on that tree. A relay that gets a sync sends its own to its other neighbours on
// the tree, behind any link state and advertisements that are due. Once they have answered, it waits for its next
// tick, sends its changed filters, and answers synced with the round that it was sent. That also answers all lower
// rounds.
//
// # Gap frames
//
// A relay that drops events sends a gap to its other neighbours on the events' tree, which pass it on likewise.
// "type" is the events' type or "*", "root" is the tree's tag, and "relay" is the id of the relay that dropped them.
// weir sends at most one a second for each type, root, reason and relay.
//
// Only the cause's reason is read. Each relay words the gap for its own subscribers, and takes an unknown reason as
// "unavailable". A gap counts only from a neighbour on the tree, and only for the types that its link carries. A
// relay that does not trust the root for the family passes the gap on, and tells no subscriber.
//
// A gap with no root follows the tree on which every relay has rank 0. A gap with no type says that the sender's
// queue for the link was full. It counts for each tree of the family on which the sender has advertised anything.
//
// # Audit notices
//
// An ingress signs an audit with the family as its type, the tree's tag as its stream, and a life of at most 30
// seconds.
//
//	{"credentials": [CHAIN], "samples": [{"credential": 0, "packet": BASE64, "mark": 1}]}
//
// Each of up to 64 samples is a packet with one event that the ingress sent within the last 1.5 seconds. A mark of 0
// is left out. Audits of one ingress and tree that come within half a second of each other are dropped. A relay
// counts a sample as missed if all of these hold:
//
//   - It matches a veiled filter that the relay had sent at least 200 ms a hop before.
//   - The path to the ingress has not changed since.
//   - It has not come, with that mark, by 400 ms plus 300 ms a hop after the audit.
//
// An audit may have a "digest" of up to 48 KiB, by which other relays measure black holes. It then needs no samples.
//
//	{"type": "quake", "seen": 1200, "publishers": [[ID, NAME, ISSUER_ID, ISSUER_NAME]],
//	 "events": [{"type": "quake.deep", "by": 0, "weight": 2, "event": {"mag": 5.1}}]}
//
// A digest is of one type in the family, and replaces the ingress's last digest of that type. "seen" counts the
// events that the ingress has sampled. Up to 256 events stand for those, oldest first. Each has a relative weight,
// its publisher's index, a type if that is a subtype, and up to 1 KiB of attributes with no payload. A device's entry
// in "publishers" ends with its custodian's id and name. An unreadable digest is ignored.
//
// While a family is advertised at an ingress, it sends at most one digest a second. A type's digest is due at 32
// events, each time that count grows by a quarter, after 10 minutes if it has grown at all, and after the tree has
// changed. None of that depends on subscriptions.
//
// # Marked and release frames
//
// Only an event's ingress gives it a mark. Marked and held events are routed like any others, and each relay passes
// the mark on unchanged. A packet whose events have different marks travels as several subsets, in the order of their
// numbers. A marked frame is rejected if its mark has no suspicion, or has the bit for released events.
//
// A released packet is too old for the duplicate window, and its publisher may have left, so that no filter is known
// for it. Its ingress therefore signs a packet of kind 18 for it, and sends both to every neighbour on the tree of
// the publisher's root. That notice has:
//
//   - type: the family.
//   - stream: random. weir has one for each tree, and starts another after 5 minutes without a release.
//   - first: the release's number in that stream, from 0.
//   - time and expiry: when it is sent, and at most 10 minutes later.
//   - One leaf: the tree's tag ‖ SHA-256(the events' header ‖ signature) ‖ a bit for each signed leaf, set if that
//     leaf is released. Leaf i is bit i mod 8, from the lowest, of byte i / 8.
//
// A relay handles a release frame in this order:
//
//  1. It rejects the frame if the notice's signature is false. It also does so if the packet is not the one named, is
//     of another family, has a leaf that is not released, or has an ingress other than the notice's signer.
//  2. It ignores the frame unless the signer is a trusted relay that is neither revoked nor listed, the notice is
//     within 120 seconds of its clock, it trusts the tag's root, the tree leads to the signer over this link, and the
//     number is above any that it has had in that stream.
//  3. It checks the events like any others, but as of their signed time, which may be 30 days ago. The publisher's
//     credential may have expired since, and its key may have been replaced. Revocations and listings apply. The
//     duplicate window and the publisher's allowance do not.
//  4. It sends each other neighbour on the tree the notice, with the events that passed and that the link carries. If
//     there are none, the publisher's chain and the packet are empty. If it drops the frame for a budget or a full
//     queue, it sends nothing.
//
// The ingress also floods a count, so that a lost release is noticed. That is a notice of kind 19 with the same type
// and stream, the tag as its leaf, and a life of at most 10 minutes. Its first is the number of releases so far,
// including those that still wait or cannot be sent. weir signs at most one a second for each stream. A relay that
// trusts the root gives the family's subscribers a gap when a stream skips a number, or stays behind its count for 7
// seconds without moving. A count that was signed before the relay started causes no gap.
//
// # Datagrams
//
// A datagram is a packet of one leaf whose ingress is its receiver. The leaf is a u8 count, the ids of that many
// different relays from sender to receiver, and a body of up to 122,911 bytes. Each relay verifies it, and passes it
// on if both links carry all of its type, unless its kind says otherwise. A datagram may be dropped. A relay drops
// one whose signer it does not trust, so the sender prefers a path of relays that trust the roots of both ends.
//
// A longer body goes in parts under one subject. They are numbered from 0, and end with one that is not full. An
// answer goes back along the same path, under the same subject.
//
// Kinds 11 and 12 belong to package durable, 16 and 17 to reports, 21 and 22 to issuance, 23 to 26 to groups, and 28
// to replies.
package mesh
