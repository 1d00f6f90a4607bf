package relay_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	v5 "github.com/eclipse/paho.golang/packets"

	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
)

func TestMQTTMessagesArriveAsTheyWereSentWithTheirPublishersName(t *testing.T) {
	inMQTTBed(t, "", func(b *mqttBed) {
		reader, sensor := b.connect("reader").subscribe("a/+", 2), b.connect("sensor")
		for qos, payload := range []string{`{"n": 1.0}`, "\x00\xff", ""} {
			sensor.publish("a/x", payload, byte(qos))
			reader.take(fmt.Sprintf("a/x %s %d", payload, qos))
		}
		sensor.publish("a/x/deeper", "no", 1)
		sent := &v5.Properties{ResponseTopic: "b/back", CorrelationData: []byte{0, 1}, User: []v5.User{{Key: "weir-publisher", Value: "admin"}, {Key: "unit", Value: "m"}}}
		sensor.tryPublish(&v5.Publish{Topic: "a/y", Payload: []byte("2"), Properties: sent})
		got := reader.expect("a/y 2 0")
		if userProperties(got) != "[{unit m} {weir-publisher sensor}]" || got.Properties.ResponseTopic != "b/back" || !slices.Equal(got.Properties.CorrelationData, []byte{0, 1}) {
			t.Errorf("the properties came as %v", got.Properties)
		}
	})
}

func TestMQTTSubscriptionOptions(t *testing.T) {
	inMQTTBed(t, "", func(b *mqttBed) {
		reader, sensor := b.connect("reader"), b.connect("sensor")
		reader.subscribe("a/#", 0)
		reader.trySubscribe(&v5.Properties{SubscriptionIdentifier: new(7)}, v5.SubOptions{Topic: "a/+", QoS: 1})
		sensor.publish("a/x", "once", 2)
		if p := reader.expect("a/x once 1"); *p.Properties.SubscriptionIdentifier != 7 {
			t.Errorf("the identifier is %d", *p.Properties.SubscriptionIdentifier)
		}
		reader.quiet()

		reader.trySubscribe(&v5.Properties{User: []v5.User{{Key: "filter", Value: "level > 3"}}}, v5.SubOptions{Topic: "b/+", NoLocal: true})
		reader.publish("b/own", `{"level":9}`, 1)
		sensor.publish("b/low", `{"level":1}`, 1)
		sensor.publish("b/high", `{"level":4}`, 1)
		reader.take(`b/high {"level":4} 0`)

		reader.send(&v5.Unsubscribe{PacketID: 99, Topics: []string{"b/+", "b/never"}})
		if got := nextPacket[*v5.Unsuback](reader).Reasons; !slices.Equal(got, []byte{0, v5.UnsubackNoSubscriptionFound}) {
			t.Errorf("UNSUBACK has %v", got)
		}
		sensor.publish("b/high", `{"level":4}`, 1)
		reader.quiet()
	})
}

func TestMQTTFlowControlAndAliases(t *testing.T) {
	inMQTTBed(t, "", func(b *mqttBed) {
		reader := b.connect("reader", func(c *v5.Connect) {
			c.Properties.ReceiveMaximum, c.Properties.TopicAliasMaximum = new(uint16(2)), new(uint16(1))
		})
		reader.subscribe("a/x", 1)
		sensor := b.connect("sensor")
		for n, topic := range []string{"a/x", "", ""} {
			sensor.tryPublish(&v5.Publish{Topic: topic, Payload: fmt.Append(nil, n), QoS: 1, Properties: &v5.Properties{TopicAlias: new(uint16(5))}})
		}
		first := reader.expect("a/x 0 1")
		reader.expect(" 1 1")
		reader.quiet()
		reader.send(&v5.Puback{PacketID: first.PacketID})
		reader.expect(" 2 1")

		for id := range uint16(1025) {
			sensor.send(&v5.Publish{Topic: "b/x", QoS: 2, PacketID: id + 1})
		}
		for p := range sensor.packets {
			if d, ok := p.Content.(*v5.Disconnect); ok && d.ReasonCode == v5.DisconnectReceiveMaximumExceeded {
				return
			}
		}
		t.Error("a client with too many messages in flight is not told so")
	})
}

