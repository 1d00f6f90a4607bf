package groups

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/eventset"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/durable"
)

const (
	// A group reads no further batch while this many jobs, or bytes of them, are fresh.
	maxFresh, maxFreshBytes = 1024, 4 << 20
	// readRetry is how soon logs are read again that could not be.
	readRetry = 2 * time.Second
)

var (
	errNotRetained = wire.Refuse(wire.NotGranted, "the group's type is no longer retained, and it has finished all that was stored; have the operator set retain again")
	errUnfinished  = wire.Refuse(wire.Expired, "jobs that the group had begun are no longer in the logs, or are now withheld; finish jobs sooner, or ask the operator for a longer retain")
)

// A readPacket is one from a log, of which fresh jobs are leaves.
type readPacket struct {
	pla.Packet
	publisher *identity.Credential
	mark      wire.Mark
	verified  bool
}

func (p *readPacket) size(leaf int) int { return len(p.Leaves[leaf].Data) }

// cut returns nil if the packet is damaged.
func (p *readPacket) cut(leaf int) *content {
	if len(p.Leaves) == 1 {
		return newContent(p.Bytes(), p.publisher, p.mark)
	}
	if !p.verified { // durable has verified it, but the proofs need its tree
		if p.VerifyLeaves() != nil {
			return nil
		}
		p.verified = true
	}
	return newContent(p.AppendSubset(nil, []int{leaf}), p.publisher, p.mark)
}

// follow reads the logs until the group stops.
func (g *group) follow() {
	for g.ctx.Err() == nil {
		ctx, cancel := context.WithCancel(g.ctx)
		g.mu.Lock()
		g.stopRead = cancel
		from := g.read.cursor(g.since)
		g.mu.Unlock()
		err := g.readLogs(ctx, from, reader{g})
		if errors.Is(err, durable.ErrNotRetained) {
			g.locked(g.dismissIfIdle)
		} else if err != nil {
			g.server.setup.Log.Error("cannot read a group's events", "group", g.entry.Owner+"/"+g.entry.Name, "error", err)
		}
		async.Sleep(ctx, readRetry)
		cancel()
	}
}

func (g *group) dismissIfIdle() {
	if len(g.jobs) > 0 {
		return
	}
	for w := range g.workers {
		g.dismiss(w, errNotRetained)
	}
}

// readLogs reads within the owner's grant. Each member's own filter is judged at its own relay.
func (g *group) readLogs(ctx context.Context, from wire.Cursor, sink durable.Sink) (err error) {
	g.mu.Lock()
	d, owner := g.definition, g.owner
	text := g.filterText(d)
	g.readWith = &text
	g.mu.Unlock()
	if owner == nil {
		if owner = g.server.setup.Authority.Verify(d.Chain); owner == nil {
			return nil
		}
		g.locked(func() { g.owner = cmp.Or(g.owner, owner) })
	}
	claim := &admission.Claim{Kind: pla.KindSubscription, Type: g.entry.Type, Options: admission.Options{Stored: true, MQTT: d.Topic != "", Spam: d.Spam}}
	scope, granted := owner.SubscribeScope(g.entry.Type)
	if !granted {
		return nil
	}
	if text != "" {
		if claim.Filter, err = filter.Parse(text); err != nil {
			return err
		}
	}
	claim.Scope, claim.Filter = scope, owner.LocalFilter(claim.Filter)
	share, release := g.server.setup.Subscriptions.Share(owner.ID())
	defer release()
	return g.server.setup.Durable.Follow(ctx, durable.Request{Subscriber: owner, Claim: claim, Share: share, From: from, Sink: sink})
}

// A reader is a group as a [durable.Sink].
type reader struct{ *group }

func (g reader) Deliver(at wire.Position, publisher *identity.Credential, packet []byte, mark wire.Mark) {
	p := &readPacket{publisher: publisher, mark: mark}
	if p.Parse(bytes.Clone(packet)) != nil {
		return // it has parsed before
	}
	stream := eventset.KeyOf(&p.Header)
	g.mu.Lock()
	defer g.mu.Unlock()
	for i, leaf := range p.Leaves {
		own := at
		own.Event += uint32(leaf.Index)
		g.take(stream.ID(p.First+uint64(leaf.Index)), own, p, i)
		g.read.advance(after(own))
	}
	g.dispatch()
}

// take makes a job of an event, unless it is finished, or is a second copy.
func (g *group) take(id eventset.ID, at wire.Position, from *readPacket, leaf int) {
	g.checkUnread(id, from, leaf)
	j, passed := g.jobs[id], g.cursor.passed(at)
	if !passed {
		g.everRead++
	}
	switch {
	case j != nil && g.open[j]:
		g.missing--
		g.open[j], j.leaf = false, leaf
		g.fill(j, from)
		return
	case passed, j == nil && (g.finished.Has(id) || g.dead.byID[id] != nil), j != nil && (j.content != nil || j.from != nil):
		return
	case j == nil:
		j = &job{id: id}
		g.jobs[id] = j
	}
	j.at, j.from, j.leaf = at, from, leaf
	g.fresh = append(g.fresh, j)
	g.freshIn[at.Log]++
	g.freshBytes += from.size(leaf)
}

func (g reader) Pass(at wire.Position) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.read.advance(at)
	if g.freshIn[at.Log] == 0 {
		g.pass(at)
	}
	g.giveUp(func(j *job) bool { return j.at.Log == at.Log && j.at.Before(at) })
}

// pass moves the cursor. That alone is not worth a write at once.
func (g *group) pass(at wire.Position) {
	if g.cursor.advance(at) && g.moved.IsZero() && !g.dirty {
		g.moved = time.Now()
		async.Wake(g.wake)
	}
}

// giveUp ends the wait for open jobs that the reader will not find again.
func (g *group) giveUp(gone func(*job) bool) {
	if g.missing == 0 {
		return
	}
	before := g.missing
	for j, missing := range g.open {
		if missing && gone(j) {
			g.closeJob(j)
			j.at = wire.Position{}
			if j.holder == nil {
				g.requeue(j)
			}
		}
	}
	if g.missing < before {
		g.addGap(errUnfinished, before-g.missing)
		g.dispatch()
	}
}

func (g reader) Gap(cause *wire.Refusal, events int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if cause.Reason != wire.Unavailable || !cause.Temporary {
		g.addGap(cause, events)
		return
	}
	g.delayed = cause // nothing is lost, so it is not kept for later members
	for w := range g.workers {
		w.tell(&wire.News{Gap: &wire.GroupGap{Cause: *cause}})
	}
}

func (g reader) CaughtUp() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.caughtUp = true
	g.giveUp(func(*job) bool { return g.delayed == nil })
	g.dispatch()
}

func (reader) Ended() {}

func (g reader) Ready() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.hasRoom()
}

// hasRoom is true also while open jobs are missing and nothing else can be handed out, since they may be what fills the group.
func (g *group) hasRoom() bool {
	return len(g.fresh) < maxFresh && g.freshBytes < maxFreshBytes ||
		g.missing > 0 && len(g.open) >= maxOpen && len(g.fresh) < 64*maxFresh && g.freshBytes < 16*maxFreshBytes
}

func (g reader) Await(ctx context.Context) bool {
	for ctx.Err() == nil {
		room := g.room.Next()
		if g.Ready() {
			return true
		}
		select {
		case <-room:
		case <-ctx.Done():
		}
	}
	return false
}
