// Package meshtest has only tests. They link whole relays in memory, on a virtual clock,
// and set a hostile one among them.
package meshtest
