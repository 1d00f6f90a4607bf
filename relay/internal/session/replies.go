package session

import (
	"cmp"
	"runtime"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

// replyShare is how much of an asker's queue the replies of one sponsor may take.
const replyShare = 4 << 20

var replyTaken = wire.AppendFrame(nil, wire.KindReplyResult)

// sendReply handles a client's reply. It reports whether that was taken, and so paid for by a budget.
func (s *session) sendReply(now time.Time, body []byte) (paid bool, reject *wire.Refusal) {
	var reply, request pla.Packet
	parts := wire.ParseOutgoingReply(body)
	if err := cmp.Or(reply.Parse(parts.Reply), request.Parse(parts.Request)); err != nil {
		reject = wire.RefusePacket(err)
		s.peer.Report(reject)
		return false, reject
	}
	s.reader.waited = true // for the way to another relay, if another process has the links
	refusal, reject := s.peer.Reply(now, &reply, func(replier *identity.Credential) *wire.Refusal {
		return s.relay.Replies.Send(now, replier, &reply, &request, parts.AskerChain)
	})
	switch {
	case reject != nil:
		return false, reject
	case refusal != nil:
		s.Out.Control(wire.AppendMessage(nil, wire.KindReplyResult, refusal))
	default:
		runtime.Gosched() // so that the write to the asker goes first
		s.Out.Control(replyTaken)
	}
	return refusal == nil, nil
}

// doneAsking reports whether the frame closed a request, whose event has paid for it.
func (s *session) doneAsking(body []byte) (paid bool) {
	id, ok := wire.ParseDoneAsking([32]byte(s.peer.Credential().Key()), body)
	return ok && s.requests.Done(id)
}

// Replied makes a session a replies.Connection.
func (s *session) Replied(replier *identity.Credential, packet []byte) bool {
	frame := make([]byte, 0, 2*wire.HeaderSize+len(replier.String())+len(packet))
	frame = append(wire.AppendChain(wire.Begin(frame, wire.KindReplied), replier), packet...)
	return s.Out.OfferShare(wire.End(frame, 0), replier.Sponsor(), replyShare)
}
