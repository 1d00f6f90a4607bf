// Command soak keeps a mesh under a mixed load, and fails if it loses an event or its memory keeps growing.
// It runs on Linux and macOS, needs two idle cores, and takes 15 minutes by default:
//
//	go run -C bench ./soak
//
// # The load
//
// Five relay processes form a ring on loopback, with the default policy, their stores on disk, and an hour's
// retention. Honest publishers send --rate events a second between them. A publisher that falls behind
// catches up, so a slow mesh does not lighten its own load. All waits and stays are random, around the
// means given here. The numbers of clients are those of the default --clients.
//
//   - Parcels are 60% of the events. 75 couriers each send a small batch every 3 seconds, to 415 live and
//     10 durable subscribers. Clients reconnect every 3 minutes, and change filters more often. The durable
//     subscribers move to the next relay every 30 seconds.
//   - MQTT readings are 30%. 50 meters, which are devices at all five relays, send single messages over TLS.
//     Half use QoS 0. The others use QoS 1 and a stored session, and retain every tenth message. Each relay's
//     meters have two readers at another relay: one with QoS 1 and a stored session, and one with QoS 0 and a
//     clean session, which is sent the retained messages at each visit. A device drops its connection without
//     a DISCONNECT after a minute, or a reader after 30 seconds, and stays away for 2 seconds.
//   - Orders are 10%, and are published at every relay. Three worker groups divide them. Each group has three
//     workers, which leave after 30 seconds and join again at the next relay. One job in 50 fails at first.
//
// Besides, a new stranger sends one link to 40 towns about every 15 seconds, and is held for that. The operator
// releases one stranger's events and confirms the next one's as spam. The demo's seven attackers take turns,
// 2 seconds apart, and one relay reloads a changed policy every 5 seconds.
//
// # What fails the run
//
//   - Parcels, readings, orders or jobs reach less than 90% of their rate, or any part of the load never happens.
//     The rate counts acknowledged events, and messages of QoS 0 that were sent.
//   - An acknowledged event is lost. A parcel must reach each durable subscriber that wants it, once and in
//     order. A reading of QoS 1 must reach its stored session, and an order a worker, at least once. Of the
//     strangers' events, a reader must lack exactly as many as the operator discarded. The logs outlast the
//     run, so not even a gap excuses a loss.
//   - An attack is not stopped, an honest client fails or is suspected, or a relay logs an error.
//   - A relay's memory or goroutines do not level off.
//
// # Memory
//
// The soak reads each relay's /metrics every 3 seconds, and prints each minute's medians. At the end it
// compares the median over the middle fifth of the run with that over the last fifth. Resident memory may grow
// by 10% and 8 MiB, the live heap by 5% and 3 MiB, and goroutines by 1% and 20. A leak below those limits goes
// unseen, so a longer run is a finer test. A run of a few minutes can fail while caches still fill.
//
// Four things are expected to grow:
//
//   - The streams that a relay remembers in order to refuse replays, for up to 12 minutes.
//   - The sample of events by which black holes are judged, until all its periods are filled.
//   - The logs' indexes, until their retention has passed.
//   - The records and held events of attackers and strangers, who take about 15 new identities a minute.
package main
