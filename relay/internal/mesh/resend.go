package mesh

import (
	"time"

	"github.com/weir-relay/weir/internal/wire"
)

const (
	// resendChanges is what a request for all notices counts for against a link's budget.
	resendChanges = 10_000
	// Ours keep well within the default budget, past which our events would wait too.
	resendEvery, resendBurst = 5 * time.Second, 4
)

// requestResend asks the neighbour to send its notices and types anew, if that is due.
func (l *Link) requestResend(now time.Time) {
	if l.resendDue && l.resendPace.AllowN(now, 1) {
		l.resendDue = false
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
		if e := f.edgeOf(l); e != nil {
			e.sentAds.resendAll()
		}
	}
	n.wake()
}
