package packet

import (
	"bytes"

	v5 "github.com/eclipse/paho.golang/packets"
	v3 "github.com/eclipse/paho.mqtt.golang/packets"
)

const dupFlag, retainFlag = 0x08, 0x01

// none stands for the properties that version 3.1.1 does not have. Nobody may change it.
var none = new(v5.Properties)

func publishOf(h Header) *v5.Publish {
	return &v5.Publish{QoS: h.Flags >> 1 & 3, Duplicate: h.Flags&dupFlag != 0, Retain: h.Flags&retainFlag != 0, Properties: none}
}

func unpack5(h Header, body *bytes.Buffer) (v5.Packet, error) {
	var p v5.Packet
	switch h.Type {
	case v5.PUBLISH:
		publish := publishOf(h)
		p, publish.Properties = publish, new(v5.Properties)
	case v5.PUBACK, v5.PUBREC, v5.PUBREL, v5.PUBCOMP:
		ack := &v5.Puback{Properties: none}
		if h.Size > 3 {
			ack.Properties = new(v5.Properties)
		}
		p = ack
	default:
		p = v5.NewControlPacket(h.Type).Content
	}
	if h.Type == v5.DISCONNECT && h.Size == 0 { // which is valid, but not to Paho
		return p, nil
	}
	return p, p.Unpack(body)
}

func unpack3(h Header, body *bytes.Buffer) (v5.Packet, error) {
	fixed := v3.FixedHeader{MessageType: h.Type, Qos: h.Flags >> 1 & 3, RemainingLength: h.Size}
	switch h.Type {
	case v5.CONNECT:
		var c v3.ConnectPacket
		err := c.Unpack(body)
		return &v5.Connect{
			ClientID: c.ClientIdentifier, CleanStart: c.CleanSession, KeepAlive: c.Keepalive, Username: c.Username, Password: c.Password, Properties: none,
			WillFlag: c.WillFlag, WillQOS: c.WillQos, WillRetain: c.WillRetain, WillTopic: c.WillTopic, WillMessage: c.WillMessage, WillProperties: none,
		}, err
	case v5.PUBLISH:
		p, publish := v3.PublishPacket{FixedHeader: fixed}, publishOf(h)
		err := p.Unpack(body)
		publish.Topic, publish.PacketID, publish.Payload = p.TopicName, p.MessageID, p.Payload
		return publish, err
	case v5.SUBSCRIBE:
		p := v3.SubscribePacket{FixedHeader: fixed}
		err := p.Unpack(body)
		subscribe := &v5.Subscribe{PacketID: p.MessageID, Properties: none}
		for i, qos := range p.Qoss {
			subscribe.Subscriptions = append(subscribe.Subscriptions, v5.SubOptions{Topic: p.Topics[i], QoS: qos})
		}
		return subscribe, err
	case v5.UNSUBSCRIBE:
		var p v3.UnsubscribePacket
		err := p.Unpack(body)
		return &v5.Unsubscribe{PacketID: p.MessageID, Topics: p.Topics}, err
	case v5.PINGREQ:
		return new(v5.Pingreq), nil
	case v5.DISCONNECT:
		return &v5.Disconnect{Properties: none}, nil
	default:
		var p v3.PubackPacket
		err := p.Unpack(body)
		return &v5.Puback{PacketID: p.MessageID}, err
	}
}
