// Command soak runs five relay processes in a ring under churn, reloads and the demo's attackers.
// It fails unless their memory and goroutines level off and no acknowledged event is lost.
//
//	go run -C bench ./soak --for 15m
//
// The relays retain the demo's parcels. 300 publishers send 20 events a second between them, to 1,690 live and
// 10 durable subscribers. Clients reconnect about every 3 minutes, and durable subscribers move to the next
// relay about every 30 seconds. One relay reloads its policy every 5 seconds, and the attackers take turns 2
// seconds apart. The soak also fails if an attack is not stopped, an honest client is suspected, or a relay
// logs an error.
//
// A leak below the limits in level.go goes unseen, so a longer run is a finer test. A run of a few minutes can
// fail while these still grow:
//
//   - The streams that a relay remembers in order to refuse replays, for up to 12 minutes.
//   - The sample of events by which black holes are judged, until all its periods are filled.
//   - The log's indexes, until the retention of one hour has passed.
//   - The records and held events of attackers, who take about ten new identities a minute.
package main
