package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/eventset"
	"github.com/weir-relay/weir/internal/proof"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

// ErrLeaseLost is the error of extending a job that the member no longer holds.
var ErrLeaseLost = errors.New("the job's lease is lost, and another member may have the job; extend it sooner, or take a longer lease")

// A Job is a verified event that a member of a [Group] holds. End it with Ack, Fail or Release.
// Its methods are safe for concurrent use.
type Job struct {
	Message
	// Attempt is 1 until the job has failed.
	Attempt int

	group  *Group
	id     eventset.ID
	packet []byte
	signer *signer
	lost   chan struct{}
}

// A jobOutcome is sent in each round until the group has saved it.
type jobOutcome struct {
	wire.Outcome
	serial uint64 // 0 until it is sent in this round
	saved  chan struct{}
	err    error // set before saved is closed
}

// Ack says that the job is done, and returns once the group has that on disk, after which the event
// is never handed out again. It counts also if the lease is lost, and waits out an outage until ctx ends.
func (j *Job) Ack(ctx context.Context) error { return j.await(ctx, j.report(wire.JobDone, "")) }

// Fail says that this attempt has failed. The job comes again after a short wait, or is set aside if
// that was its last attempt. The first 200 characters of why are kept with it.
func (j *Job) Fail(ctx context.Context, why string) error {
	return j.await(ctx, j.report(wire.JobFailed, why))
}

// Release gives the job back undone, and uses up no attempt.
func (j *Job) Release(ctx context.Context) error { return j.await(ctx, j.report(wire.JobReleased, "")) }

// Extend starts the lease anew. It fails with [ErrLeaseLost] if the member no longer holds the job.
func (j *Job) Extend(ctx context.Context) error {
	o := j.report(wire.JobRunning, "")
	err := j.await(ctx, o)
	if err == nil && (o == nil || j.isLost()) {
		return ErrLeaseLost
	}
	return err
}

// Lost returns a channel that is closed once the member is known to have lost the job: its lease has
// run out, another member has it or has done it, or the membership is over. An outage alone loses no job.
func (j *Job) Lost() <-chan struct{} { return j.lost }

func (j *Job) isLost() bool {
	select {
	case <-j.lost:
		return true
	default:
		return false
	}
}

// lose needs the group's lock.
func (j *Job) lose() {
	if !j.isLost() {
		close(j.lost)
	}
}

func (j *Job) report(is wire.JobState, why string) *jobOutcome {
	j.group.mu.Lock()
	defer j.group.mu.Unlock()
	return j.group.report(j, is, why)
}

// report queues an outcome. It returns nil if there is nothing to say, since the job is no longer held.
func (g *Group) report(j *Job, is wire.JobState, why string) *jobOutcome {
	if g.err != nil {
		o := &jobOutcome{saved: make(chan struct{}), err: g.err}
		close(o.saved)
		return o
	}
	if g.held[j.id] != j && is != wire.JobDone {
		return nil
	}
	if is != wire.JobRunning {
		g.drop(j)
	}
	o := &jobOutcome{Outcome: wire.Outcome{Job: j.id, Is: is, Why: printable(why, wire.MaxWhy)}, saved: make(chan struct{})}
	if i := slices.IndexFunc(g.outcomes, func(queued *jobOutcome) bool { return queued.serial == 0 && queued.Outcome == o.Outcome }); i >= 0 {
		return g.outcomes[i] // so that extensions do not pile up in an outage
	}
	g.outcomes = append(g.outcomes, o)
	async.Wake(g.client.wake)
	return o
}

// drop makes room for another job.
func (g *Group) drop(j *Job) {
	if g.held[j.id] == j {
		delete(g.held, j.id)
		g.arrived = slices.DeleteFunc(g.arrived, func(other *Job) bool { return other == j })
		g.askForJobs()
	}
}

func (j *Job) await(ctx context.Context, o *jobOutcome) error {
	if o == nil {
		return nil
	}
	select {
	case <-o.saved:
		return o.err
	case <-ctx.Done():
		return fmt.Errorf("%w: %w", ErrOutcomeUnknown, j.group.client.interrupted(ctx))
	}
}

// verifyPacket checks a signature once for the jobs that come in a row from one packet, and each one's proof.
func (j *Job) verifyPacket(p *pla.Packet) error {
	if err := p.Parse(j.packet); err != nil {
		return err
	}
	if last := j.group.verified.Load(); last != nil && bytes.Equal(*last, p.SignedHeader()) {
		return p.VerifyLeaves()
	}
	if err := p.Verify(j.signer.key); err != nil {
		return err
	}
	j.group.verified.Store(new(bytes.Clone(p.SignedHeader())))
	return nil
}

// verify makes the checks of a stored event, and sets the message.
func (j *Job) verify() *Refusal {
	if !j.signer.isKnown() {
		select {
		case <-j.signer.known:
		case <-time.After(credentialWait):
			return refuse(wire.Untrusted, "%v", errNoCredential)
		}
	}
	var p pla.Packet
	cred, reg := j.signer.cred, j.group.registration
	scope, faulty := proof.CheckPacket(&p, j.verifyPacket(&p), cred)
	if faulty != nil {
		return refusalOf(faulty)
	}
	if len(p.Leaves) != 1 {
		return refusalOf(wire.Unexpected(wire.KindJob))
	}
	e, faulty := proof.CheckEvent(p.Leaves[0].Data, cred, scope)
	if faulty != nil {
		return refusalOf(faulty)
	}
	if err := j.group.client.self.Revoked().Check(cred); err != nil {
		return refuse(wire.Revoked, "a publisher: %v", err)
	}
	if !event.Includes(reg.eventType, p.Type) || !reg.spam.Takes(j.mark) {
		return refuse(wire.NotGranted, "the relay handed out an event of %s that the group does not take", p.Type)
	}
	mark := j.mark
	j.Message = newSource(&p, cred).message(&p, e, 0)
	j.mark, j.source.filter = mark, j.group.filter
	return nil
}
