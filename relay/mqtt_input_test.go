package relay_test

import (
	"bytes"
	"io"
	"net"
	"testing"
	"time"

	v5 "github.com/eclipse/paho.golang/packets"
	v3 "github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
)

func TestBadMQTTInputClosesOnlyItsOwnConnection(t *testing.T) {
	inMQTTBed(t, "[connections]\nkeepalive = '1s'\nhandshake_timeout = '1s'", func(b *mqttBed) {
		reader := b.connect("reader").subscribe("a/x", 0)
		for input, code := range map[string]byte{
			"\x30\xff\xff\xff\x7f":                v5.DisconnectPacketTooLarge,
			"\x30\xff\xff\xff\xff\x01":            v5.DisconnectMalformedPacket,
			"\x36\x08\x00\x03a/x\x00\x01\x00":     v5.DisconnectProtocolError,
			"\x30\x06\x00\x03a/\xff\x00":          v5.DisconnectMalformedPacket,
			"\x30\x06\x00\x03a/#\x00":             v5.DisconnectTopicNameInvalid,
			"\x30\x03\x00\x09a":                   v5.DisconnectMalformedPacket,
			"\x30\x09\x00\x03a/x\x03\x23\x00\x00": v5.DisconnectTopicAliasInvalid,
			"\x80\x00":                            v5.DisconnectMalformedPacket,
			"\x20\x03\x00\x00\x00":                v5.DisconnectProtocolError,
			"\x10\x00":                            v5.DisconnectProtocolError,
			"\x30\x10\x00":                        v5.DisconnectMalformedPacket, // the rest never comes
		} {
			c := b.connect("sensor")
			_, err := c.conn.Write([]byte(input))
			tb.Check(t, err)
			c.ended(code, "")
		}
		for _, input := range []string{"", "GET / HTTP/1.1\r\n", "\x10\xff\xff\x7f", "\x10\x20\x00"} {
			conn, began := b.socket(""), time.Now()
			_, _ = conn.Write([]byte(input))
			if answer, _ := io.ReadAll(conn); len(answer) > 0 || time.Since(began) > 2*time.Second {
				t.Errorf("%q is answered with %q, and closed after %v", input, answer, time.Since(began))
			}
		}
		b.connect("sensor").publish("a/x", "still here", 0)
		reader.take("a/x still here 0")
	})
}

// connect3 returns a connection of version 3.1.1, and the code of its CONNACK.
func (b *mqttBed) connect3(name, from string, level byte) (net.Conn, byte) {
	conn := b.socket(from)
	connect := v3.NewControlPacket(v3.Connect).(*v3.ConnectPacket)
	connect.ProtocolName, connect.ProtocolVersion, connect.CleanSession, connect.ClientIdentifier = "MQTT", level, true, "old"
	connect.UsernameFlag, connect.Username, connect.PasswordFlag, connect.Password = true, name, true, []byte(b.passwords[name])
	tb.Check(b.t, connect.Write(conn))
	connack, err := v3.ReadPacket(conn)
	tb.Check(b.t, err)
	return conn, connack.(*v3.ConnackPacket).ReturnCode
}

func TestVersion311NeverAcknowledgesWhatIsDropped(t *testing.T) {
	inMQTTBed(t, "", func(b *mqttBed) {
		conn, _ := b.connect3("sensor", "", 4)
		_, err := conn.Write([]byte("\x32\x07\x00\x03a/x\x00\x01" + "\x32\x07\x00\x03c/x\x00\x02"))
		tb.Check(t, err)
		if acks, _ := io.ReadAll(conn); !bytes.Equal(acks, []byte("\x40\x02\x00\x01")) {
			t.Errorf("a granted message and a refused one are answered with %q", acks)
		}

		tb.Call(b.Bed, admin.Ban, admin.ListRequest{Target: "192.0.2.0/24"})
		if _, code := b.connect3("sensor", "192.0.2.7", 4); code != v3.ErrRefusedNotAuthorised {
			t.Errorf("a banned address gets the code %d", code)
		}
		if _, code := b.connect3("sensor", "", 6); code != v3.ErrRefusedBadProtocolVersion {
			t.Errorf("an unknown version gets the code %d", code)
		}
	})
}
