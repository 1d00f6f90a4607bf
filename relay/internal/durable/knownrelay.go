package durable

import (
	"cmp"
	"slices"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/relay/internal/mesh"
	"github.com/weir-relay/weir/relay/internal/topology"
)

// maxAsked is how many subtypes of one subscription's type a relay is asked for one by one.
const maxAsked = 8

// A knownRelay is what the roster has of another relay. It is immutable.
type knownRelay struct {
	ID      identity.ID    `json:"id"`
	Root    identity.ID    `json:"root"`
	Name    string         `json:"name"`
	Chain   string         `json:"chain"`
	Store   int64          `json:"store,string"`
	Logs    []topology.Log `json:"logs,omitempty"`
	Foreign bool           `json:"foreign,omitzero"` // it is another organisation's
	// Granted are the types that it was last trusted for. What it has of others is nobody's loss here.
	Granted []string `json:"granted,omitempty"`
	// AwaySince is zero while the links lead to it.
	AwaySince time.Time `json:"away_since,omitzero"`
	// Lost are types of which it may have had events that will never come. They were given up at LostAt.
	Lost   []topology.Log `json:"lost,omitempty"`
	LostAt time.Time      `json:"lost_at,omitzero"`
}

// with returns the relay as its link state has it.
func (k knownRelay) with(now time.Time, heard *mesh.RemoteLogs) knownRelay {
	if !heard.Reachable && k.Store == heard.Store && len(k.Logs) == 0 {
		return k // it has been given up
	}
	if k.Store != heard.Store {
		k.lose(now)
	}
	k.ID, k.Root, k.Name, k.Chain, k.Store, k.Logs = heard.Relay, heard.Root, heard.Name, heard.Chain, heard.Store, heard.Types
	k.AwaySince = cmp.Or(k.AwaySince, now)
	if heard.Reachable {
		k.AwaySince = time.Time{}
	}
	return k
}

func (k *knownRelay) lose(now time.Time) {
	if len(k.Logs) > 0 {
		k.Lost, k.LostAt, k.Logs = topology.CoverLogs(slices.Concat(k.Lost, k.Logs)), now, nil
	}
}

// offers reports whether one of the relay's logs can have events of a type that it is trusted for.
func (k *knownRelay) offers(l topology.Log, eventType string) bool {
	return (l.Type == event.AnyType || related(l.Type, eventType)) &&
		slices.ContainsFunc(k.Granted, func(granted string) bool { return event.Related(granted, typeOf(narrower(l.Type, eventType))) })
}

func (k *knownRelay) anyOf(logs []topology.Log, eventType string) bool {
	return slices.ContainsFunc(logs, func(l topology.Log) bool { return k.offers(l, eventType) })
}

// typesToAsk returns types that cover all that the relay has of a type. They are narrow if they
// are few, since a fetch crosses only links that carry all of its type.
func (k *knownRelay) typesToAsk(eventType string, alsoEmpty bool) (types []string) {
	for _, l := range k.Logs { // parents come first
		name := narrower(l.Type, eventType)
		if (alsoEmpty || !l.Empty) && k.offers(l, eventType) && !slices.ContainsFunc(types, func(t string) bool { return includes(t, name) }) {
			types = append(types, name)
		}
		if len(types) > maxAsked {
			return []string{eventType}
		}
	}
	return types
}
