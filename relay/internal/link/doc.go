// Package link manages a relay's connections to other relays: it dials them, does their
// I/O, and drives the mesh node that decides what they carry.
//
// The rest of this comment specifies the connection in version 4 of the link protocol, in the notation of
// docs/reference/protocol.md. Package mesh specifies what the frames mean, and docs/reference/formats.md lists the
// other parts.
//
// # Opening
//
// A relay dials another as a client does. Its hello and the welcome both have a "link" member:
//
//	{"version": 4, "software": TEXT, "run": TEXT}
//
// The run is new at each start. Both credentials need the relay role. The welcome's credit means nothing.
//
// If the versions differ, the newer relay ends the link with a close whose reason is "invalid" and whose message says
// which relay to upgrade. It sends that instead of its welcome, or after the other's welcome, and blames nobody. If
// it has dialled, it tries again every 2 seconds. The version also covers how filters read events, because a relay
// blames a neighbour that forwards an event outside its grant.
//
// The hello's offer also has a "purpose": peer, join, rejoin, ring, bridge or chord. An unknown purpose counts as
// peer. The purpose decides how much room the link finds; see package overlay. Accepting a join makes a relay a
// member of the self-linking mesh. A relay that is not a member accepts only peer and join. A link needs a type that
// both ends are granted, unless it is within one organisation and its purpose is not peer.
//
// A new link between two relays replaces the old one. The exception is two links that were dialled from opposite ends
// within 3 seconds, with the same run: the link dialled by the lower id stays. A dialling relay hangs up after the
// other's hello if the two are already linked.
//
// Both ends ping four times in each keepalive_ms, and drop the link after three quarters of that time without a
// frame. There are no pongs.
//
// # Frames
//
// All frames go both ways. Deliveries keep their order, together with datagrams, releases, and the credentials and
// full-queue gaps among them. The other frames keep their own order, and may overtake deliveries.
//
//   - 1 hello: the sender's renewed credential, and its statements.
//   - 3 close, 4 ping: as for a client.
//   - 10 deliver: the family's subject ‖ a packet of events.
//   - 11 gap: as for a client, with the family's subject, and optionally "type", "root" and "relay".
//   - 12 credential, 13 want-credential: as for a client. A wanted credential comes before the next delivery that
//     names it.
//   - 14 renewed: the receiver's new chain, from a relay that has its issuer or has asked that issuer.
//   - 18 notice: string tree ‖ string chain ‖ a packet with one leaf of up to 128 KiB.
//   - 19 routes: a packet of kind 5.
//   - 20 sync, 21 synced: {"family": NAME, "root": TAG, "round": N}.
//   - 22 report: {"refused": [{"reason", "count", "events", "type", "message"}, …]}, the link's totals, at most once
//     a second.
//   - 23 again: empty. After a change of policy or trust, it asks again for all types, and all notices but audits.
//     weir sends a burst of 4, and then one in 5 seconds.
//   - 26 datagram: string chain ‖ a packet.
//   - 27 marked: u8 mark ‖ the body of a deliver frame.
//   - 29 release: string ingress's chain ‖ string packet of kind 18 ‖ string publisher's chain ‖ a packet of events.
//   - 129 type: an owned type's record; see package typerecord.
//
// A family is a type's first label, and its subject is the first 16 bytes of that label's SHA-256. A root's tag is
// the first 16 bytes of its id, which JSON writes in base64.
//
// A notice's tree is empty, except that an advertisement's is a tag ‖ a family. Its chain is the signer's credential,
// or empty if the last chain sent for that credential hash still stands. Both ends forget all chains just before a
// chain that would make more than 4,096 hashes, or more than 8 MiB sent since they last forgot.
package link
