package pla

import "crypto/rand"

// A stream of MQTT messages says in its id how they were published. So the signature covers that,
// and a reader that knows no MQTT sees nothing new.
const (
	atMQTTRandom = 6
	atMQTTName   = 11
	atMQTTFlags  = 15
	mqttName     = "mqtt"

	qosBits, retainBit, clearBit = 0x03, 0x04, 0x08
)

// MQTT is how all the messages of one stream were published.
type MQTT struct {
	// Session tells apart the signer's sessions.
	Session [atMQTTRandom]byte
	QoS     byte
	// Retain makes each message its topic's current value.
	Retain bool
	// Clear is for retained messages that are empty, and for the deletions that go with them.
	// Those messages are no values. Retain is then set too.
	Clear bool
}

// NewStream returns a random id for a stream of such messages.
func (m MQTT) NewStream() (id StreamID) {
	copy(id[:], m.Session[:])
	rand.Read(id[atMQTTRandom:atMQTTName])
	copy(id[atMQTTName:], mqttName)
	id[atMQTTFlags] = m.QoS
	if m.Retain {
		id[atMQTTFlags] |= retainBit
	}
	if m.Clear {
		id[atMQTTFlags] |= clearBit
	}
	return id
}

// MQTT reports false, with the zero MQTT, for a stream that is not one of MQTT messages.
func (id StreamID) MQTT() (MQTT, bool) {
	flags := id[atMQTTFlags]
	if string(id[atMQTTName:atMQTTFlags]) != mqttName || flags > qosBits|retainBit|clearBit || flags&qosBits > 2 {
		return MQTT{}, false
	}
	return MQTT{Session: [atMQTTRandom]byte(id[:]), QoS: flags & qosBits, Retain: flags&retainBit != 0, Clear: flags&clearBit != 0}, true
}
