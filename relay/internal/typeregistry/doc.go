// Package typeregistry is a relay's owned types: it countersigns them, merges what other relays
// say, answers searches, and gives the gate their schemas. docs/reference/types.md has the rules.
//
// A relay knows the publishers of a name from its own clients and from its neighbours' advertisements, and
// remembers both across a restart. If a claim was made at a relay that did not know of other publishers, each
// relay that did know ignores the claim. An admin's reassignment settles such a name everywhere. Reassigning a
// name that has no record lets the new owner create it for 30 days.
//
// A type is dropped when the admin who retired or assigned it is revoked, unless the new owner has signed a
// version since. It is dropped when the countersigning relay is revoked, unless the issuer had confirmed that
// version. It stays when the issuer or the root is replaced; other organisations keep it while they trust the
// old root, and an update signs it under the new one.
//
// At a type's end, its record is deleted together with floodwatch's model and sample of the name. A model and a
// sample that are older than the claim stay, so that a short claim cannot wipe them.
//
// An identity other than an admin may make one change a second, after a burst of 100 more than it may own. Each
// 25 ms that a schema takes to judge counts as one more change.
package typeregistry
