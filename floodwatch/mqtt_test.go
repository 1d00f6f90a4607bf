package floodwatch_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/floodwatch"
	"github.com/weir-relay/weir/internal/topic"
)

// A bus shows a detector the MQTT messages of strangers, each with an invite of its own.
type bus struct {
	*floodwatch.Detector
	t    *testing.T
	now  time.Time
	rand *rand.Rand
	bind *topic.Template
}

func newBus(t *testing.T, template string) *bus {
	b := &bus{Detector: floodwatch.NewDetector(), t: t, now: time.Unix(1e9, 0), rand: rand.New(rand.NewPCG(1, 1))}
	b.bind, _ = topic.ParseTemplate(template)
	b.Seed(1)
	return b
}

func eventFor(t *testing.T, m topic.Message, bind *topic.Template) event.Event {
	t.Helper()
	enc, err := m.AppendEvent(nil, bind, nil)
	if err != nil {
		t.Fatal(err)
	}
	e, err := event.Decode(enc)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func (b *bus) send(publisher string, m topic.Message) floodwatch.Finding {
	b.now = b.now.Add(500 * time.Millisecond)
	found := b.Judge(b.now, &floodwatch.Batch{
		Type: "home", Publisher: publisher, Sponsor: publisher, Holdable: true, MaxTags: 160, Events: []event.Event{eventFor(b.t, m, b.bind)},
	})
	b.Learn()
	return append(found, floodwatch.Finding{})[0]
}

// A device gives one of its messages.
type device func(r *rand.Rand, n int) topic.Message

func zigbee(format string) device {
	rooms := []string{"Living room", "Kitchen", "Upstairs hallway", "Garden shed", "Master bedroom"}
	things := []string{"ceiling lamp", "window sensor", "radiator valve"}
	return func(r *rand.Rand, n int) topic.Message {
		return topic.Message{
			Topic:   fmt.Sprintf("home/%s %s %d", rooms[n%5], things[n%3], n/15),
			Payload: fmt.Appendf(nil, format, 100-n*7%60, 30+n*13%200+r.IntN(8), 15+float64(n*17%100)/10+r.NormFloat64()/5, 35+n*11%30+r.IntN(3)),
		}
	}
}

func meshtastic(r *rand.Rand, n int) topic.Message {
	packet := make([]byte, 60)
	for i := range packet {
		packet[i] = byte(r.Uint32())
	}
	node := fmt.Sprintf("!%08x", uint32(n+1)*2654435761)
	return topic.Message{Topic: "home/EU_868/2/e/LongFast/" + node, Payload: append(packet, "\x12\x08LongFast\x1a\x09"+node...)}
}

func plain(r *rand.Rand, n int) topic.Message {
	return topic.Message{Topic: fmt.Sprintf("home/building-north/floor%d/room%d/temperature", n/20, n), Payload: fmt.Appendf(nil, "%.3f", 20+r.NormFloat64())}
}

func asking(d device) device {
	return func(r *rand.Rand, n int) topic.Message {
		m, id := d(r, n), fmt.Sprintf("%08x-%04x-%04x-%012x", r.Uint32(), r.IntN(1<<16), r.IntN(1<<16), r.Int64N(1<<48))
		m.Properties = &topic.Properties{
			Expiry: new(r.Uint32N(600)), ContentType: "application/vnd.acme.reading+json; charset=utf-8", Correlation: fmt.Append(nil, r.Uint64()),
			ResponseTopic: fmt.Sprintf("replies/acme-gateway/inbox/%d", r.IntN(100)),
			User:          []topic.Property{{Name: "message-id", Value: id}, {Name: "sequence", Value: fmt.Sprint(r.IntN(100))}, {Name: "measured-unit", Value: "celsius"}},
		}
		return m
	}
}

const compact = `{"battery":%d,"linkquality":%d,"temperature":%.2f,"humidity":%d,"state":"ON"}`

var devices = map[string]device{
	"zigbee":     zigbee(compact),
	"spaced":     zigbee(`{"battery": %d, "linkquality": %d, "temperature": %.2f, "humidity": %d, "power": "battery", "mode": "heating", "preset": "manual", "lock": "unlocked", "window": "closed"}`),
	"properties": asking(zigbee(compact)),
	"meshtastic": meshtastic,
	"plain":      asking(plain),
}

// settle gives the type the traffic of 40 single devices.
func (b *bus) settle(d device) {
	for i := range 600 {
		b.send(fmt.Sprint("single", i%40), d(b.rand, 1000+i%40))
	}
}

func TestAGatewayWithSteadyTopicsIsNotSilenced(t *testing.T) {
	const messages = 1800
	for _, c := range []struct {
		device, template string
		others, mostHeld int
	}{
		{"zigbee", "", 40, 0},
		{"spaced", "", 0, 0},
		{"properties", "", 40, 0},
		{"meshtastic", "home/{region}/2/e/{channel}/{node}", 40, 0},
		{"plain", "home/{building}/{floor}/{room}", 40, messages / 50},
	} {
		b, d := newBus(t, c.template), devices[c.device]
		if c.others > 0 {
			b.settle(d)
		}
		held, why := 0, ""
		for i := range messages {
			if c.others > 0 {
				other := b.rand.IntN(c.others)
				b.send(fmt.Sprint("single", other), d(b.rand, 1000+other))
			}
			n := i
			if i >= 150 { // it starts by reporting all, and then each reports in its own time
				n = b.rand.IntN(150)
			}
			if f := b.send("gateway", d(b.rand, n)); f.Mark.Held() {
				held, why = held+1, f.Why
			}
		}
		if held > c.mostHeld {
			t.Errorf("%s: %d of %d were held, since %s", c.device, held, messages, why)
		}
	}
}

func TestTopicsHideNoSweep(t *testing.T) {
	for _, topics := range []int{1, 2, 20, 150} {
		b, reached := newBus(t, ""), 0
		b.settle(devices["zigbee"])
		for i := range 300 { // one grid, twice
			m := topic.Message{Topic: fmt.Sprint("home/x", i%topics), Payload: fmt.Appendf(nil, compact, 70, 30+i%15*14, 15+float64(i%150/15), 50)}
			if !b.send("stranger", m).Mark.Held() {
				reached++
			}
		}
		if reached > 30 {
			t.Errorf("over %d topics, %d of 300 were delivered", topics, reached)
		}
	}
}

func TestADigestKeepsTheTopicOfALargeEvent(t *testing.T) {
	var traffic floodwatch.Traffic
	name := "home/" + strings.Repeat("long/", 30)
	e := eventFor(t, topic.Message{Topic: name, Payload: fmt.Appendf(nil, `{"a":%q}`, strings.Repeat("x", 2000))}, nil)
	traffic.Observe(time.Now(), "home", &filter.Signer{ID: "a"}, slices.Repeat([]event.Event{e}, 50))
	if !strings.Contains(string(traffic.Digest("home")), `"$topic":"`+name+`"`) {
		t.Errorf("the digest is %.200s", traffic.Digest("home"))
	}
}

func TestPropertiesAreNoSweep(t *testing.T) {
	b := newBus(t, "")
	b.settle(func(r *rand.Rand, n int) topic.Message { // each keeps to its own properties
		m := plain(r, n)
		m.Properties = asking(plain)(rand.New(rand.NewPCG(uint64(n), 1)), n).Properties
		return m
	})
	for range 300 {
		m := asking(plain)(b.rand, 1000)
		m.Payload = []byte("please send the latest calibration table")
		if f := b.send("asker", m); f.Mark != 0 {
			t.Fatal(f.Why)
		}
	}
}

func TestAnAdvertToManyTopicsIsHeld(t *testing.T) {
	const advert = "Genuine luxury watches going cheap tonight, hurry"
	for name, place := range map[string]func(*topic.Message){
		"payload":       func(m *topic.Message) { m.Payload = []byte(advert) },
		"after JSON":    func(m *topic.Message) { m.Payload = []byte(`{"t":1} ` + advert) },
		"spaced JSON":   func(m *topic.Message) { m.Payload = []byte(`{"t": "` + advert + `"}`) },
		"user property": func(m *topic.Message) { m.Properties.User[0].Value = advert },
		"its name":      func(m *topic.Message) { m.Properties.User[0].Name = advert },
		"content type":  func(m *topic.Message) { m.Properties.ContentType = advert },
		"link":          func(m *topic.Message) { m.Properties.ResponseTopic = "https://bargain.example/watches" },
		"topic":         func(m *topic.Message) { m.Topic += "/" + advert },
	} {
		for _, settled := range []bool{false, true} {
			b, reached := newBus(t, ""), 0
			if settled {
				b.settle(asking(plain))
			}
			for n := range 150 {
				m := asking(plain)(b.rand, n)
				place(&m)
				if !b.send("stranger", m).Mark.Held() {
					reached++
				}
			}
			if reached > 3 {
				t.Errorf("%s: it reached %d of 150 topics", name, reached)
			}
		}
	}
}
