package relay_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	v5 "github.com/eclipse/paho.golang/packets"

	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/testing/embedded"
	"github.com/weir-relay/weir/internal/testing/natstest"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/relay"
)

func (c *mqttClient) wantSession(present bool) *mqttClient {
	c.t.Helper()
	if c.connack.SessionPresent != present {
		c.t.Fatalf("CONNACK says that a session is present: %v", c.connack.SessionPresent)
	}
	return c
}

func TestAStoredSessionGoesOnWhereItWasAfterARestart(t *testing.T) {
	inMQTTBed(t, "", func(b *mqttBed) {
		sensor := b.connect("sensor")
		sensor.publish("a/x", "before", 1)
		reader := b.connect("reader", lasting(600)).wantSession(false).subscribe("a/x", 2)
		sensor.publish("a/x", "unanswered", 1)
		sensor.publish("a/x", "answered", 1)
		sensor.publish("a/x", "received", 2)
		sensor.publish("a/x", "unreceived", 2)
		unanswered := reader.expect("a/x unanswered 1")
		reader.take("a/x answered 1")
		received, unreceived := reader.expect("a/x received 2"), reader.expect("a/x unreceived 2")
		reader.send(&v5.Pubrec{PacketID: received.PacketID})
		nextPacket[*v5.Pubrel](reader)
		reader.leave()
		sensor.publish("a/x", "not kept", 0)
		sensor.publish("a/x", "while away", 1)
		sensor.publish("a/y", "not yet wanted", 1)
		b.Stop()
		b.Run("")

		reader = b.connect("reader", lasting(600)).wantSession(true)
		if id := nextPacket[*v5.Pubrel](reader).PacketID; id != received.PacketID {
			t.Errorf("PUBREL is for %d, want %d", id, received.PacketID)
		}
		if reader.expect("a/x unanswered 1 again").PacketID != unanswered.PacketID || reader.expect("a/x unreceived 2 again").PacketID != unreceived.PacketID {
			t.Error("a message came again under another id")
		}
		reader.take("a/x while away 1")
		reader.subscribe("a/y", 1).quiet()
		b.connect("sensor").publish("a/y", "wanted", 1)
		reader.take("a/y wanted 1")
	})
}

func TestAQoS2MessageThatIsSentAgainIsPublishedOnce(t *testing.T) {
	inMQTTBed(t, "", func(b *mqttBed) {
		b.connect("reader", lasting(600)).subscribe("a/x", 1).leave()
		message := &v5.Publish{Topic: "a/x", Payload: []byte("once"), QoS: 2, PacketID: 9}
		for range 2 {
			sensor := b.connect("sensor", lasting(600))
			for range 2 {
				sensor.send(message)
				nextPacket[*v5.Pubrec](sensor)
				message.Duplicate = true
			}
			b.Stop()
			b.Run("")
		}
		sensor := b.connect("sensor", lasting(600))
		sensor.send(&v5.Pubrel{PacketID: 9})
		nextPacket[*v5.Pubcomp](sensor)
		message.Payload = []byte("another")
		sensor.send(message)
		reader := b.connect("reader", lasting(600))
		reader.take("a/x once 1", "a/x another 1")
		reader.quiet()
	})
}

func TestAQoS2MessageThatIsSentAgainWhileItWaitsIsPublishedOnce(t *testing.T) {
	inMQTTBed(t, "", func(b *mqttBed) {
		b.addDevices(admin.Terms{Publish: []string{"a"}, Rate: 1, Burst: 1}, "slow")
		reader, slow := b.connect("reader").subscribe("a/x", 0), b.connect("slow")
		for _, id := range []uint16{1, 2, 1} {
			slow.send(&v5.Publish{Topic: "a/x", Payload: fmt.Append(nil, id), QoS: 2, PacketID: id})
		}
		slow.send(&v5.Pubrel{PacketID: nextPacket[*v5.Pubrec](slow).PacketID})
		time.Sleep(3 * time.Second)
		reader.take("a/x 1 0", "a/x 2 0")
		reader.quiet()
	})
}

func TestAnotherFilterGoesOnWhereTheFirstHasCome(t *testing.T) {
	inMQTTBed(t, "", func(b *mqttBed) {
		reader, sensor := b.connect("reader", lasting(600)).subscribe("a/x", 1), b.connect("sensor")
		sensor.publish("a/x", `{"n":1}`, 1)
		reader.take(`a/x {"n":1} 1`)
		reader.trySubscribe(&v5.Properties{User: []v5.User{{Key: "filter", Value: "n > 0"}}}, v5.SubOptions{Topic: "a/x", QoS: 1})
		sensor.publish("a/x", `{"n":0}`, 1)
		sensor.publish("a/x", `{"n":2}`, 1)
		reader.take(`a/x {"n":2} 1`)
	})
}

func TestAResumedSessionReleasesItsMessagesInOrder(t *testing.T) {
	inMQTTBed(t, "", func(b *mqttBed) {
		reader, sensor := b.connect("reader", lasting(600)).subscribe("a/x", 2), b.connect("sensor")
		var ids []uint16
		for range 20 {
			sensor.publish("a/x", "m", 2)
			ids = append(ids, reader.expect("a/x m 2").PacketID)
			reader.send(&v5.Pubrec{PacketID: ids[len(ids)-1]})
			nextPacket[*v5.Pubrel](reader)
		}
		reader.leave()
		reader = b.connect("reader", lasting(600))
		for _, id := range ids {
			if got := nextPacket[*v5.Pubrel](reader).PacketID; got != id {
				t.Fatalf("PUBREL is for %d, want %d", got, id)
			}
		}
	})
}

