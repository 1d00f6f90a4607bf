// Package mesh routes events between relays that do not trust each other. Advertisements
// spread over a tree, veiled subscriptions travel toward them, and events come back.
//
// It does no I/O, reads no clock and starts no goroutine, so the same code serves a live
// relay and a simulation.
//
// # A simulated mesh that links itself
//
//	go test -v -timeout 30m -run 'TestJoining$' ./relay/internal/mesh -relays 200
//
// This seeded simulation runs on a virtual clock, and takes about 2.5 minutes of processor time. There are 40
// families, of which each relay draws about 3.5 by Zipf's law. The first relay is granted every type. The
// others join through it at once, except the last 20, which come one by one. Links take 1 to 21 ms.
// Connections, TLS and processor time are not modelled, and joining relays share one graph that is up to 250 ms
// old.
//
// At 200 relays, the routing code then carries the events of a publisher in each family. At 1,000 no events are
// sent: a subscriber counts as reached if its relay is on the tree, and figures with ≈ are scaled from smaller
// runs.
//
//	Relays                                                      200       1,000
//	Subscribers reached                                         100%      100%
//	Links of a relay, mean and most                             11.6, 26  12.0, 26
//	Mean hops along the trees, from 10 relays of each family    2.9       4.1
//	Mean hops by the shortest paths, which events do not take   2.2       3.1
//	Links made or ended for one join                            14        15
//	Time until all that join at once are connected              81 s      340 s
//	Time to heal after a fifth fall silent, with 7.5 s unseen   8.3 s     8.3 s
//	Time to heal after another fifth crash                      2.3 s     1.3 s
//	Control traffic each way on a link, idle                    0.9 KB/s  ≈ 5 KB/s
//	Control traffic while every family is published             5.4 KB/s  ≈ 10 KB/s
//	Control traffic for a new link                              0.4 MB    ≈ 2 MB
//	Control traffic for one join                                ≈ 50 KB   ≈ 50 KB
//	Control traffic after a fifth fall silent                   0.9 MB    ≈ 4.5 MB
//
// Every link state crosses every link, and each relay rebuilds its graph and trees for each change. Without the
// bound of 1,024 relays, flooding would stop scaling at a few thousand. At 5,000, a new link would cost about
// 10 MB, and a large failure over 20 MB on every link.
//
// # A simulated mesh with fixed links
//
//	go test -v -run 'Simulation|Healing' ./relay/internal/mesh -relays 200
//
// The relays form a ring with half as many random chords, and check real signatures. Each has one subscriber on
// average, and six publishers each send 10 events a second. At 200 relays, a link carries 215 KB of control
// traffic each way at the start, 260 B/s when idle, and 12 KB/s during publishing, nearly all of it audits. In
// four meshes of ten relays, the last event was lost at most 6 s after the busiest relay began to drop
// everything, and 11 s after it began to drop a tenth.
package mesh
