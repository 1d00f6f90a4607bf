package cluster

import (
	"encoding/binary"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
)

const (
	// Past maxChains or maxChainBytes, both ends of a route forget its chains, which then go again.
	maxChains, maxChainBytes = 1 << 15, 32 << 20
	// A process gets a sample of all traffic, so that it measures black holes against the whole
	// cluster's. That is a packet in every sampleEvery, or in longer if it has over sampleEvents.
	sampleEvery, sampleEvents = 10 * time.Millisecond, 128
	// The first youngEvents of each family all go, as many as floodwatch.Traffic.Young asks for.
	youngEvents = 2000
	// maxFamilies bounds the families whose first events a route counts. Past it, all count as new.
	maxFamilies = 1 << 14
)

// A route leads to one other process, or to all.
type route struct {
	name string // of the process, or ""

	lost      atomic.Bool // something was not sent, which the process has to see as a loss
	resend    atomic.Bool // the process may lack chains
	receipt   atomic.Pointer[receipt]
	sampleDue atomic.Int64 // as [sender.clock]
	sampled   sync.Map     // from a family to the *atomic.Int64 that counts its first events
	families  atomic.Int64 // in sampled

	// These need the sender's lock.
	last       uint64 // the number of the last envelope
	records    []byte // of the next
	chains     map[[32]byte]uint64
	firstChain uint64
	chainBytes int
}

// A receipt says which version of a process's wants is in force on its route.
type receipt struct {
	version uint64
	offered time.Duration // when the last packet came that an earlier version may have kept back
}

// numberOf returns the number of a credential's chain, and sends the chain first if it is new.
func (r *route) numberOf(cred *identity.Credential) uint64 {
	n, known := r.chains[cred.Hash()]
	if known {
		return n
	}
	if r.chains == nil {
		r.chains = map[[32]byte]uint64{}
	}
	n = r.firstChain + uint64(len(r.chains))
	r.chains[cred.Hash()] = n
	r.chainBytes += len(cred.String())
	r.records = appendRecord(r.records, recordChain, binary.AppendUvarint(nil, n), cred.String())
	return n
}

// reviewChains comes before an envelope's first record. An envelope to all has each chain that it
// needs, since a process may start to listen at any time.
func (r *route) reviewChains() {
	if r.resend.Swap(false) || r.name == "" || len(r.chains) >= maxChains || r.chainBytes >= maxChainBytes {
		r.firstChain += uint64(len(r.chains))
		r.chains, r.chainBytes = nil, 0
	}
}

// isYoung counts events, and reports whether the process has had so few of their family that it needs each.
func (r *route) isYoung(eventType string, events int) bool {
	family := event.Family(eventType)
	found, known := r.sampled.Load(family)
	if !known {
		if r.families.Add(1)%maxFamilies == 0 {
			r.sampled.Clear()
		}
		found, _ = r.sampled.LoadOrStore(family, new(atomic.Int64))
	}
	count := found.(*atomic.Int64)
	if count.Load() >= youngEvents {
		return false
	}
	count.Add(int64(events))
	return true
}

// takeSample reports whether a packet is due as a sample. So many senders share the receiver's time for those.
func (r *route) takeSample(now time.Duration, events, senders int) bool {
	due, pause := r.sampleDue.Load(), sampleEvery*time.Duration(senders*max(1, events/sampleEvents))
	return int64(now) >= due && r.sampleDue.CompareAndSwap(due, int64(now+pause))
}
