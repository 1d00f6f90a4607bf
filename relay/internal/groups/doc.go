// Package groups shares the events of a retained type among workers. docs/reference/storage.md says what
// they are promised.
//
// A group has one home relay, which reads the logs, leases jobs and saves what has become of them.
// The issuer's relay keeps the register of homes. One process of a relay, its server, does both.
// Every process has a [Member] for each of its workers, with a line to that group's home. A line
// loses nothing in silence: it breaks, and the member joins again and repeats what was not saved.
//
// # Pipes
//
// A member's relay reaches the home through a pipe: datagrams (see package mesh) both ways along one path, under one
// random subject, numbered from 0 in each direction. A relay takes them only from its own organisation.
//
//   - A pipe for the groups of one type crosses links that carry all of the type. Its opener sends kind 23, "weir/1
//     group call", and the other end kind 24, "weir/1 group answer".
//   - A pipe for the register and for backlogs has the type "*", and crosses any link. Its kinds are 25, "weir/1
//     register call", and 26, "weir/1 register answer".
//
// A datagram's body is a u64 count of the bytes received so far, and then the next bytes of a text with one JSON
// message a line. A sender pauses while 1 MiB is not yet counted, and sends something every second. A pipe ends after
// 4 seconds of silence, or at a number that is too high; an end that closes it sends 2⁶³ − 1. Nothing is sent again.
// The members then join anew, and their jobs lose no attempt. weir sends at most 400 such datagrams a second from
// each process, and takes 1,024 pipes from one relay. Relays on the way see the jobs, and see a group's filter when a
// member asks for it or joins with another filter.
//
// A message has "line", a number that the opener chooses for each request, and one more member:
//
//   - request, from the opener: "method" and what that needs. It is the first message on its line.
//   - reply, to the opener: a "refusal", or the result. For a member, the first reply begins a round and a later one
//     ends it.
//   - progress, from the opener, and news, to it: as in a client's frames.
//   - job, to the opener: {"job": {"mark": N, "attempt": N, "packet": BASE64}, "chain": CHAIN}.
//   - leave, from the opener: ends the line. With "died": true, the member's jobs have failed.
//
// A "group" is {"key": KEY} or {"owner": NAME_OR_ID, "name": NAME}. A digest is the first 16 bytes of a SHA-256, in
// hex. An owner's key is the digest of its holder id as text, and a group's key is the digest of the owner's key ‖ 00
// ‖ the group's name. The home answers these methods:
//
//   - join has the "caller"'s chain, "group", the client's "join", "type", "spam", and in "filter" the digest of the
//     filter's text. For MQTT's shared subscriptions, "topic" is the digest of the topic filter. The reply has
//     "from", a cursor before all of the group's jobs, from which the member's relay samples the logs to judge the
//     filter. If the digest differs, the refusal has the group's "filter", and the sender joins again with that if it
//     means the same.
//   - A client's call about a group has "caller", "group", and the call's request as "query". The reply has "group",
//     "dead" or "count".
//
// # The register
//
// In a mesh that has never heard from the issuer's relay, the register is kept by the relay with the lowest id among
// those that have logs. An entry has key, name, type, owner, owner_id, owner_key, sponsor, the time it was "made", a
// random "token", the "run" of the process that made it, and home, home_name and home_chain. The methods are:
//
//   - find, with "group". The reply has its entry in "entries", or none.
//   - list, with "group": {"owner": OWNER_KEY}. The reply has that owner's "entries".
//   - claim, with an "entry" whose home is the sender, and "kept": true unless the group is new. The reply has the
//     entry that holds. It adds "lost": true if that replaces an entry whose home has lost the group or is revoked,
//     and "restored": true for 24 hours after the register's store was restored or lost.
//   - release, with an "entry" whose group the sender does not have, and "deleted": true if that is on purpose.
//   - recall, from the register to any relay, which replies once it has claimed all its groups again.
//
// The first claim of a key wins. A later claim replaces it only if it is from the same relay or has the same token,
// or if the home is revoked or has released the key. A home claims its groups again when it starts, when the register
// is back within reach, and every 10 minutes. For a minute after its store was restored or lost, the register sends
// recall to each relay that has logs. Until all have answered, it defers the claim of a new group, and a find that
// has no entry.
//
// # Records
//
// Each record is {"name": NAME, "value": VALUE}, under a key PREFIX.NUMBER whose number is reused once it is free.
//
//   - grouphome: an entry of the register, or a copy of one.
//   - group: a group at its home, named by its key. It has the entry, the owner's chain, filter, spam, attempts,
//     members, and a shared subscription's topic.
//   - groupstate, named by the group's token: the "cursor" before which all is finished, except the jobs in "open",
//     each with id, position "at" and failures. It also has the "gaps" that no member has seen, the runs of numbers
//     that were "retried", since when a shared subscription is "idle", and "finished", which adds to groupdone.
//   - groupdone, named by the token: the streams and numbers of the latest finished events, by which a second copy is
//     recognised.
//   - groupdead, named by the token and the event's number: a set-aside event, with id, chain, packet, mark,
//     attempts, why and time.
//   - groupserver: on a cluster, the run of the one process that may write the others.
package groups
