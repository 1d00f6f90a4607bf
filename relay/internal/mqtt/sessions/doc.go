// Package sessions keeps MQTT sessions in the store, gives each to one connection at a time, and ends
// those whose time is up.
//
// A session is the record mqtt.HASH, where HASH is its [Key] in hex and the value is a [Record] in JSON. The relay
// writes the record before SUBACK and UNSUBACK, before it signs or sends a QoS 2 message, and before PUBREL and
// PUBCOMP. Other changes wait for up to 5 seconds.
package sessions
