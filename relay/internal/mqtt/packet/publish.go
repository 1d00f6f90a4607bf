package packet

import (
	"encoding/binary"

	v5 "github.com/eclipse/paho.golang/packets"

	"github.com/weir-relay/weir/internal/topic"
)

// A Publish is a message for one client. It is written here, since Paho's codec has room for only one
// subscription identifier, and allocates several times for each packet.
type Publish struct {
	topic.Message
	ID          uint16
	QoS         byte
	Retain, Dup bool

	// These are only sent in version 5.
	Alias         uint16
	Subscriptions []int
	Age           uint32 // the seconds to take off its expiry
	// The relay's own user properties. Each is left out if it is empty.
	Publisher, Suspect, Gap string
}

// AppendPublish reports false, and appends nothing, if the packet is more than the client takes.
func (d *Dialect) AppendPublish(dst []byte, p *Publish) ([]byte, bool) {
	var room [128]byte
	first, size, properties := v5.PUBLISH<<4|p.QoS<<1, 2+len(p.Topic)+len(p.Payload), room[:0]
	if p.Retain {
		first |= retainFlag
	}
	if p.Dup {
		first |= dupFlag
	}
	if p.QoS > 0 {
		size += 2
	}
	if d.Five {
		properties = p.appendProperties(properties)
		size += lengthSize(len(properties)) + len(properties)
	}
	if !d.Takes(1 + lengthSize(size) + size) {
		return dst, false
	}
	dst = appendText(binary.AppendUvarint(append(dst, first), uint64(size)), p.Topic)
	if p.QoS > 0 {
		dst = binary.BigEndian.AppendUint16(dst, p.ID)
	}
	if d.Five {
		dst = append(binary.AppendUvarint(dst, uint64(len(properties))), properties...)
	}
	return append(dst, p.Payload...), true
}

func (p *Publish) appendProperties(dst []byte) []byte {
	if p.Alias != 0 {
		dst = binary.BigEndian.AppendUint16(append(dst, v5.PropTopicAlias), p.Alias)
	}
	for _, id := range p.Subscriptions {
		dst = binary.AppendUvarint(append(dst, v5.PropSubscriptionIdentifier), uint64(id))
	}
	if p.Properties != nil {
		dst = appendOriginal(dst, p.Properties, p.Age)
	}
	for _, own := range [...]topic.Property{{Name: "weir-publisher", Value: p.Publisher}, {Name: "weir-suspect", Value: p.Suspect}, {Name: "weir-gap", Value: p.Gap}} {
		if own.Value != "" {
			dst = appendUser(dst, own)
		}
	}
	return dst
}

func appendOriginal(dst []byte, p *topic.Properties, age uint32) []byte {
	if p.UTF8 {
		dst = append(dst, v5.PropPayloadFormat, 1)
	}
	if p.Expiry != nil {
		dst = binary.BigEndian.AppendUint32(append(dst, v5.PropMessageExpiry), *p.Expiry-min(age, *p.Expiry))
	}
	if p.ContentType != "" {
		dst = appendText(append(dst, v5.PropContentType), p.ContentType)
	}
	if p.ResponseTopic != "" {
		dst = appendText(append(dst, v5.PropResponseTopic), p.ResponseTopic)
	}
	if len(p.Correlation) > 0 {
		dst = appendText(append(dst, v5.PropCorrelationData), p.Correlation)
	}
	for _, user := range p.User {
		dst = appendUser(dst, user)
	}
	return dst
}

func appendUser(dst []byte, p topic.Property) []byte {
	return appendText(appendText(append(dst, v5.PropUser), p.Name), p.Value)
}

func appendText[T string | []byte](dst []byte, text T) []byte {
	return append(binary.BigEndian.AppendUint16(dst, uint16(len(text))), text...)
}

func lengthSize(n int) int {
	var room [binary.MaxVarintLen32]byte
	return binary.PutUvarint(room[:], uint64(n))
}

// MessageOf returns what a client has published, with the properties that go to subscribers.
func MessageOf(name string, payload []byte, p *v5.Properties) topic.Message {
	m, isText := topic.Message{Topic: name, Payload: payload}, p.PayloadFormat != nil && *p.PayloadFormat == 1
	if !isText && p.MessageExpiry == nil && len(p.ContentType)+len(p.ResponseTopic)+len(p.CorrelationData)+len(p.User) == 0 {
		return m
	}
	m.Properties = &topic.Properties{UTF8: isText, Expiry: p.MessageExpiry, ContentType: p.ContentType, ResponseTopic: p.ResponseTopic, Correlation: p.CorrelationData}
	for _, user := range p.User {
		m.Properties.User = append(m.Properties.User, topic.Property{Name: user.Key, Value: user.Value})
	}
	return m
}
