// Package broker takes admitted packets from every way in, and hands them to one ordered list
// of sinks. It knows no transport: a protocol implements [Connection].
package broker

import (
	"slices"

	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/outbox"
)

// An Origin is a way in.
type Origin uint8

// The ways in.
const (
	FromClient  Origin = iota
	FromLink           // to another relay
	FromCluster        // another process of this relay
	FromReview         // the review queue, which releases held events
)

// A Source is one connection that packets come from.
type Source struct {
	Origin     Origin
	Subscriber Subscriber // only a client has one
}

// A Sink is somewhere that admitted events go, such as subscribers or other relays.
type Sink interface {
	// Open returns nil if the sink takes nothing from such a source.
	Open(Source) Feed
}

// A Feed carries one source's claims and packets to a sink. No method may wait for a subscriber,
// a neighbour or a disk, though Route may wait briefly for the other processes of a cluster.
// Route and Unroute never run at once, but may run beside the others.
type Feed interface {
	// Route and Unroute start and end a subscription or an advertisement. An advertisement
	// is routed again at each renewal.
	Route(*admission.Claim)
	Unroute(*admission.Claim)
	// Publish takes the admitted events of b, which was parsed from frame.
	Publish(b *admission.Burst, frame *outbox.Buffer)
	// Congested reports whether so many of the source's packets wait that it should not be read.
	Congested() bool
}

// A Log stores the events of retained types. It comes before the sinks, since acks wait for it.
type Log interface {
	// Room refuses, for now, if no more events can be stored.
	Room() *wire.Refusal
	// StampHeld sets b.HeldAt, if b has events that are held.
	StampHeld(b *admission.Burst)
	// Append calls done, in the order of the calls, once the admitted events of b and all
	// before them are stored, or with the reason why they are not.
	Append(b *admission.Burst, done func(*wire.Refusal))
}

// Holds keeps the events that are held, and counts those that are marked. Acks wait for it too.
type Holds interface {
	// Keep takes the suspect events of a client's burst. It reports whether any are held that the client is told of.
	Keep(*admission.Burst) (held bool)
	// Await calls done once all such events of the burst's publisher and type are stored, or with
	// the reason why they are not.
	Await(b *admission.Burst, done func(*wire.Refusal))
}

// A Cluster is the relay's other processes, of which there may be none.
type Cluster interface {
	// Absent refuses while this process is cut off from the others.
	Absent() *wire.Refusal
	// Spend has the others charge a publisher's budgets too.
	Spend(by admission.Payer, events, bytes int)
}

// A Broker is safe for concurrent use.
type Broker struct {
	log     Log
	holds   Holds
	cluster Cluster
	sinks   []Sink
}

// New returns a Broker that gives each packet to the sinks in this order.
func New(log Log, holds Holds, cluster Cluster, sinks ...Sink) *Broker {
	return &Broker{log, holds, cluster, sinks}
}

// Room refuses while no events can be taken, or none of a retained type.
func (b *Broker) Room(retained bool) *wire.Refusal {
	if absent := b.cluster.Absent(); absent != nil || !retained {
		return absent
	}
	return b.log.Room()
}

// Spent is told of each charge to a publisher's budgets.
func (b *Broker) Spent(by admission.Payer, events, bytes int) { b.cluster.Spend(by, events, bytes) }

// Open returns a source's feed to all the sinks.
func (b *Broker) Open(source Source) Feed {
	var all feeds
	for _, sink := range b.sinks {
		if feed := sink.Open(source); feed != nil {
			all = append(all, feed)
		}
	}
	return all
}

type feeds []Feed

func (fs feeds) Route(c *admission.Claim) {
	for _, f := range fs {
		f.Route(c)
	}
}

func (fs feeds) Unroute(c *admission.Claim) {
	for _, f := range fs {
		f.Unroute(c)
	}
}

func (fs feeds) Publish(b *admission.Burst, frame *outbox.Buffer) {
	for _, f := range fs {
		f.Publish(b, frame)
	}
}

func (fs feeds) Congested() bool { return slices.ContainsFunc(fs, Feed.Congested) }