func TestAClientIDBelongsToItsIdentity(t *testing.T) {
	inMQTTBed(t, "[mqtt]\nsessions = 2", func(b *mqttBed) {
		first := b.connect("reader", lasting(5)).subscribe("a/x", 1)
		b.connect("sensor", lasting(5)).wantSession(false).publish("a/x", "1", 1)
		first.expect("a/x 1 1")

		second := b.connect("reader", lasting(5)).wantSession(true)
		first.ended(v5.DisconnectSessionTakenOver, "same client id")
		second.take("a/x 1 1 again")

		b.connect("reader", lasting(5), func(c *v5.Connect) { c.ClientID = "two" })
		if c := b.try("reader", lasting(5), func(c *v5.Connect) { c.ClientID = "three" }); c.connack.ReasonCode != v5.ConnackQuotaExceeded {
			t.Errorf("a session past the limit gets %v", c.connack)
		}
		second.leave()
		time.Sleep(6 * time.Second)
		if n := b.Metric("weir_mqtt_sessions"); n != 2 {
			t.Errorf("%d sessions are stored, want the 2 that are connected", n)
		}
		b.connect("reader", lasting(5)).wantSession(false)
	})
}

func TestAWillIsPublishedOnlyForAClientThatStaysAway(t *testing.T) {
	inMQTTBed(t, "", func(b *mqttBed) {
		reader := b.connect("reader", lasting(600)).subscribe("a/+", 1)
		b.connect("sensor", withWill("a/polite", 0)).leave()
		b.connect("sensor", withWill("a/back", 3), lasting(60)).conn.Close()
		time.Sleep(time.Second)
		b.connect("sensor", withWill("a/late", 3), lasting(60)).conn.Close()
		time.Sleep(2 * time.Second)
		reader.quiet()
		if p := reader.expect("a/late gone 1"); userProperties(p) != "[{weir-publisher sensor}]" {
			t.Errorf("the will comes with %s", userProperties(p))
		} else {
			reader.send(&v5.Puback{PacketID: p.PacketID})
		}
		b.connect("sensor", withWill("a/silent", 0), func(c *v5.Connect) { c.KeepAlive = 1 }).ended(v5.DisconnectKeepAliveTimeout, "keepalive")
		reader.take("a/silent gone 1")
	})
}

func TestAWillWaitsForItsClientToReturnAfterARestart(t *testing.T) {
	tb.Long(t)
	inMQTTBed(t, "", func(b *mqttBed) {
		b.connect("reader", lasting(600)).subscribe("a/+", 1)
		b.connect("sensor", withWill("a/returns", 0))
		b.connect("sensor", withWill("a/lost", 0), func(c *v5.Connect) { c.ClientID = "two" })
		b.Stop()
		b.Run("")
		b.connect("sensor")
		reader := b.connect("reader", lasting(600))
		reader.take("a/lost gone 1")
		reader.quiet()
	})
}

func TestASessionThatWasAwayTooLongGetsAGap(t *testing.T) {
	inMQTTBed(t, "[mqtt]\nretain = '2s'", func(b *mqttBed) {
		b.connect("reader", lasting(600)).subscribe("a/x", 1).subscribe("$weir/gaps", 0).leave()
		sensor := b.connect("sensor")
		sensor.publish("a/x", "aged out", 1)
		time.Sleep(10 * time.Second)
		sensor.publish("a/x", "kept", 1)
		reader := b.connect("reader", lasting(600))
		if gap := nextPacket[*v5.Publish](reader); gap.Topic != "$weir/gaps" || !strings.Contains(string(gap.Payload), `"reason":"expired"`) {
			t.Errorf("got %v, want a gap", gap)
		}
		reader.take("a/x kept 1")
	})
}

func TestASessionMovesBetweenTheProcessesOfACluster(t *testing.T) {
	nats := relay.NATS{URL: natstest.Start(t, "jetstream {}").ClientURL()}
	first := newMQTTBed(t, "", func(cfg *relay.Config) { cfg.NATS = nats })
	first.addDevices(wideTerms, "sensor", "reader")
	second := *first
	second.port = tb.Memory()
	other, err := relay.New(relay.Config{Home: first.Home, NATS: nats, MQTTPlain: second.port.Listen(t)})
	tb.Check(t, err)
	t.Cleanup(embedded.Serve(other, tb.Memory().Listen(t), func(err error) { t.Error(err) }))

	before, sensor := first.connect("reader", lasting(600)).subscribe("a/x", 2), second.connect("sensor")
	sensor.publish("a/x", "1", 2)
	before.take("a/x 1 2")
	sensor.publish("a/x", "2", 2)
	before.expect("a/x 2 2")

	after := second.connect("reader", lasting(600)).wantSession(true)
	before.ended(v5.DisconnectSessionTakenOver, "same client id")
	after.take("a/x 2 2 again")
	first.connect("sensor").publish("a/x", "live", 0)
	sensor.ended(v5.DisconnectSessionTakenOver, "same client id")
	after.take("a/x live 0")
}
