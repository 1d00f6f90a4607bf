package cluster

import (
	"testing"

	"github.com/weir-relay/weir/relay/internal/admission"
)

// If either call took the sender's lock, the test would never end.
func TestPublishersDoNotWaitForTheSender(t *testing.T) {
	p := &Process{sender: new(sender)}
	p.sender.mu.Lock()
	defer p.sender.mu.Unlock()
	for source := range uint64(3) {
		p.Spend(admission.Payer{}, 1, 100)
		p.sender.queueEvents(&events{Source: source, packet: make([]byte, maxQueued/3)})
	}
	if charges, queued := p.sender.charges.Drain(nil), p.sender.queue.Drain(nil); len(charges) != 3 || len(queued) != 3 {
		t.Errorf("%d charges and %d packets wait, want 3 of each", len(charges), len(queued))
	}
}
