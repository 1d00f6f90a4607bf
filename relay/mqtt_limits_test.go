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
