// Package admin is the calls that a relay answers on its one port, with their requests and answers.
// docs/reference/protocol.md says how a call travels.
//
// Each method is declared here with the types of its request and its items, whose JSON tags name the members. A
// target is a party's name or id, or an invite. Members such as "why", "sample" and "event" hold a publisher's text,
// so show them only as text.
//
// # Importing a list
//
// Listings travel in batches of under 250 KiB. A batch is an array of runs, each {"keys": […]} with optional
// "except", "code", "reason" and "until". An import is one list.stage for each batch, numbered from 0 under an upload
// name that the caller makes up, and then one list.import. Only that last call changes anything. The relay may drop
// an upload that pauses for a minute.
//
// # Admin bypass
//
// If a relay hangs up before TLS, an admin may connect again with a second ALPN name: "weir/1 knock" ‖ 00 ‖ its
// public key ‖ the Unix time in seconds as 8 big-endian bytes ‖ its Ed25519 signature of all that. The relay looks
// for the name in the first 4 KiB of the first record of a connection that it would refuse. If the time is within 30
// seconds and it knows the key as an admin's, it goes on with the handshake, whatever the address's listing or
// connection rate. A bypass shows the key to the network, and earns nothing but the handshake.
package admin
