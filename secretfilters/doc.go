// Package secretfilters reduces many filters to the few that a neighbour must
// see, without showing it which of them are popular.
//
// A [Forest] finds the filters that no other covers, a [Mapping] finds the
// subscriptions that overlap some advertisement, and a [Veil] coarsens, merges
// and delays. All three err only on the wide side: no event that a filter
// matches is ever lost. They do no I/O, read no clock, start no goroutine and
// are not safe for concurrent use.
//
// docs/reference/mesh.md outlines the method, and bench/secrecy has the measurements.
//
// # Decoys
//
// A widened filter is a few cells, each with one range for each of its attributes. Cells on the same attributes
// form a group. Each wanted cell past a group's first 32 earns 3 decoys at the level hidden, and 4 at opaque. A
// decoy mixes the ranges of other cells, or is a cell that has finished lingering. A decoy stays 1,440 times as
// long as a cell lingers, or until its group shrinks. Every random choice is a hash of a secret seed and the cell,
// so that the number of subscribers does not show.
//
// # The grid
//
// With n steps, the grid is 0 and ±2^k × (1 + j/n) for each j below n, from 1/(16n²) outward. A range includes only
// its lower end, so by default x <= 4 becomes x < 6. Time steps start at midnight UTC. An attribute with a declared
// range gets an even grid. Its step is the least power of two that divides the range into at most 16n steps.
//
// # Merging
//
// The union of the cells is cut into entries. The cuts depend only on the union's shape, so they do not show how
// the cells overlap. If the entries are too many, the grid's steps and the buckets are halved until they fit. A
// relay further along with the same settings neither widens the entries nor adds decoys.
//
// A filter is widened if it has over 8 conditions in an alternative, 1,024 cells, or 16,384 values and ranges. So
// is a filter with a name and pattern of over 256 bytes, an exact string of over 128 bytes, or an entry of over 4
// KiB. At most 131,072 cells of a type linger.
package secretfilters
