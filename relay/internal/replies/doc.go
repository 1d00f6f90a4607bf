// Package replies brings replies to those who asked. The process that admits a request keeps it
// open for a short time, and takes one reply from each identity that may subscribe to it. Any other
// process or relay checks its own client's reply against the signed request, and passes it on.
// It knows no transport: a protocol implements [Connection].
//
// # On a link
//
// A reply goes to the request's ingress in a datagram (see package mesh) of kind 28, "weir/1 reply part", with the
// request's type and a random subject. The body is the replier's chain as a string ‖ the reply as it was signed, in
// up to 3 parts. It may cross any link that carries part of its type. Each part counts as one event against a link's
// budget of events, and not against its budget of changes.
//
// The ingress drops a reply unless its request is open. It then makes the asker's checks, and applies its own lists
// and bounds. It sends no answer, and blames nobody for a fault in the body. It keeps the parts of up to 64
// unfinished replies.
package replies
