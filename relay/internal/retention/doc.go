// Package retention holds how long the organisation keeps the events of each type, and the types
// whose events this relay has acknowledged without storing them. docs/reference/storage.md has the rules.
//
// A [Table] is what the other parts ask, and is built early. A [Keeper] changes it, and is built
// after the logs, since a rule comes into force only once its log exists.
//
// What one relay's policy says at present is its statement. A rule is the last word on a type, which
// every relay remembers and repeats in its notices, also once no policy states it. The book holds the rules
// and the other relays' statements, as they are stored. A view is what follows from the book: each rule
// raised to the most that any statement says, and the logs that this relay has for that.
//
// The key of a type's current values is such a rule too, under the name that [policies.ValuesLog] gives.
//
// Apart from those, a mark is the time of a type's last unstored event (unstored.go and saver.go).
//
// A mark is what lets durable readers be told of events that were acknowledged and not stored. A type's first
// event after a start waits up to a second for its mark to be written. A relay that is killed while it takes
// such events counts them as lasting until its restart. A relay that has no home, or cannot write, has its
// marks only in memory. Past 512 types a mark stands for the whole rule that includes the type, and past 1,024
// marks for every type.
//
// A new relay that has peers and no issuer makes publishers wait until it has heard its organisation's rules.
// That happens once, for at most 5 seconds. Where two policies give a type different keys, the key with more
// attributes wins, and then the later in the alphabet.
package retention
