// Package floodwatch watches the content space. A [Detector] catches publishers that
// sweep it. A [Union] of filters is a black hole if it takes in too much of the [Traffic].
//
// docs/reference/floodwatch.md and docs/reference/admission.md say what operators can rely on.
//
// # Finding sweeps
//
// A type's model is fitted to its latest 2,048 events, first at 256. The model has up to 24 attributes, and leaves
// out clocks, counters and ids. A subtype is judged by its parent's model until three publishers have used the
// subtype. Each event adds to three running sums (CUSUM) for its publisher: frozen, which sees grids; scattered,
// which sees random values; and unlinked, which sees honest values recombined. A clean past doubles the evidence
// needed. After a finding, each event that continues the sweep is suspect, until 32 events have passed with no new
// finding.
//
//   - Trajectories. An event is evidence only if it covers new ground in two attributes. A grid in order is
//     therefore found by its rows, usually at the third. A sweep is only marked until its publisher has begun a
//     second row, or has jumped in two attributes at once.
//   - Pools. The first 64 events of each identity also count toward its invite, its issuers and its address prefix.
//     Once such a pool shows a sweep, two events that are clearly part of the sweep bring a finding on a member.
//     All of a type's new publishers form a pool too, which needs twice the evidence. A sweep that is split over
//     unrelated identities is found once each has sent about five events, or over twenty in a type with few
//     attributes.
//   - Gateways. A gateway's events jump from one device's values to another's. So where a publisher takes 16 or
//     more MQTT topics in turn, an event is not scored if it is close to the last scored event of its topic.
//   - Poisoning. A finding removes the publisher's events from those that the model is fitted to. When publishers
//     compete for that room, none keeps more than a third. Events that look like abuse get one place in 32.
//   - Sampling. All of a publisher's events are scored up to 200 a second, after a burst of 1,024. Beyond that rate
//     about one in 23 is scored, in runs at unpredictable places. After a finding, every event is scored.
//
// # Finding black holes
//
// A type's sample holds a few thousand unmarked events from the last 16 periods with traffic. Periods grow with the
// sample's age, from 10 seconds to 2 hours. A period counts for no more than the median period, or for 1,000 events
// if that is more. A publisher counts for no more than 40%, so that a loud publisher cannot make a fair filter look
// broad. A loud publisher still counts for 200 of the others' events, so that a few stray events cannot hide that a
// filter reads all the rest. Another relay's digest of its own sample counts as one publisher.
//
// The sample decides once a filter at the limit would give the measured share less than one time in 10,000, and
// always from 1,000 events on. Under the default limit, a filter that matches 95% is decided after about 550
// events.
//
// A [Union] remembers its findings and tries only a new filter, so a subscription takes about as long with 4,096
// filters in force as with 410. The exceptions are a union that nearly holds for every value, and a union that
// names many thousands of attributes. This command measures the time for several shapes of filter:
//
//	go test ./relay -run '^$' -bench ManyFilters -benchtime 1x
package floodwatch
