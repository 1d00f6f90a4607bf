// Package typerecord is the signed record of an owned event type, which relays and clients
// both verify. docs/reference/types.md has the rules that users see.
//
// # Format
//
// A record is {"deed": SIGNED, "countersignature": SIGNED, "confirmation": SIGNED, "order": SIGNED}, of up to
// 240 KiB. The last two may be missing. Each SIGNED is {"credential": CHAIN, "packet": BASE64}. The packet has
// one leaf, its type is the name, and its stream is zero. The store keeps a record under "type." and the first
// 16 bytes, in hex, of the name's SHA-256.
//
//   - The deed is the owner's definition: kind 13, context "weir/1 deed". Its ingress is the relay that is
//     asked, its first is the version, its expiry is the type's end, and its leaf is the terms.
//   - The countersignature is that relay's, made within 30 seconds: kind 14, context "weir/1 countersignature".
//     Its ingress is zero, its first and expiry are the deed's, and its leaf is the SHA-256 of the deed's
//     packet.
//   - The confirmation is signed by an issuer and admin directly below the root: kind 15, context "weir/1
//     confirmation". Its ingress is the owner. Its first is the time in nanoseconds, above that of any earlier
//     confirmation. Its expiry is the end as it then was, or 2⁶³−1 ns for a kept type. Its leaf is {"since",
//     "deed"}, with the deed's hash in base64, and "assigned", the time of any order. A confirmation counts as
//     none if it has expired, is revoked, or names another owner, since or order.
//
// The terms are JSON of up to 80 KiB: since, discover and schema, and optionally start, description, retired
// and parents. Parents is a list of {"name", "since", "owner"}, the highest first. "endless": true says that
// the type has no end; the packets' expiry is then 3,650 days after the signing, and is ignored. Endless
// implies "kept": true, which every later version and order states.
//
// A definition whose terms have assign, which is {"time", "owner", "owner_name", "claimant"}, is an admin's
// order. Every step of its signer's credential must have the admin role. The relay attaches that definition to
// each later version as "order". An order counts only if it has the same name, since and organisation, its
// signer is not revoked, and the version is signed by the new owner or is confirmed.
//
// # Merging
//
// Two records with the same owner, since and order merge. The result has the definition with the higher
// version, then the later time, then the greater bytes. It has the confirmation with the higher first. Of any
// other two records, one wins whole: within an organisation the one with the later order, then the confirmed
// one, then the earlier since, then the confirmation with the higher first, then the lower key. Only the
// countersigning relay compares a schema with the version before, since other relays may never have seen that
// version.
package typerecord
