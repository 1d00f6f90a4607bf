// Package evidence makes and checks proofs of flooding: signed headers of one stream
// and credential whose distinct events exceed the allowance for their signed times.
//
// Only the events that the headers themselves count are held against a publisher.
// A distance between sequence numbers proves nothing: a relay can make an honest
// client resend one early number and then give up the thousands after it.
//
// It is part of weir's implementation, and its API may change in any release.
//
// # What makes a proof valid
//
//   - The credential's chain ends at a trusted root, is in force at every signed time, and is not revoked now.
//   - Every header is signed by the chain's key, is of events or deletions, names that credential, and has the same
//     stream and type.
//   - Each header ends at a higher sequence number than the header before. Only the numbers above the earlier
//     header's count.
//   - The count exceeds burst + rate × (to − from) + ½, by the lowest rate and burst in the chain. The half is for
//     rounding.
//   - The other members agree with the headers, and there is no further member. The times are in RFC 3339 and UTC,
//     without trailing zeros.
//
// # Why a relay cannot frame a publisher
//
// A resent packet adds nothing, since a sequence number counts once. Any selection of headers has at most the
// events that were signed between its times. Processes that share a key have separate streams, and a proof cannot
// span a renewal. A lower allowance in a vouch does not count. Endless credit or a false time does not help either,
// since the client paces every signature by its own clock.
//
// # When a relay makes a proof
//
// A relay keeps no headers until a stream exceeds its allowance, and then up to 320 KiB for the identity. It makes
// the proof once the kept headers exceed the allowance by themselves. Their signatures are checked only then, at
// most once in 10 seconds for an identity. A bad signature ends the attempt, and counts against nobody.
package evidence
