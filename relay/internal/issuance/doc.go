// Package issuance lets every relay enrol and renew. One that lacks the issuer's key asks the relay
// that has it, through the mesh, and that one answers.
//
// # On a link
//
// The issuer's trust notice names the relay to ask. A request is a datagram (see package mesh) of kind 21, "weir/1
// application", with the type "*" and a random subject. Every link carries it. Its body is one of these:
//
//   - {"renew": CHAIN, "force": true} asks for a renewal, which without "force" must be due. Any trusted relay may
//     ask, since only the key's holder can use the answer.
//   - {"enrol": OBJECT, "key": BASE64, "address": IP} enrols a client with that key and address. Only the
//     organisation's own relays may ask. With "device": true, the credential names the sender as its custodian.
//
// The answer has kind 22, "weir/1 issuance", and is {"credential": CHAIN} or {"refusal": REFUSAL}. The chain is
// unchanged if no renewal is due. The sender waits 3 seconds, and tries once more if another path avoids the relays
// between. The issuer's relay drops requests while 1,024 wait.
//
// A relay whose credential has ended still dials and answers. The other end has that credential renewed before the
// link begins, and sends the new chain in its welcome or in a renewed frame.
//
// An enrolment's proof is the ClientProof of RFC 5802, with the token's secret as its ClientKey. The issuer's relay
// stores only the secret's hash. Neither the proof nor the hash lets anyone enrol another key, but the two together
// give the secret. A request with the bare secret is never passed on.
package issuance
