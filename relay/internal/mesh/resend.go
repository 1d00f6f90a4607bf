package mesh

import (
	"time"

	"golang.org/x/time/rate"

	"github.com/weir-relay/weir/internal/wire"
)

const (
	// resendChanges is what a request for all notices counts for against a link's budget.
	resendChanges = 10_000
	// Ours keep well within the default budget, past which our events would wait too.
	resendEvery, resendBurst = 5 * time.Second, 4
)

// resendRequest is our wish that a neighbour send its notices anew.
type resendRequest struct {
	due  bool
	pace *rate.Limiter
}

func (l *Link) requestResend(now time.Time) {
	if l.resend.due && l.resend.pace.AllowN(now, 1) {
		l.resend.due = false
		l.port.Control(wire.AppendFrame(nil, wire.KindAgain))
	}
}

func (l *Link) resendAll() {
	n := l.node
	n.mu.Lock()
	defer n.mu.Unlock()
	l.noticeFeed.Resend()
	l.typeFeed.Resend()
	for _, f := range n.families {
		if s := f.edgeOf(l); s != nil {
			s.sentAds.resendAll()
		}
	}
	n.wake()
}
