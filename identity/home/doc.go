// Package home keeps one party's keys, credential, trust anchors and settings
// in a folder.
//
// It is part of weir's implementation, and its API may change in any release.
//
// # Layout
//
//   - settings.toml: The format version and the settings. It marks the folder as a home.
//   - roots.pem: The trusted roots, as PEM PUBLIC KEY blocks.
//   - key.age, credential.jwt: The home's own identity. After init: operator, an admin, for 2 years.
//   - relay/: After init: the same two files for the relay, for 2 years.
//   - issuer/: After init: the same two files for the issuer, for 10 years.
//   - devices/key.age: The secret of the devices' keys, once the relay's key has been replaced.
//   - root/key.age: After init: the root's key. --root-out DIR or weir root move DIR puts it in DIR/key.age
//     instead.
//   - trust.jwt, revoked.txt: The statements and revocations learnt from the relay, one a line.
//   - issued/: The credentials that weir issue made here.
//   - names.jsonl, names.jsonl.lock: The names that the issuer has given. The relay and weir issue write it
//     again if it is lost.
//   - job-identity.txt: The age identity of a job's home, if its user can have none. It is not encrypted.
//   - retired.toml: The home's earlier issuers, and when each stops counting.
//   - recipients.txt: Whom new keys are encrypted to, if the home was made with --recipient.
//   - pending.age, key-ID.age: A new key while it replaces the old, so that an interrupted rotate can be run
//     again.
//   - cursors/: How far each durable subscription has read, and which events it has had lately; its partial
//     matches; and the jobs that it has set aside.
//   - proxy.token: What callers of weir proxy must show. It is not encrypted.
//   - restored-policy.toml: After restore: a policy that was outside the home.
//   - restore.jsonl: After restore: the store's records and the retained events, until the relay has loaded
//     them.
//   - .change.lock, .run.lock, store.lock: Locks, so that several processes can share the home.
//   - store/: The relay's store.
//   - store.made: Says that the home has had a store, so that its loss is noticed.
//   - next-root.txt: The id of a new root while rotate root --root-out installs it, for the same reason as
//     pending.age.
//   - .weir-new/: The home while it is being made.
//   - ca.pem: The relay's CA for devices and browsers. The relay writes it, and never uses it.
//   - run.toml: The addresses of this home's relay and its policy, as of its last run.
//
// A home with no relay/ or issuer/ uses its own identity for that job, if it has the role. Other files are
// ignored. Text files may have a byte order mark, CRLF and trailing blank lines, and a credential may be folded
// over lines.
//
// Files are made with mode 0600 and folders with 0700; an existing folder keeps its mode. A new home is built
// aside and moved into place, and only a missing or empty folder is accepted. Encryption does not show who
// wrote a key file, so a key is checked against its credential when it is loaded.
//
// # Durable patterns
//
// A cursor of version 2 has only its type. The rest is in NAME.pattern beside it, as lines of JSON. Each save appends
// an "event" line for each new event that the pattern holds. It then appends a "place" line, with the cursor of each
// type and the ids of the events that the pattern no longer holds. Lines after the last whole place do not count. The
// file is synced at each save, and is written anew at a start and whenever it has doubled.
package home
