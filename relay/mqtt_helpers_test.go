package relay_test

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	v5 "github.com/eclipse/paho.golang/packets"

	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/relay"
)

// An mqttBed is a relay with an MQTT port.
type mqttBed struct {
	*tb.Bed
	t         *testing.T
	port      tb.Network
	passwords map[string]string
}

func newMQTTBed(t *testing.T, policy string, adjust func(*relay.Config)) *mqttBed {
	b := &mqttBed{t: t, port: tb.Memory(), passwords: map[string]string{}}
	b.Bed = tb.StartAtHome(t, tb.Memory(), policy, func(cfg relay.Config) (*relay.Relay, error) {
		cfg.MQTTPlain = b.port.Listen(t)
		adjust(&cfg)
		return relay.New(cfg)
	})
	return b
}

// inMQTTBed has the devices "sensor" and "reader", which may publish and subscribe to all of the types a and b.
func inMQTTBed(t *testing.T, policy string, test func(*mqttBed)) {
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Hour) }) // for the timers that NATS leaves behind
		b := newMQTTBed(t, policy, func(*relay.Config) {})
		b.addDevices(wideTerms, "sensor", "reader")
		test(b)
	})
}

var wideTerms = admin.Terms{Publish: []string{"a", "b"}, Subscribe: []string{"a", "b"}, Wide: true, Rate: 10000}

func (b *mqttBed) addDevices(terms admin.Terms, names ...string) {
	terms.ByteRate, terms.TTL, terms.Renewable = admin.DefaultByteRate(terms.Rate), 3600, 365*86400
	request := admin.NewDevices{Terms: terms}
	for _, name := range names {
		password, hash := admin.NewPassword()
		b.passwords[name], request.Devices = password, append(request.Devices, admin.DevicePassword{Name: name, Hash: hash})
	}
	for _, added := range tb.Call(b.Bed, admin.DeviceAdd, request) {
		if added.Refused != "" {
			b.t.Fatal(added.Refused)
		}
	}
}

// An mqttClient sends what the test says, and answers nothing by itself.
type mqttClient struct {
	t       *testing.T
	conn    net.Conn
	packets chan *v5.ControlPacket // is closed when the connection is
	connack *v5.Connack
	lastID  uint16
}

type connectOption func(*v5.Connect)

func lasting(seconds uint32) connectOption {
	return func(c *v5.Connect) { c.CleanStart, c.Properties.SessionExpiryInterval = false, &seconds }
}

func withWill(topic string, delay uint32) connectOption {
	return func(c *v5.Connect) {
		c.WillFlag, c.WillQOS, c.WillTopic, c.WillMessage, c.WillProperties = true, 1, topic, []byte("gone"), &v5.Properties{WillDelayInterval: &delay}
	}
}

func (b *mqttBed) socket(from string) net.Conn {
	conn, err := b.port.Dial(b.t.Context(), from)
	tb.Check(b.t, err)
	b.t.Cleanup(func() { conn.Close() })
	return conn
}

func (b *mqttBed) connectPacket(name string, options ...connectOption) *v5.Connect {
	connect := &v5.Connect{
		ProtocolName: "MQTT", ProtocolVersion: 5, ClientID: "one", CleanStart: true, Properties: new(v5.Properties),
		UsernameFlag: true, Username: name, PasswordFlag: true, Password: []byte(b.passwords[name]),
	}
	for _, option := range options {
		option(connect)
	}
	return connect
}

// try connects with version 5, whatever the answer.
func (b *mqttBed) try(name string, options ...connectOption) *mqttClient {
	b.t.Helper()
	c := &mqttClient{t: b.t, conn: b.socket(""), packets: make(chan *v5.ControlPacket, 1<<14)}
	var reading sync.WaitGroup
	b.t.Cleanup(func() { c.conn.Close(); reading.Wait() })
	reading.Go(func() {
		defer close(c.packets)
		for p, err := v5.ReadPacket(c.conn); err == nil; p, err = v5.ReadPacket(c.conn) {
			c.packets <- p
		}
	})
	c.send(b.connectPacket(name, options...))
	c.connack = nextPacket[*v5.Connack](c)
	return c
}

func (b *mqttBed) connect(name string, options ...connectOption) *mqttClient {
	b.t.Helper()
	c := b.try(name, options...)
	if c.connack.ReasonCode != 0 {
		b.t.Fatalf("%s is refused: %s", name, c.connack.Properties.ReasonString)
	}
	return c
}

func encodePacket(p io.WriterTo) []byte {
	var out bytes.Buffer
	_, _ = p.WriteTo(&out)
	return out.Bytes()
}

