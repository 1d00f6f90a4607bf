package durable

import (
	"cmp"
	"time"

	"github.com/weir-relay/weir/internal/wire"
)

// This file has the cause of every gap that a stored subscription can get.

var (
	errRemoved = wire.Refuse(wire.Expired, "stored events are gone, since they were older or more than the relay retains, or its store was damaged, lost or restored from a backup; "+
		"read more often, or ask the operator for a longer retain or a larger retain_size")
	errUnverified = wire.Refuse(wire.BadSignature, "stored events were left out, since they are damaged or their publisher's root is not trusted here")
	errElsewhere  = wire.Refuse(wire.NotGranted, "the cursor has read a log that this relay neither keeps nor is linked to; that log is lost, or what has entered it since does not come from here")
	errCursorFull = wire.Refuse(wire.TooLarge, "a cursor has room for %d logs, and further ones are not read; start anew with another name and --since, or subscribe to a narrower type", wire.MaxPositions)
	errUnlinked   = wire.Defer(wire.Unavailable, 0, "this relay has yet to reach the relays that it links to, so their logs are out of reach; their events come once it has")
)

// These are for readers of current values.
var (
	errChangesGone = wire.Refuse(wire.Expired, "changes to current values are gone, since the subscription was too far behind, or a store was damaged, lost or restored; "+
		"subscribe anew to get the values as they are")
	errValuesUnlinked = wire.Defer(wire.Unavailable, 0, "this relay has yet to reach the relays that it links to, so their values are missing; ask again once it has")
	errChanging       = wire.Defer(wire.Unavailable, 0, "values may be missing, since they change faster than this relay reads them; ask again")
	errOverflow       = wire.Refuse(wire.TooLarge, "values from other relays are missing, since they are far past this relay's quotas; the operator can raise those under [current], and restart the relay")
	errOffSchema      = wire.Refuse(wire.Schema, "current values are withheld, since they do not fit the schema in the relay's policy")
	errWordyDeletion  = wire.Refuse(wire.Invalid, "a stranger has deleted values, with events that hold more than their keys and may be spam; `--spam all` takes those")
)

func errValuesOutOfReach(relay string) *wire.Refusal {
	return wire.Defer(wire.Unavailable, 0, "the relay %q is out of reach, so its values may be missing or out of date; "+
		"the operator can see why with `weir peers`, and should `weir revoke` a relay that is gone for good", relay)
}

func errValuesLost(relay string, at time.Time) *wire.Refusal {
	return wire.Refuse(wire.Expired, "values that entered at the relay %q before %s may be missing or out of date until they are published again, "+
		"since its store was damaged, lost or restored, it was given up, or the type had no key for a time; readers are told so until %s",
		relay, at.UTC().Format(time.RFC3339), at.Add(lossNotice).UTC().Format(time.RFC3339))
}

func errNoValues(relay, eventType string) *wire.Refusal {
	return wire.Refuse(wire.Expired, "the relay %q takes events of %s without keeping current values; it has no home or no room, "+
		"or is another organisation's, whose operator must set key too", relay, eventType)
}

func (sub *subscription) removed() *wire.Refusal {
	if sub.claim.Options.Current {
		return errChangesGone
	}
	return errRemoved
}

func errOutOfReach(relay string) *wire.Refusal {
	return wire.Defer(wire.Unavailable, 0, "the log at the relay %q is out of reach, and its events come once it is back; "+
		"the operator can see why with `weir peers`, and should `weir revoke` a relay that is gone for good", relay)
}

func errRelayLost(relay string) *wire.Refusal {
	return wire.Refuse(wire.Expired, "stored events may be gone, since the relay %q has lost its store, is no longer trusted, or has been out of reach for %d days", relay, maxAway/(24*time.Hour))
}

func errUnstored(relay, eventType string) *wire.Refusal {
	return wire.Refuse(wire.Expired, "the relay %q has taken events of %s without storing them; it did not retain the type then, has no home, or is another organisation's, whose operator must set retain too", relay, eventType)
}

// A cause is why events that a subscription has matched are withheld: for their mark, or else for a reason.
type cause struct {
	mark   wire.Mark
	reason wire.Reason
}

// withheldFor has the reasons of [admission.Gate.CheckStored].
var withheldFor = map[wire.Reason]string{
	wire.Listed:     "their publisher is banned; once the ban is lifted, --since reads them, though for a group only in a new one",
	wire.Revoked:    "their publisher is revoked",
	wire.NotGranted: "their publisher is not trusted to publish them",
	wire.Schema:     "they do not fit the schema in a relay's policy; once they do, --since reads them, though for a group only in a new one",
}

func (c cause) refusal() *wire.Refusal {
	if c.reason == "" {
		return wire.Withheld(c.mark)
	}
	if c.reason == wire.Invalid {
		return errWordyDeletion
	}
	return Withheld(c.reason)
}

// Withheld returns the cause of a gap for one of the reasons of [admission.Gate.CheckStored].
func Withheld(reason wire.Reason) *wire.Refusal {
	return wire.Refuse(reason, "stored events are withheld, since %s", withheldFor[reason])
}

func (c cause) compare(d cause) int {
	return cmp.Or(cmp.Compare(c.reason, d.reason), cmp.Compare(c.mark, d.mark))
}
