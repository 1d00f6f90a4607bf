package mqtt

import (
	"cmp"
	"context"
	"time"

	v5 "github.com/eclipse/paho.golang/packets"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/broker"
	"github.com/weir-relay/weir/relay/internal/mqtt/packet"
	"github.com/weir-relay/weir/relay/internal/mqtt/sessions"
)

// willWait is how long a will waits for its budget, before it is left for later.
const willWait = 3 * time.Second

// setWill refuses a will that could never be published, while the client can still be told.
func (c *client) setWill(connect *v5.Connect) *wire.Refusal {
	if !connect.WillFlag || isBridgeState(connect.WillTopic) {
		return nil
	}
	will := &sessions.Will{Message: packet.MessageOf(connect.WillTopic, connect.WillMessage, connect.WillProperties), QoS: connect.WillQOS, Retain: connect.WillRetain}
	if delay := connect.WillProperties.WillDelayInterval; delay != nil && *delay > 0 {
		will.Delay, will.Password = *delay, c.trust.passwordID()
	}
	r := c.server.requestsFor(nil, &will.Message, will.QoS, will.Retain)[0]
	if r.refusal != nil {
		return wire.Refuse(r.refusal.Reason, "in the will, %s", r.refusal.Message)
	}
	scope, _ := c.Credential().PublishScope(r.eventType)
	if e, err := event.Decode(r.event); err != nil || !scope.Allows(e, c.Credential().Signer()) {
		return wire.Refuse(wire.NotGranted, "the will on %.100q is outside this credential's grants; change it, or ask the operator for a grant to publish it", connect.WillTopic)
	}
	c.will = will
	return nil
}

// A departed client is the owner of a device that only publishes its will.
type departed struct {
	broker.Subscriber // is never called, since it has no subscriptions
	device
	failure error
}

// publishStoredWill logs in as the device, so that a will passes the same gates as any message.
func (s *Server) publishStoredWill(ctx context.Context, record *sessions.Record) *wire.Refusal {
	ctx, cancel := context.WithTimeout(ctx, willWait)
	defer cancel()
	login, r := s.Devices.Open(ctx, record.Holder)
	if r != nil {
		return r
	}
	d, key := &departed{device: device{server: s, patience: ctx}}, sessions.KeyOf(record.Holder, record.ClientID)
	d.session = [6]byte(key[:])
	// A will opens no connection, so the pace of those does not count.
	if r = d.connect(time.Now(), record.Addr, d, s.Gate.ConnectAdmin); r != nil {
		return r
	}
	defer d.close()
	if r = d.identify(ctx, login); r != nil {
		return r
	}
	will := record.Will
	if will.Delay > 0 && will.Password != login.PasswordID() {
		d.report(errStaleWill, "", 1)
		return errStaleWill
	}
	for queue := s.requestsFor(nil, &will.Message, will.QoS, will.Retain); len(queue) > 0 && r == nil; {
		if queue[0].event == nil {
			d.report(queue[0].refusal, queue[0].eventType, 1)
			return queue[0].refusal
		}
		var decided int
		decided, r = d.publish(queue)
		queue = queue[decided:]
	}
	d.Wait()
	if d.failure != nil {
		return cmp.Or(r, errUnstoredWill)
	}
	return r
}

var (
	errUnstoredWill = wire.Defer(wire.Unavailable, 0, "the will could not be stored")
	errStaleWill    = wire.Refuse(wire.Untrusted, "a delayed will was dropped, since the device's password was reset while it waited")
)

func (d *departed) Credential() *identity.Credential                    { return d.device.Credential() }
func (d *departed) End(cause error)                                     { d.failure = cause }
func (*departed) SendAck(wire.Ack, bool)                                {}
func (*departed) signing([]request, pla.StreamID, uint64) *wire.Refusal { return nil }
func (*departed) decided([]request)                                     {}
func (*departed) routed(*admission.Claim)                               {}
func (*departed) cut(pla.StreamID, *wire.Refusal)                       {}