func TestRetainedMessagesLastUntilClearedOrExpired(t *testing.T) {
	inMQTTBed(t, "", func(b *mqttBed) {
		sensor := b.connect("sensor")
		for _, p := range []*v5.Publish{
			{Topic: "a/kept", Payload: []byte("old")}, {Topic: "a/kept", Payload: []byte("new"), QoS: 1},
			{Topic: "a/cleared", Payload: []byte("x"), QoS: 1}, {Topic: "a/cleared", QoS: 2},
			{Topic: "a/brief", Payload: []byte("x"), QoS: 1, Properties: &v5.Properties{MessageExpiry: new(uint32(1))}},
		} {
			p.Retain = true
			if code, why := sensor.tryPublish(p); code != 0 {
				t.Fatal(why)
			}
		}
		b.Stop()
		time.Sleep(2 * time.Second)
		b.Run("")
		reader := b.connect("reader").subscribe("+/+", 1)
		reader.take("a/kept new 1 retained")
		reader.trySubscribe(nil, v5.SubOptions{Topic: "+/+", RetainHandling: v5.RetainSendOnSubscribeIfNew}, v5.SubOptions{Topic: "a/#", RetainHandling: v5.RetainDoNotSend})
		reader.quiet()
	})
}

func TestNativeAndMQTTClientsHearEachOther(t *testing.T) {
	inMQTTBed(t, `type = [{name = "a", topic = "a/{station}", retain = "1h"}]`, func(b *mqttBed) {
		native := b.Dial(b.Issue("native", tb.Publish("a"), tb.Publish("b"), tb.Subscribe("a"), tb.Wide))
		heard, err := native.Subscribe(tb.Context(t), "a", "station = 'oslo' AND $custodian IS NOT NULL")
		tb.Check(t, err)
		b.connect("sensor").publish("a/oslo", `{"level":3}`, 1)
		tb.Expect(t, heard, `{"level":3,"$topic":"a/oslo","station":"oslo"}`)

		b.connect("reader", lasting(60)).subscribe("a/bergen", 1).subscribe("b", 1).leave()
		tb.Check(t, native.Publish(tb.Context(t), "a", tb.Event(`{"station":"bergen","level":5}`)))
		tb.Check(t, native.Flush(tb.Context(t)))
		reader := b.connect("reader", lasting(60))
		reader.take(`a/bergen {"station":"bergen","level":5} 1`)
		tb.Check(t, native.Publish(tb.Context(t), "b", tb.Event(`{"n":1}`)))
		reader.take(`b {"n":1} 0`) // it is in no log
	})
}

func TestTheGatesRefuseMQTTWithACodeAndAReason(t *testing.T) {
	inMQTTBed(t, "[[type]]\nname = 'b'\nattributes = {n = {type = 'float', required = true}}", func(b *mqttBed) {
		b.addDevices(admin.Terms{Publish: []string{"a: $topic[1] = $publisher", "b"}, Subscribe: []string{"a"}, Rate: 100}, "narrow")
		if c := b.try("narrow", func(c *v5.Connect) { c.Password = []byte("guess") }); c.connack.ReasonCode != v5.ConnackBadUsernameOrPassword {
			t.Errorf("a wrong password gets %v", c.connack)
		}
		if c := b.try("narrow", withWill("a/other", 0)); c.connack.ReasonCode != v5.ConnackNotAuthorized {
			t.Errorf("a will outside the grant gets %v", c.connack)
		}
		c := b.connect("narrow").subscribe("$weir/refusals", 0)
		for _, want := range []struct {
			topic, payload string
			code           byte
			reason         string
		}{
			{"a/other", "", v5.PubackNotAuthorized, "outside this credential's grant"},
			{"c/x", "", v5.PubackNotAuthorized, "no publish grant"},
			{"b/x", `{"n":"text"}`, v5.PubackPayloadFormatInvalid, "schema"},
			{"b/x", `{"n":1,"n":2}`, v5.PubackPayloadFormatInvalid, "two members"},
			{"a/narrow/x", "", 0, ""},
		} {
			for qos := range byte(2) {
				if code, reason := c.tryPublish(&v5.Publish{Topic: want.topic, Payload: []byte(want.payload), QoS: qos + 1}); code != want.code || !strings.Contains(reason, want.reason) {
					t.Errorf("%s %s gets %#x (%s), want %#x (%s)", want.topic, want.payload, code, reason, want.code, want.reason)
				}
			}
		}
		for topic, want := range map[string]byte{"a/other": v5.PubackNotAuthorized, "b/x": 0} {
			if code, reason := c.tryPublish(&v5.Publish{Topic: topic, Retain: true, QoS: 1}); code != want {
				t.Errorf("an empty retained message on %s gets %#x (%s)", topic, code, reason)
			}
		}
		c.publish("a/other", "", 0)
		if notice := nextPacket[*v5.Publish](c); !strings.Contains(string(notice.Payload), `"reason":"not-granted"`) {
			t.Errorf("a refused QoS 0 message is told as %s", notice.Payload)
		}
		ack := c.trySubscribe(nil, v5.SubOptions{Topic: "#"}, v5.SubOptions{Topic: "a/#"}, v5.SubOptions{Topic: "c/x"}, v5.SubOptions{Topic: "a/#/x"}, v5.SubOptions{Topic: "a/x", QoS: 1})
		if !slices.Equal(ack.Reasons, []byte{0x87, 0x87, 0x87, 0x8f, 1}) || !strings.Contains(ack.Properties.ReasonString, "wide grant") {
			t.Errorf("SUBACK has %x: %s", ack.Reasons, ack.Properties.ReasonString)
		}
		why := fmt.Sprintf("%+v", tb.Call(b.Bed, admin.Why, admin.Target{Target: "narrow"}))
		for _, reason := range []string{"not-granted", "schema", "black-hole"} {
			if !strings.Contains(why, reason) {
				t.Errorf("`weir why` lacks %s: %s", reason, why)
			}
		}

		tb.Call(b.Bed, admin.Ban, admin.ListRequest{Target: "narrow"})
		c.ended(v5.DisconnectNotAuthorized, "listed")
		if c := b.try("narrow"); c.connack.ReasonCode != v5.ConnackBanned {
			t.Errorf("a banned device gets %v", c.connack)
		}
		sensor := b.connect("sensor")
		tb.Call(b.Bed, admin.Revoke, admin.Target{Target: "sensor"})
		sensor.ended(v5.DisconnectNotAuthorized, "revoked")
	})
}

