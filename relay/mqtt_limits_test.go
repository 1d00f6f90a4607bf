package relay_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	v5 "github.com/eclipse/paho.golang/packets"

	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

func (c *mqttClient) blackHole(filter string) {
	c.t.Helper()
	if ack := c.trySubscribe(nil, v5.SubOptions{Topic: filter}); ack.Reasons[0] != v5.SubackNotauthorized || !strings.Contains(ack.Properties.ReasonString, "recent traffic") {
		c.t.Fatalf("%s is answered with %#x: %s", filter, ack.Reasons[0], ack.Properties.ReasonString)
	}
}

func TestAFewTopicsThatAreNamedExactlyAreNoBlackHole(t *testing.T) {
	inMQTTBed(t, `type = [{name = "n.bound", topic = "n.bound/{station}"}]`, func(b *mqttBed) {
		b.addDevices(admin.Terms{Subscribe: []string{"*"}, Rate: 100}, "early", "late", "spy")
		sensor, native := b.connect("sensor"), b.Dial(b.Issue("native", tb.Publish("*")))
		early := b.connect("early").subscribe("a/busy", 0)
		for i := range 1200 {
			sensor.publish("a/busy", "21", 0)
			sensor.publish(fmt.Sprint("b/", i%12), "21", 0)
			for _, eventType := range []string{"n.bound", "quake"} {
				_, err := native.Send(t.Context(), eventType, tb.Event(`{"station":"oslo"}`))
				tb.Check(t, err)
			}
		}
		time.Sleep(5 * time.Second)
		for range 1200 {
			early.expect("a/busy 21 0")
		}
		early.subscribe("a/quiet", 0).subscribe("a/+/battery", 0)
		b.connect("late").subscribe("a/quiet", 0).subscribe("a/busy", 0).subscribe("n.bound/oslo", 0)

		spy := b.connect("spy").subscribe("a/busy", 0)
		spy.blackHole("a/busy/#")
		spy.blackHole("quake")
		for i := range 11 {
			spy.subscribe(fmt.Sprint("b/", i), 0)
		}
		spy.blackHole("b/11")
		wantRefusal(t, b.Raw(b.Issue("sly", tb.Subscribe("a"))).Claim(pla.KindSubscription, "a", "$topic = 'a/busy' OR $topic LIKE 'a/%'"), wire.BlackHole, "recent traffic")
	})
}

func (b *mqttBed) resetPassword(name string) {
	password, hash := admin.NewPassword()
	b.passwords[name] = password
	tb.Call(b.Bed, admin.DeviceReset, admin.DevicePassword{Name: name, Hash: hash})
}

func TestAResetPublishesAWillAtOnceOrNever(t *testing.T) {
	inMQTTBed(t, "", func(b *mqttBed) {
		reader := b.connect("reader").subscribe("a/+", 1)
		b.connect("sensor", withWill("a/planted", 3), lasting(60), withClientID("gone")).conn.Close()
		sensor := b.connect("sensor", withWill("a/offline", 30), lasting(60))
		time.Sleep(time.Second)
		b.resetPassword("sensor")
		sensor.ended(v5.DisconnectNotAuthorized, "reset")
		reader.take("a/offline gone 1")
		time.Sleep(4 * time.Second)
		reader.quiet()
	})
}

func TestAWillIsStoredBeforeItsClientIsWelcomed(t *testing.T) {
	inMQTTBed(t, "", func(b *mqttBed) {
		wills := func() (n int) {
			for _, r := range tb.Call(b.Bed, admin.Backup, admin.None{}) {
				n += strings.Count(string(r.Value), `"will":`)
			}
			return n
		}
		b.connect("sensor", lasting(60), withClientID("stored")).leave()
		b.connect("sensor", lasting(60), withClientID("stored"), withWill("a/x", 0))
		b.connect("sensor", withWill("a/y", 0))
		if n := wills(); n != 2 {
			t.Errorf("the store has %d wills, want 2", n)
		}
	})
}

func TestRetainedMessagesAreSentAgainToAResumedSession(t *testing.T) {
	inMQTTBed(t, "", func(b *mqttBed) {
		sensor := b.connect("sensor")
		retain := func(topic, payload string, qos byte) {
			sensor.tryPublish(&v5.Publish{Topic: topic, Payload: []byte(payload), QoS: qos, Retain: true})
			time.Sleep(10 * time.Millisecond)
		}
		for _, topic := range []string{"a/1", "a/2", "a/3", "b/1", "b/2"} {
			retain(topic, "old", 2)
		}
		reader := b.connect("reader", lasting(600)).subscribe("a/+", 1)
		reader.take("a/1 old 1 retained")
		id := reader.expect("a/2 old 1 retained").PacketID
		reader.expect("a/3 old 1 retained")
		reader.leave()
		retain("a/3", "", 0)
		b.Stop()
		b.Run("")

		reader = b.connect("reader", lasting(600))
		if again := reader.expect("a/2 old 1 retained again").PacketID; again != id {
			t.Errorf("it came again as %d, want %d", again, id)
		}
		reader.send(&v5.Puback{PacketID: id})
		reader.quiet()
		reader.leave()

		// The second has to wait for room, and so is never sent on this connection.
		reader = b.connect("reader", lasting(600), func(c *v5.Connect) { c.Properties.ReceiveMaximum = new(uint16(1)) }).subscribe("b/+", 2)
		reader.expect("b/1 old 2 retained")
		reader.leave()
		reader = b.connect("reader", lasting(600))
		reader.take("b/1 old 2 retained again", "b/2 old 2 retained")
		reader.leave()
		b.connect("reader", lasting(600)).quiet()
	})
}

func TestASessionIsToldOfNativeEventsThatItHasMissed(t *testing.T) {
	inMQTTBed(t, "", func(b *mqttBed) {
		id := b.Issue("native", tb.Publish("*"))
		publish := func(eventType string) {
			time.Sleep(time.Second)
			native := b.Dial(id)
			defer native.Close()
			tb.Check(t, native.Publish(tb.Context(t), eventType, tb.Event(`{"n":1,"$topic":"%s/x"}`, eventType)))
			tb.Check(t, native.Flush(tb.Context(t)))
			time.Sleep(time.Second)
		}
		reader := b.connect("reader", lasting(600)).subscribe("a/x", 1).subscribe("b/x", 0).subscribe("$weir/gaps", 0)
		publish("a")
		reader.take(`a/x {"n":1} 0`)
		reader.leave()
		publish("b")
		b.connect("sensor").publish("a/x", "kept", 1)
		reader = b.connect("reader", lasting(600))
		reader.take("a/x kept 1")
		reader.leave()

		publish("a")
		b.Stop()
		b.Run("")
		reader = b.connect("reader", lasting(600))
		if gap := nextPacket[*v5.Publish](reader); !strings.Contains(string(gap.Payload), `"filter":"a/x","reason":"expired"`) {
			t.Errorf("got %v, want a gap", gap)
		}
		reader.leave()
		b.connect("reader", lasting(600)).quiet()
	})
}
