package mqtt

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/conn"
	"github.com/weir-relay/weir/relay/internal/devices"
	"github.com/weir-relay/weir/relay/internal/mqtt/sessions"
)

// This file keeps a client's session in the store.

const (
	// saveDelay is how long a change may wait whose loss would only repeat QoS 1 messages.
	saveDelay = 5 * time.Second
	// maxUnsaved bounds how many would be repeated.
	maxUnsaved = 1000
	// idleSaveDelay is the same for a cursor that has only passed other clients' messages.
	idleSaveDelay = 10 * time.Minute
	// maxUnsent bounds the bytes that wait for a save.
	maxUnsent = 1 << 20
	// unnoticed is how long TCP may take to find that a client without a keepalive is gone.
	unnoticed = 20 * time.Minute
)

// saving belongs to the client's lock, but for writing.
type saving struct {
	writing sync.Mutex // is held to save, and comes before the client's lock

	// These may leave only once the store knows of them: acks of QoS 2, its messages, and any that must follow those.
	unsentAcks []byte
	unsent     [][]byte
	unsentSize int
	flushing   bool // some are being saved
	saver      bool // a goroutine will save them
	changed    bool // by more than an idle cursor
	settled    int  // acks since the last save
	timer      *time.Timer
	saveAt     time.Time
	stopped    bool
	awaySince  time.Time // of a resumed session, until it has been told what it has missed
}

// record returns what is to be stored now, or nil if nothing is. It needs c.mu.
func (c *client) record() *sessions.Record {
	if !c.persistent && c.will == nil {
		return nil
	}
	cred := c.Credential()
	r := &sessions.Record{Holder: cred.Holder(), ClientID: c.clientID, Addr: c.peer.Addr(), Expiry: c.expiry, Will: c.will}
	if cred.Stranger() {
		r.Sponsor = cred.Sponsor()
	}
	if !c.persistent {
		return r
	}
	for _, filter := range slices.Sorted(maps.Keys(c.byFilter)) {
		stored := c.byFilter[filter].Subscription
		stored.RetainedDue = c.owesRetained(c.byFilter[filter])
		c.retained.recorded = c.retained.recorded || stored.RetainedDue
		r.Subscriptions = append(r.Subscriptions, stored)
	}
	r.Heard = c.heardUntil()
	for id, received := range c.received {
		if received.state == receiptStored {
			r.Received = append(r.Received, id)
		} else {
			r.Signed = append(r.Signed, received.signed)
		}
	}
	c.recordWindow(r)
	return r
}

// heardUntil allows for a connection that has broken unnoticed. It needs c.mu.
func (c *client) heardUntil() time.Time {
	switch cause := c.Cause(); {
	case !c.awaySince.IsZero():
		return c.awaySince
	case errors.Is(cause, errDisconnected), errors.Is(cause, io.EOF):
		return time.Now()
	default:
		return time.Now().Add(-min(time.Since(c.connected), cmp.Or(c.keepalive*3/2, unnoticed)))
	}
}

// resume takes up a stored session.
func (c *client) resume(r *sessions.Record) *wire.Refusal {
	if len(r.Received)+len(r.Signed) > 0 {
		c.received, c.doubts = map[uint16]*receipt{}, r.Signed
	}
	for _, id := range r.Received {
		c.received[id] = &receipt{state: receiptStored}
	}
	for _, signed := range r.Signed {
		c.received[signed.ID] = &receipt{signed, receiptDoubtful}
	}
	for _, stored := range r.Subscriptions {
		stored.RetainedDue = false // its routes' snapshots say that from now on
		_, refusal := c.addSubscription(stored)
		if refusal != nil && refusal.Temporary {
			return refusal
		}
		if refusal != nil { // a session that is not whole must not pass for the same
			c.dropped = append(c.dropped, droppedSubscription{stored.Filter, refusal})
		}
	}
	c.awaySince = r.Heard
	c.resumeWindow(r)
	return nil
}

// claimSession makes the store know of a new connection, at once if anything depends on that.
func (c *client) claimSession(resumed bool) *wire.Refusal {
	old := c.session.Record
	c.mu.Lock()
	switch {
	case !resumed && (c.persistent || old != nil), resumed && (c.session.MayMove() || !reflect.DeepEqual(old.Will, c.will)):
		c.mu.Unlock()
		return c.save()
	case !resumed && c.will != nil:
		c.mu.Unlock()
		if r := c.save(); r == sessions.ErrTakenOver { // any other failure loses the will only if the relay dies
			return r
		}
		return nil
	case resumed && (c.session.Unowned() || old.Expiry != c.expiry):
		c.saveWithin(saveDelay)
	}
	c.mu.Unlock()
	return nil
}

