package packet_test

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"

	v5 "github.com/eclipse/paho.golang/packets"
	v3 "github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/weir-relay/weir/internal/topic"
	"github.com/weir-relay/weir/relay/internal/mqtt/packet"
)

const (
	connect3 = "\x10\x0d\x00\x04MQTT\x04\x02\x00\x00\x00\x01a"
	connect5 = "\x10\x0e\x00\x04MQTT\x05\x02\x00\x00\x00\x00\x01a"
)

// FuzzReader checks that any input gives packets and then a fault or its end, and that Paho
// reads each message back as it came.
func FuzzReader(f *testing.F) {
	f.Add([]byte(connect3 + "\x82\x06\x00\x01\x00\x01a\x01" + "\x33\x07\x00\x01a\x00\x01hi" + "\x62\x02\x00\x01" + "\xa2\x05\x00\x01\x00\x01a" + "\xc0\x00\xe0\x00"))
	f.Add([]byte(connect5 + "\x82\x09\x00\x01\x02\x0b\x01\x00\x01a\x01" + "\x30\x18\x00\x01a\x12\x01\x01\x02\x00\x00\x00\x09\x09\x00\x01c\x26\x00\x01k\x00\x01vhi" + "\x50\x03\x00\x01\x80\xe0\x00"))
	f.Add([]byte("\x10\x18\x00\x04MQTT\x05\x06\x00\x00\x00\x00\x00\x05\x18\x00\x00\x00\x01\x00\x01a\x00\x00"))
	f.Fuzz(func(t *testing.T, input []byte) {
		for r := packet.NewReader(bytes.NewReader(input), 16); ; {
			h, err := r.Header()
			var p v5.Packet
			if err == nil {
				p, err = r.Body(h)
			}
			if _, isFault := errors.AsType[*packet.Fault](err); isFault || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
				return
			} else if err != nil {
				t.Fatal(err)
			}
			if publish, ok := p.(*v5.Publish); ok {
				checkRoundTrip(t, r.Dialect.Five, publish)
			}
		}
	})
}

func checkRoundTrip(t *testing.T, five bool, p *v5.Publish) {
	want := packet.Publish{Message: packet.MessageOf(p.Topic, p.Payload, p.Properties), ID: p.PacketID, QoS: p.QoS, Retain: p.Retain, Dup: p.Duplicate}
	encoded, _ := (&packet.Dialect{Five: five}).AppendPublish(nil, &want)
	var got packet.Publish
	if five {
		read, err := v5.ReadPacket(bytes.NewReader(encoded))
		if err != nil {
			t.Fatal(err)
		}
		p := read.Content.(*v5.Publish)
		got = packet.Publish{Message: packet.MessageOf(p.Topic, p.Payload, p.Properties), ID: p.PacketID, QoS: p.QoS, Retain: p.Retain, Dup: p.Duplicate}
	} else {
		read, err := v3.ReadPacket(bytes.NewReader(encoded))
		if err != nil {
			t.Fatal(err)
		}
		p := read.(*v3.PublishPacket)
		got = packet.Publish{Message: topic.Message{Topic: p.TopicName, Payload: p.Payload}, ID: p.MessageID, QoS: p.Qos, Retain: p.Retain, Dup: p.Dup}
	}
	if want.Properties != nil && len(want.Properties.Correlation) == 0 {
		want.Properties.Correlation = nil
	}
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%+v is read back as %+v", want, got)
	}
}

func TestNothingIsSentThatIsLargerThanTheClientTakes(t *testing.T) {
	d, message := packet.Dialect{Five: true, MaxSize: 20}, &packet.Publish{Message: topic.Message{Topic: "a", Payload: make([]byte, 14)}}
	if encoded, fits := d.AppendPublish(nil, message); !fits || len(encoded) != 20 {
		t.Errorf("a packet of the limit has %d bytes, and fits: %v", len(encoded), fits)
	}
	message.Topic = "ab"
	if encoded, fits := d.AppendPublish(nil, message); fits || len(encoded) > 0 {
		t.Errorf("a packet past the limit is written as %q", encoded)
	}
	if got := d.Disconnect(packet.Faultf(v5.DisconnectProtocolError, "%s", strings.Repeat("why ", 9))); string(got) != "\xe0\x02\x82\x00" {
		t.Errorf("a reason that does not fit gives %q", got)
	}
}
