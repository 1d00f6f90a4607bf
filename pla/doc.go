// Package pla is packet-level authentication: bursts of events under one
// Ed25519 signature over a Merkle root, proofs that let any subset of a burst
// verify alone, and the window that recognises duplicates.
//
// The byte layout is specified in docs/reference/protocol.md.
package pla