// save stores the session, and sends what has waited for that.
func (c *client) save() *wire.Refusal {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.mu.Lock()
	record, acks, unsent := c.record(), c.unsentAcks, c.unsent
	c.unsentAcks, c.unsent, c.unsentSize, c.flushing = nil, nil, 0, len(unsent) > 0
	c.changed, c.settled = false, 0
	c.mu.Unlock()

	r := c.session.Save(record)

	c.mu.Lock()
	defer c.mu.Unlock()
	if r != nil {
		c.changed = true
		return r // flushing stays set, so that nothing overtakes what is not sent
	}
	c.flushing = false
	if len(acks) > 0 {
		c.Out.Control(acks)
	}
	for _, packets := range unsent {
		c.Out.Queue(packets, nil)
	}
	c.room.Notify()
	return nil
}

// sendOnceSaved sends a packet of QoS 2 after the store has what led to it. It needs c.mu.
func (c *client) sendOnceSaved(p []byte) {
	if !c.persistent {
		c.Out.Control(p)
		return
	}
	c.unsentAcks, c.changed = append(c.unsentAcks, p...), true
	c.startSaver()
}

// holdUntilSaved is the same for messages. It needs c.mu.
func (c *client) holdUntilSaved(packets []byte) {
	c.unsent, c.unsentSize, c.changed = append(c.unsent, packets), c.unsentSize+len(packets), true
	c.startSaver()
}

// startSaver needs c.mu.
func (c *client) startSaver() {
	if c.saver || c.stopped {
		return
	}
	c.saver = true
	c.running.Go(func() {
		for again := true; again; {
			// Without a stored session there is only a will to lose, and only if the relay dies.
			r := c.save()
			if r != nil && (c.persistent || r == sessions.ErrTakenOver) {
				c.fail(r)
			}
			c.mu.Lock()
			c.saver = r == nil && len(c.unsent)+len(c.unsentAcks) > 0
			again = c.saver
			c.mu.Unlock()
		}
	})
}

func (c *client) savesLag() bool {
	if !c.persistent {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.unsentAcks) > maxUnsent
}

// noteSettled counts a message that the client has acknowledged. It needs c.mu.
func (c *client) noteSettled() {
	c.settled++
	c.saveWithin(saveDelay)
	if c.settled >= maxUnsaved {
		c.startSaver()
	}
}

// saveWithin needs c.mu.
func (c *client) saveWithin(d time.Duration) {
	c.changed = c.changed || d < idleSaveDelay
	at := time.Now().Add(d)
	if c.stopped || !c.saveAt.IsZero() && !at.Before(c.saveAt) {
		return
	}
	c.saveAt = at
	if c.timer != nil {
		c.timer.Reset(d)
		return
	}
	c.timer = time.AfterFunc(d, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.saveAt = time.Time{}
		c.startSaver()
	})
}

// leaveSession publishes a will that is due, and stores the rest for the client's return. At a shutdown
// the session stays as that of a connected client, so the will waits to see whether it comes back.
func (c *client) leaveSession() {
	defer c.session.Release()
	c.mu.Lock()
	// A thief of the old password could have set off its will at any time, but must leave none that comes later.
	if c.will != nil && c.failure.Load() == devices.ErrReset {
		c.will = &sessions.Will{Message: c.will.Message, QoS: c.will.QoS, Retain: c.will.Retain}
	}
	record, changed := c.record(), c.changed
	c.mu.Unlock()
	if record != nil && errors.Is(c.Cause(), conn.ErrShutdown) {
		if changed {
			_ = c.session.Save(record) // which logs a failure of the store
		}
		return
	}
	if record != nil {
		record.Left = time.Now()
		if record.Will != nil && min(record.Will.Delay, record.Expiry) == 0 {
			if r := c.server.publishStoredWill(context.Background(), record); r == nil || !r.Temporary {
				record.Will = nil
			}
		}
	}
	if record != nil && record.Expiry == 0 && record.Will == nil {
		record = nil
	}
	if r := c.session.Save(record); r != nil && r != sessions.ErrTakenOver {
		c.report(r, "", 0)
	}
}