func (c *mqttClient) send(p io.WriterTo) {
	c.t.Helper()
	_, err := c.conn.Write(encodePacket(p))
	tb.Check(c.t, err)
}

func nextPacket[P v5.Packet](c *mqttClient) (want P) {
	c.t.Helper()
	select {
	case p, open := <-c.packets:
		if !open {
			c.t.Fatalf("the connection closed before a %T", want)
		}
		got, ok := p.Content.(P)
		if !ok {
			c.t.Fatalf("got %v, want a %T", p.Content, want)
		}
		return got
	case <-time.After(tb.Timeout):
		c.t.Fatalf("no %T came", want)
		return want
	}
}

// quiet checks that nothing more comes.
func (c *mqttClient) quiet() {
	c.t.Helper()
	select {
	case p := <-c.packets:
		c.t.Fatalf("got %v, want nothing", p)
	case <-time.After(300 * time.Millisecond):
	}
}

// ended checks how the relay ends the connection.
func (c *mqttClient) ended(code byte, reason string) {
	c.t.Helper()
	d := nextPacket[*v5.Disconnect](c)
	if d.ReasonCode != code || !strings.Contains(d.Properties.ReasonString, reason) {
		c.t.Fatalf("the connection ends with %#x (%s), want %#x (%s)", d.ReasonCode, d.Properties.ReasonString, code, reason)
	}
	c.conn.Close()
}

func (c *mqttClient) leave() {
	c.send(&v5.Disconnect{})
	for range c.packets {
		continue
	}
}

func (c *mqttClient) trySubscribe(p *v5.Properties, options ...v5.SubOptions) *v5.Suback {
	c.t.Helper()
	c.lastID++
	c.send(&v5.Subscribe{PacketID: c.lastID, Subscriptions: options, Properties: p})
	return nextPacket[*v5.Suback](c)
}

func (c *mqttClient) subscribe(filter string, qos byte) *mqttClient {
	c.t.Helper()
	if ack := c.trySubscribe(nil, v5.SubOptions{Topic: filter, QoS: qos}); ack.Reasons[0] != qos {
		c.t.Fatalf("%s is answered with %#x: %s", filter, ack.Reasons[0], ack.Properties.ReasonString)
	}
	return c
}

// tryPublish goes through a message's whole exchange, and returns the code and the reason of its ack.
func (c *mqttClient) tryPublish(p *v5.Publish) (code byte, reason string) {
	c.t.Helper()
	if p.QoS > 0 {
		c.lastID++
		p.PacketID = c.lastID
	}
	c.send(p)
	switch p.QoS {
	case 1:
		ack := nextPacket[*v5.Puback](c)
		return ack.ReasonCode, ack.Properties.ReasonString
	case 2:
		ack := nextPacket[*v5.Pubrec](c)
		if ack.ReasonCode == 0 {
			c.send(&v5.Pubrel{PacketID: p.PacketID})
			nextPacket[*v5.Pubcomp](c)
		}
		return ack.ReasonCode, ack.Properties.ReasonString
	default:
		return 0, ""
	}
}

func (c *mqttClient) publish(topic, payload string, qos byte) {
	c.t.Helper()
	if code, reason := c.tryPublish(&v5.Publish{Topic: topic, Payload: []byte(payload), QoS: qos}); code != 0 {
		c.t.Fatalf("a message on %s is answered with %#x: %s", topic, code, reason)
	}
}

// expect takes the next message without acknowledging it. want is its topic, its payload and its QoS, and then any flags.
func (c *mqttClient) expect(want string) *v5.Publish {
	c.t.Helper()
	p := nextPacket[*v5.Publish](c)
	got := fmt.Sprintf("%s %s %d", p.Topic, p.Payload, p.QoS)
	if p.Retain {
		got += " retained"
	}
	if p.Duplicate {
		got += " again"
	}
	if got != want {
		c.t.Fatalf("got %q, want %q", got, want)
	}
	return p
}

// take also acknowledges each.
func (c *mqttClient) take(want ...string) {
	c.t.Helper()
	var exact []uint16
	for _, text := range want {
		if p := c.expect(text); p.QoS == 1 {
			c.send(&v5.Puback{PacketID: p.PacketID})
		} else if p.QoS == 2 {
			exact = append(exact, p.PacketID)
		}
	}
	for _, id := range exact {
		c.send(&v5.Pubrec{PacketID: id})
		nextPacket[*v5.Pubrel](c)
		c.send(&v5.Pubcomp{PacketID: id})
	}
}

func userProperties(p *v5.Publish) string { return fmt.Sprint(p.Properties.User) }
