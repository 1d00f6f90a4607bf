package relay_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	v5 "github.com/eclipse/paho.golang/packets"

	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
)

func withClientID(id string) connectOption { return func(c *v5.Connect) { c.ClientID = id } }

func namingMembers(names string) *v5.Properties {
	return &v5.Properties{User: []v5.User{{Key: "members", Value: names}}}
}

func (c *mqttClient) refusedShare(p *v5.Properties, o v5.SubOptions, why string) {
	c.t.Helper()
	if ack := c.trySubscribe(p, o); ack.Reasons[0] < 0x80 || !strings.Contains(ack.Properties.ReasonString, why) {
		c.t.Fatalf("%s is answered with %#x (%s), want a refusal (%s)", o.Topic, ack.Reasons[0], ack.Properties.ReasonString, why)
	}
}

func (b *mqttBed) groups() []admin.Group { return tb.Call(b.Bed, admin.Status, admin.None{})[0].Groups }

func TestSharedSubscribersTakeTurns(t *testing.T) {
	inMQTTBed(t, "", func(b *mqttBed) {
		const share = "$share/crew/a/+/job"
		sensor := b.connect("sensor")
		sensor.tryPublish(&v5.Publish{Topic: "a/0/job", Payload: []byte("before"), QoS: 1, Retain: true})
		time.Sleep(time.Second)
		one, two := b.connect("reader").subscribe(share, 2), b.connect("reader", withClientID("two")).subscribe(share, 1)
		other := b.connect("sensor", withClientID("other")).subscribe(share, 0) // which has a group of its own
		for _, qos := range []byte{0, 1} {
			for i, member := range []*mqttClient{one, two, one, two} {
				topic := "a/" + string(rune('0'+i))
				sensor.publish(topic+"/other", "x", qos)
				sensor.publish(topic+"/job", "x", qos)
				member.take(topic + "/job x " + string('0'+qos))
				other.take(topic + "/job x 0")
			}
		}
		sensor.publish("a/1/job", "exact", 2)
		one.take("a/1/job exact 2")
		other.take("a/1/job exact 0")

		// What a member has not acknowledged goes to another, however often that happens.
		sensor.publish("a/2/job", "hard", 1)
		two.expect("a/2/job hard 1")
		one.leave()
		for range 7 {
			next := b.connect("reader", withClientID("next"+time.Now().String())).subscribe(share, 1)
			next.quiet()
			two.conn.Close()
			two = next
			two.expect("a/2/job hard 1")
		}
		two.leave()

		// The group keeps its place with no member, and over a restart.
		sensor.publish("a/3/job", "waiting", 1)
		sensor.publish("a/3/job", "lost", 0)
		b.Stop()
		b.Run("")
		back := b.connect("reader", lasting(100))
		back.send(&v5.Subscribe{PacketID: 1, Subscriptions: []v5.SubOptions{{Topic: share, QoS: 1}}})
		nextPacket[*v5.Suback](back)
		back.take("a/2/job hard 1", "a/3/job waiting 1")
		back.leave()
		b.connect("sensor").publish("a/4/job", "away", 1)
		back = b.connect("reader", lasting(100))
		back.take("a/4/job away 1")
		back.send(&v5.Unsubscribe{PacketID: 2, Topics: []string{share}})
		nextPacket[*v5.Unsuback](back)
		b.connect("sensor").publish("a/5/job", "unwanted", 1)
		back.quiet()
	})
}

func TestOnlyThoseWhomItsOwnerNamesShareASubscription(t *testing.T) {
	inMQTTBed(t, "", func(b *mqttBed) {
		b.addDevices(wideTerms, "east")
		own, theirs := v5.SubOptions{Topic: "$share/crew/a/#", QoS: 1}, v5.SubOptions{Topic: "$share/reader:crew/a/#", QoS: 1}
		owner, east, sensor := b.connect("reader").subscribe(own.Topic, 1), b.connect("east"), b.connect("sensor")
		east.refusedShare(nil, theirs, "has no group")
		for _, bad := range []string{"$share/crew", "$share//a", "$share/+/a", "$share/crew/", "$share/reader:/a", "$share/crew/$weir/gaps"} {
			east.refusedShare(nil, v5.SubOptions{Topic: bad}, "")
		}
		east.refusedShare(nil, v5.SubOptions{Topic: own.Topic, NoLocal: true}, "No Local")
		east.refusedShare(nil, v5.SubOptions{Topic: "$share/crew/c/1"}, "grant")
		owner.trySubscribe(namingMembers("west, east"), own)
		east.refusedShare(namingMembers("sensor"), theirs, "only the group's owner")
		east.subscribe(theirs.Topic, 1)
		for _, qos := range []byte{0, 1} {
			for _, member := range []*mqttClient{owner, east} {
				sensor.publish("a/1", "x", qos)
				member.take("a/1 x " + string('0'+qos))
			}
		}
		owner.trySubscribe(namingMembers(""), own)
		east.ended(v5.DisconnectNotAuthorized, "no longer names")
	})
}

func TestASharedSubscriptionEndsWithoutMembers(t *testing.T) {
	tb.Long(t)
	const policy = `mqtt.retain = "10s"`
	inMQTTBed(t, policy, func(b *mqttBed) {
		b.connect("reader", lasting(100)).subscribe("$share/gone/a/1", 1).leave()
		b.connect("reader", withClientID("two")).subscribe("$share/stays/a/1", 0)
		names := func(after time.Duration) (names []string) {
			time.Sleep(after)
			for _, g := range b.groups() {
				names = append(names, strings.Split(g.Name, ".")[1])
			}
			return names
		}
		if got := names(7 * time.Second); !slices.Equal(got, []string{"gone", "stays"}) {
			t.Fatalf("the groups are %q", got)
		}
		b.Stop()
		b.Run(policy)
		if got := names(5 * time.Second); !slices.Equal(got, []string{"stays"}) {
			t.Fatalf("the groups are %q", got)
		}
		b.connect("sensor").publish("a/1", "meanwhile", 1)
		b.connect("reader", lasting(100)).take("a/1 meanwhile 1")
	})
}

func TestStoredSessionsDoNotAddUpToABlackHole(t *testing.T) {
	for _, share := range []string{"", "$share/crew/"} {
		inMQTTBed(t, "", func(b *mqttBed) {
			b.addDevices(admin.Terms{Subscribe: []string{"a"}, Rate: 100}, "spy")
			half := func(text string) *v5.Properties { return &v5.Properties{User: []v5.User{{Key: "filter", Value: text}}} }
			first := b.connect("spy", lasting(100))
			if ack := first.trySubscribe(half("n < 5"), v5.SubOptions{Topic: share + "a/#", QoS: 1}); ack.Reasons[0] != 1 {
				t.Fatal(ack.Properties.ReasonString)
			}
			first.leave()
			b.Stop()
			b.Run("")
			b.connect("spy", withClientID("two")).refusedShare(half("n >= 5"), v5.SubOptions{Topic: "a/#"}, "have read stored events")
			b.connect("spy", lasting(100)).quiet()
		})
	}
}
