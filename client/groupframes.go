package client

import (
	"slices"
	"time"

	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/eventset"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

const (
	// unclaimedWait is how long a job that came after its Next had returned waits for another call.
	unclaimedWait = 250 * time.Millisecond
	// maxGroupGaps bounds the gaps that wait for Next. The group keeps the rest until these are seen.
	maxGroupGaps = 1024
)

var errNoGroups = refuse(wire.Invalid, "this relay is too old to have worker groups; upgrade it")

// A groupRound is what the member and its group have told each other since it last joined.
type groupRound struct {
	number         uint64 // 0 between rounds
	serial         uint64
	want, received uint64
	seen           uint64
	due            bool // want or seen has yet to be sent
	seenDue        bool // seen has
	caughtUp       bool
}

type groupGap struct {
	Gap
	number uint64
}

// askForJobs asks for one for each call of Next that waits, as far as there is room.
func (g *Group) askForJobs() {
	r := &g.round
	if want := r.received + uint64(max(0, min(g.waiters-len(g.arrived), g.inFlight-len(g.held)))); want > r.want {
		r.want, r.due = want, true
		async.Wake(g.client.wake)
	}
}

func (g *Group) popGap() *Gap {
	next := g.gaps[0]
	g.gaps = g.gaps[1:]
	if next.number != 0 {
		g.round.seen, g.round.due, g.round.seenDue = next.number, true, true
		async.Wake(g.client.wake)
	}
	return &next.Gap
}

// appendGroupFrames needs rs.mu.
func (rs *registrations) appendGroupFrames(s *sender) {
	rs.groups = slices.DeleteFunc(rs.groups, func(g *Group) bool { return g.registration.err != nil })
	for _, g := range rs.groups {
		if s.groups {
			s.out = g.appendFrames(s.out)
		} else {
			rs.withdraw(g.registration, errNoGroups)
		}
	}
}

func (g *Group) appendFrames(dst []byte) []byte {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.joinDue {
		g.joinDue, g.join.Subject = false, g.registration.subject
		dst = wire.AppendMessage(dst, wire.KindJoin, &g.join)
	}
	r := &g.round
	if r.number == 0 {
		return dst
	}
	unsent := len(g.outcomes)
	for unsent > 0 && g.outcomes[unsent-1].serial == 0 {
		unsent--
	}
	for rest := g.outcomes[unsent:]; len(rest) > 0 || r.due; {
		w, n := wire.Progress{Subject: g.registration.subject, Round: r.number}, min(len(rest), wire.MaxOutcomes)
		if n > 0 {
			r.serial++
			w.Serial = r.serial
		}
		for _, o := range rest[:n] {
			o.serial, w.Outcomes = r.serial, append(w.Outcomes, o.Outcome)
		}
		rest = rest[n:]
		if len(rest) == 0 && r.due { // last, or the group might hand out what the member has done
			w.Want, w.Seen, r.due = r.want, r.seen, false
		}
		dst = wire.AppendMessage(dst, wire.KindProgress, &w)
	}
	if r.seenDue {
		r.seenDue = false
		g.changed.Notify()
	}
	return dst
}

// holdGroup has a member join, once the relay holds its subscription. It needs rs.mu.
func (rs *registrations) holdGroup(g *Group) {
	if !slices.Contains(rs.groups, g) {
		rs.groups = append(rs.groups, g)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.joinDue, g.round = true, groupRound{}
}

// endRound is for when the relay no longer holds the subscription. g may be nil.
func (g *Group) endRound() {
	if g != nil {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.joinDue, g.round = false, groupRound{}
		g.changed.Notify()
	}
}

// end is for when the registration is over. g may be nil.
func (g *Group) end(why error) {
	if g == nil {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, j := range g.held {
		j.lose()
	}
	for _, o := range g.outcomes {
		o.err = why
		close(o.saved)
	}
	g.err, g.held, g.arrived, g.outcomes = why, nil, nil, nil
	g.changed.Notify()
}

func (rs *registrations) group(subject pla.StreamID) *Group {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if reg := rs.bySubject[subject]; reg != nil {
		return reg.group
	}
	return nil
}

func (c *Client) receiveJob(now time.Time, body []byte) error {
	frame, err := wire.ParseJob(body)
	if err != nil {
		return err
	}
	var p pla.Packet
	if err := p.Parse(frame.Packet); err != nil {
		return wire.RefusePacket(err)
	}
	if g := c.registrations.group(frame.Subject); g != nil {
		j := &Job{Attempt: frame.Attempt, group: g, id: eventset.IDOf(&p, 0), packet: frame.Packet, signer: c.signers.find(now, p.Credential), lost: make(chan struct{})}
		j.mark = frame.Mark
		return g.arrive(j)
	}
	return nil
}

func (g *Group) arrive(j *Job) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.err != nil || g.round.number == 0 {
		return nil
	}
	if g.round.received == g.round.want {
		return wire.Unexpected(wire.KindJob)
	}
	g.round.received++
	// The job may have crossed the member's word that it has it, or has done it.
	if g.held[j.id] != nil || slices.ContainsFunc(g.outcomes, func(o *jobOutcome) bool { return o.Job == j.id && o.Is == wire.JobDone }) {
		g.askForJobs()
		return nil
	}
	g.held[j.id], g.arrived = j, append(g.arrived, j)
	if len(g.arrived) > g.waiters {
		time.AfterFunc(unclaimedWait, g.releaseUnclaimed)
	}
	g.changed.Notify()
	return nil
}

func (g *Group) releaseUnclaimed() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for len(g.arrived) > g.waiters {
		g.report(g.arrived[len(g.arrived)-1], wire.JobReleased, "")
	}
}

func (c *Client) receiveNews(body []byte) error {
	news, err := wire.ParseMessage[wire.News](body)
	if err != nil {
		return err
	}
	rs := c.registrations
	switch g := rs.group(news.Subject); {
	case g == nil:
	case news.Refusal == nil:
		if g.takeNews(news) {
			c.notify(nil)
		}
	case news.Refusal.Temporary:
		g.noteAway()
		c.notify(refusalOf(news.Refusal))
	default:
		rs.mu.Lock()
		defer rs.mu.Unlock()
		rs.withdraw(g.registration, refusalOf(news.Refusal))
	}
	return nil
}

func (g *Group) noteAway() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.round, g.toldAway = groupRound{}, true
}

