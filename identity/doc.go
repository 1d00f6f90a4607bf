// Package identity says who a party is and what it may do.
//
// A party is an Ed25519 key, known by its [ID]. Its [Credential] is a chain of
// signed tokens that leads from the key, through its issuers, to one of the
// [Roots] that the reader trusts. Each step of the chain can only narrow what
// the steps above it give. A credential is public: it is of use only to the
// party that proves the key in it, as both ends do under [Identity.TLSConfig].
//
// The format is specified in docs/reference/credentials.md.
package identity
