// Package recording records a relay's traffic, and replays it through the admission gate.
// docs/reference/floodwatch.md describes the formats.
//
// A relay starts a new segment at each start, and when a segment reaches an eighth of the recording's size. It
// keeps at most 128 segments, and touches no other file. A record is lost if 16 MiB already wait for the disk, if
// it takes over half the size, or if the disk fails. A connection whose opening or claims are lost is not recorded
// further. Segments are not synced, so a replay leaves out an unfinished last record.
//
// A plain trace that starts before 1970 or after 2099 is moved to 1970. An invite or an address holds until a later
// line of that publisher gives another. A publisher's id follows from its name, so a policy's deny list can name
// it.
package recording
