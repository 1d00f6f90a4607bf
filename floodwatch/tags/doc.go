// Package tags finds an event's tags: the elements of its arrays that a filter may well ask for with IN.
// Each reaches other subscribers, as another event would.
//
// It is part of weir's implementation, and its API may change in any release.
//
// These elements are tags, at any depth:
//
//   - Strings, except for times, decimal numbers, and sentences of over 64 bytes.
//   - Whole numbers that look like a set of ids: many lie 1 or 2 from another, yet they hardly repeat or go below
//     0, and follow no curve. They are not tags if the event has a series of the same length, as a spectrum has
//     counts beside its channels.
//   - 16 or more whole numbers, in an array where the type's honest events have only a few.
//
// Other numbers, such as coordinates and waveforms, are not tags, and neither are the members of objects.
package tags
