package review

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/monitor"
	"github.com/weir-relay/weir/relay/internal/outbox"
)

// congestionPoll is how often a release looks again whether other relays can take more.
const congestionPoll = 10 * time.Millisecond

// carryOut delivers a chunk if that is its fate, and nothing has come to stand in the way.
func (r *Releaser) carryOut(ctx context.Context, c *chunk, f fate) (ending, error) {
	switch f {
	case confirmed:
		return ending{chunk: c, outcome: monitor.Discarded}, nil
	case expired:
		return ending{chunk: c, outcome: monitor.Expired}, nil
	}
	q := r.queue
	record, err := q.load(c)
	if record == nil {
		return ending{chunk: c, outcome: monitor.Discarded}, err
	}
	cred, party := q.setup.Authority.Verify(record.Chain), q.setup.Authority.Party(time.Now(), record.Publisher)
	switch {
	case cred == nil || q.setup.Authority.Trust().Revoked(cred):
		q.setup.Monitor.Log.Warn("held events were discarded, since their publisher is revoked or no longer trusted",
			"name", record.Name, "id", record.Publisher, "type", record.Type, "events", c.events)
		return ending{chunk: c, outcome: monitor.Discarded}, nil
	case q.banned(&party):
		record.Due = time.Time{}
		return ending{chunk: c, stays: record}, q.change(func() error { return q.distrust(party.ID, event.AnyType) })
	case f == due && q.holdsForReports(c, &party):
		record.Due, record.Reported = time.Time{}, true
		return ending{chunk: c, stays: record}, nil
	default:
		return ending{chunk: c, outcome: monitor.Released}, r.deliver(ctx, record, cred)
	}
}

// holdsForReports reports whether a chunk that slow start lets go must wait for an admin. It then
// leaves its room as if it were released. Without room for it, it is released: suspicion loses nothing.
func (q *Queue) holdsForReports(c *chunk, party *authority.Party) bool {
	k, rules := c.of, q.setup.Policy.Load().For(c.of.Type)
	holds := rules.Floodwatch == policies.Enforce && rules.Hold != policies.HoldNobody
	reported := slices.ContainsFunc(party.Keys, func(id identity.ID) bool { return q.setup.Reports.Reported(id, k.Type) })
	if !holds || !reported || !k.Stranger || q.listing(party).Allowed {
		return false
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	return c.reported || c.size <= q.free(true, c.sponsor)
}

// deliver returns once the events are in their log, and subscribers have had time to read them.
func (r *Releaser) deliver(ctx context.Context, record *chunkRecord, cred *identity.Credential) error {
	policy := r.queue.setup.Policy.Load()
	logs, refusal := r.chooseLogs(record)
	if refusal != nil {
		return refusal
	}
	key, err := pla.NewPublicKey(cred.Key())
	if err != nil {
		return err
	}
	logged, appends, bytes := make(chan *wire.Refusal, len(record.Packets)), 0, 0
	for i, held := range record.Packets {
		for r.feed.Congested() {
			if !async.Sleep(ctx, congestionPoll) {
				return ctx.Err()
			}
		}
		frame, b := outbox.BufferOf(held.Packet), &r.burst
		if !b.ParseAdmitted(frame.B, cred, key) {
			frame.Release()
			r.queue.setup.Monitor.Log.Error("a held packet does not verify, and is discarded; check the store", "name", record.Name, "type", record.Type)
			continue
		}
		b.Log, b.Values, b.Mark, b.HeldAt = logs[i].events, logs[i].values, wire.MarkReleased, held.HeldAt
		if b.Stored() {
			r.setup.Log.Append(b, func(failure *wire.Refusal) { logged <- failure })
			appends++
		}
		r.feed.Publish(b, frame)
		frame.Release()
		bytes += len(held.Packet)
	}
	// A subscriber that reads a quarter of its queue in a second keeps up.
	pace := min(maxPace, int64(policy.Subscribers.Queue)/4)
	async.Sleep(ctx, max(time.Duration(bytes)*time.Second/time.Duration(pace), time.Duration(len(record.Packets))*time.Second/maxPackets))
	return awaitAll(ctx, logged, appends)
}

type packetLogs struct{ events, values string }

// chooseLogs returns those of each packet, once all can be stored.
func (r *Releaser) chooseLogs(record *chunkRecord) ([]packetLogs, *wire.Refusal) {
	logs, b, retention := make([]packetLogs, len(record.Packets)), &r.burst, r.setup.Retention
	for i, held := range record.Packets {
		if b.Parse(held.Packet) != nil {
			continue // it is discarded
		}
		unknown := b.ChooseLogs(retention)
		if refusal := cmp.Or(unknown, r.setup.Broker.Room(b.Stored()), b.OpenLogs(retention)); refusal != nil {
			return nil, refusal
		}
		if !b.InOwnLog() {
			_, isMQTT := b.Stream.MQTT()
			retention.NoteUnstored(record.Type, !isMQTT)
		}
		logs[i] = packetLogs{b.Log, b.Values}
	}
	return logs, nil
}

func awaitAll(ctx context.Context, answers <-chan *wire.Refusal, n int) error {
	for range n {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case failure := <-answers:
			if failure != nil {
				return failure
			}
		}
	}
	return nil
}
