// Package overlay decides which links a relay keeps in a mesh that links itself.
//
// It does no I/O, reads no clock and makes no random choice, so the same code serves a live
// relay and a simulation.
//
// The choice depends on grants, which every relay knows, and never on subscriptions.
//
//   - A ring links a relay to the next relay each way in the order of ids: among all relays, and among those with
//     each of its types.
//   - A bridge links a ring to another ring that carries the type: that of a parent type, or of another sponsor.
//   - A chord brings a relay closer to the roots of its families' trees. A relay has up to three.
//
// A partner, a delegate or the holder of a shared invite can make any number of ids. So each such sponsor has rings
// of its own, and a bounded share of a relay's links. Relays with over 12 types or with a filtered grant also have
// rings of their own. Of its 32 links, a relay accepts rings and bridges up to 28, dials them up to 30, and has
// chords up to 24.
//
// A relay ends a link that it has dialled only when all of the following hold, so that no event is lost:
//
//   - The rule has not asked for the link for 30 seconds, and the links that it does ask for are made.
//   - No advertisement crosses the link.
//   - The link has been marked spare for 2.5 seconds, and every family has another way between its ends.
package overlay