// takeNews reports whether the group is back after a temporary refusal.
func (g *Group) takeNews(news *wire.News) (back bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.err != nil {
		return false
	}
	if news.Round != 0 {
		back, g.toldAway = g.toldAway, false
		g.beginRound(news.Round)
	}
	for _, id := range news.Lost {
		if j := g.held[id]; j != nil {
			g.drop(j)
			j.lose()
		}
	}
	for len(g.outcomes) > 0 && g.outcomes[0].serial != 0 && g.outcomes[0].serial <= news.Saved {
		close(g.outcomes[0].saved)
		g.outcomes = g.outcomes[1:]
	}
	if gap := news.Gap; gap != nil && len(g.gaps) < maxGroupGaps {
		comesLater := gap.Cause.Reason == wire.Unavailable && gap.Cause.Temporary
		g.gaps = append(g.gaps, groupGap{Gap{Events: max(0, gap.Events), Cause: refusalOf(&gap.Cause), Delayed: comesLater}, gap.Number})
	}
	g.round.caughtUp = g.round.caughtUp || news.CaughtUp
	g.changed.Notify()
	return back
}

// beginRound says again all that the group may have forgotten. The group sends its gaps again too.
func (g *Group) beginRound(number uint64) {
	g.round, g.joined, g.gaps = groupRound{number: number}, true, nil
	g.join.Attempts, g.join.Members = 0, nil // or a reconnection would undo a later change
	for _, o := range g.outcomes {
		o.serial = 0
	}
	for _, j := range g.held {
		g.report(j, wire.JobRunning, "")
	}
	g.askForJobs()
	async.Wake(g.client.wake)
}
