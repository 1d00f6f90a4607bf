// Package reports keeps what subscribers have reported as spam, and counts it by sponsor. A
// [Table] has the reports about this relay's publishers. An [Intake] checks new ones, and brings
// each to the relay at which its event was published.
//
// # On a link
//
// Only an event's ingress can hold its publisher's events, so a relay passes a client's spam.report call on to that
// ingress. The report is a datagram (see package mesh) of kind 16, "weir/1 report", with the event's type and a
// random subject. Its body is the reporter's chain as a string ‖ the call's packet as the reporter signed it, in up
// to 5 parts. It may cross a link that carries only part of its type, but passes only through relays that are granted
// all of the type.
//
// The ingress checks that the call is fresh, was made for the datagram's sender, and is signed under a credential
// that the ingress trusts and does not list. It then judges the call like a client's, and sees sponsors from its own
// root. So all reporters of another organisation are one sponsor, and a reporter under an untrusted root counts for
// nothing. Nobody is blamed for a fault in a report's body.
//
// The answer is a datagram of kind 17, "weir/1 receipt", with {} or {"refusal": REFUSAL}. The sender waits 4 seconds,
// tries once more if another path avoids the relays between, and then tells its client "unavailable". An ingress
// drops parts while 128 wait to be read, and keeps the parts of up to 32 unfinished reports.
package reports
