package mesh

import (
	"time"

	"github.com/weir-relay/weir/identity"
)

// An ingress adds digests of its traffic samples to its audits, so that other relays can measure
// black holes. When it sends one depends on no subscription.

const (
	// A digest is sent again once the type's events have grown by a quarter; or else, if they have
	// grown at all, after digestEvery; or if the tree has changed, after digestSpacing.
	digestEvery   = 10 * time.Minute
	digestSpacing = 30 * time.Second
)

// A sentDigest is the latest of one type.
type sentDigest struct {
	seen int64
	at   time.Time
	// settled says that one has been sent while the tree stood still.
	settled bool
}

// dueDigest returns that of the family's type that has waited longest for one, or nil.
func (n *Node) dueDigest(now time.Time, f *family) []byte {
	if len(f.own) == 0 || len(f.edges) == 0 {
		return nil
	}
	// What is sent before relays agree on a new tree may not arrive.
	traffic, agreed := n.setup.Gate.Traffic(), f.trees.Load().changed.Add(convergence)
	sent, due := map[string]sentDigest{}, ""
	for _, name := range traffic.Types(f.name) {
		last, seen := f.digests[name], traffic.Seen(name)
		age := now.Sub(last.at)
		changed := seen != last.seen && (seen < last.seen || seen >= last.seen+last.seen/4 || age >= digestEvery)
		missed := last.at.Before(agreed) && !now.Before(agreed) && (age >= digestSpacing || !last.settled)
		if seen > 0 && (changed || missed) && (due == "" || last.at.Before(sent[due].at)) {
			due = name
		}
		sent[name] = last
	}
	f.digests = sent
	if due == "" {
		return nil
	}
	sent[due] = sentDigest{traffic.Seen(due), now, sent[due].settled || !now.Before(agreed)}
	return traffic.Digest(due)
}

// takeDigest gives a digest from an ingress to all of the relay's processes.
func (n *Node) takeDigest(now time.Time, ingress identity.ID, family string, digest []byte) {
	if n.setup.Gate.SampleRemote(now, ingress, family, digest) == nil {
		n.setup.Subscribers.ShareDigest(ingress, family, digest)
	}
}