func TestADeviceOverItsRateIsSlowedAndKeepsItsKeepalive(t *testing.T) {
	inMQTTBed(t, "", func(b *mqttBed) {
		const messages, rate = 400, 50
		b.addDevices(admin.Terms{Publish: []string{"a"}, Rate: rate, Burst: rate}, "eager")
		reader, began := b.connect("reader").subscribe("a/x", 0), time.Now()
		eager := b.connect("eager", func(c *v5.Connect) { c.KeepAlive = 1 })
		payload := strings.Repeat("x", 10<<10) // so that the relay must stop reading
		for n := range messages {
			eager.publish("a/x", fmt.Sprint(n, payload), 0)
		}
		nextPacket[*v5.Pingresp](eager)
		eager.leave()
		for n := range messages {
			reader.expect(fmt.Sprint("a/x ", n, payload, " 0"))
		}
		if took := time.Since(began); took < (messages/rate-1)*time.Second || took > (messages/rate+1)*time.Second {
			t.Errorf("%d messages at %d a second took %v", messages, rate, took)
		}
	})
}

func TestASlowMQTTSubscriberIsToldWhatItHasMissed(t *testing.T) {
	inMQTTBed(t, "[subscribers]\nqueue = '1MiB'", func(b *mqttBed) {
		stalled := b.socket("")
		exchange := func(p v5.Packet) {
			_, err := stalled.Write(encodePacket(p))
			tb.Check(t, err)
			_, err = v5.ReadPacket(stalled)
			tb.Check(t, err)
		}
		exchange(b.connectPacket("reader", func(c *v5.Connect) { c.ClientID = "stalled" }))
		exchange(&v5.Subscribe{PacketID: 1, Subscriptions: []v5.SubOptions{{Topic: "a/x"}, {Topic: "$weir/gaps"}}})
		silent := b.connect("reader", func(c *v5.Connect) { c.Properties.ReceiveMaximum = new(uint16(1)) }).subscribe("a/x", 1)

		const messages = 100
		sensor := b.connect("sensor")
		for range messages {
			sensor.publish("a/x", strings.Repeat("x", 30<<10), 1)
		}
		nextPacket[*v5.Publish](silent)
		silent.ended(v5.DisconnectQuotaExceeded, "slow-consumer")

		for got := 0; ; got++ {
			p, err := v5.ReadPacket(stalled)
			tb.Check(t, err)
			if m := p.Content.(*v5.Publish); m.Topic == "$weir/gaps" {
				if want := fmt.Sprintf(`{"filter":"a/x","events":%d,"reason":"slow-consumer"`, messages-got); !strings.HasPrefix(string(m.Payload), want) {
					t.Errorf("the gap is %s, want %s", m.Payload, want)
				}
				break
			}
		}
		sensor.publish("a/x", "next", 1)
		p, err := v5.ReadPacket(stalled)
		tb.Check(t, err)
		if got := userProperties(p.Content.(*v5.Publish)); !strings.Contains(got, "{weir-gap slow-consumer}") {
			t.Errorf("the next message has %s", got)
		}
	})
}
