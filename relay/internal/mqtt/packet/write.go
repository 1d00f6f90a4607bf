package packet

import (
	"bytes"
	"errors"
	"io"

	v5 "github.com/eclipse/paho.golang/packets"
	v3 "github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/weir-relay/weir/internal/textfile"
	"github.com/weir-relay/weir/internal/wire"
)

// Pong is a PINGRESP.
var Pong = []byte{v5.PINGRESP << 4, 0}

// explained appends a packet of version 5 whose properties are p, with why as their reason string if it fits.
func (d *Dialect) explained(dst []byte, packet io.WriterTo, p *v5.Properties, why *wire.Refusal) []byte {
	if why != nil {
		p.ReasonString = textfile.Printable(why.Error())
	}
	out := bytes.NewBuffer(dst)
	_, _ = packet.WriteTo(out) // fails only on a packet of 256 MiB
	if why == nil || d.Takes(out.Len()-len(dst)) {
		return out.Bytes()
	}
	p.ReasonString = ""
	return d.explained(dst, packet, p, nil)
}

// wanted leaves out the reason of an ack for a client that has asked for none.
func (d *Dialect) wanted(why *wire.Refusal) *wire.Refusal {
	if d.Terse {
		return nil
	}
	return why
}

func encode3(p v3.ControlPacket) []byte {
	var out bytes.Buffer
	_ = p.Write(&out) // as above
	return out.Bytes()
}

// Connack accepts a client.
func (d *Dialect) Connack(sessionPresent bool, p *v5.Properties) []byte {
	if d.Five {
		return d.explained(nil, &v5.Connack{SessionPresent: sessionPresent, Properties: p}, p, nil)
	}
	return encode3(&v3.ConnackPacket{FixedHeader: v3.FixedHeader{MessageType: v3.Connack}, SessionPresent: sessionPresent})
}

// Refuse returns the CONNACK for a refusal, or nil if the client's version has none for it.
func (d *Dialect) Refuse(cause error) []byte {
	why, _ := errors.AsType[*wire.Refusal](cause)
	code, p := Code(v5.CONNACK, cause), new(v5.Properties)
	if d.Five {
		return d.explained(nil, &v5.Connack{ReasonCode: code, Properties: p}, p, why)
	}
	connack := &v3.ConnackPacket{FixedHeader: v3.FixedHeader{MessageType: v3.Connack}}
	switch {
	case code == v5.ConnackMalformedPacket, code == v5.ConnackProtocolError, code == v5.ConnackPacketTooLarge:
		return nil
	case code == v5.ConnackUnsupportedProtocolVersion:
		connack.ReturnCode = v3.ErrRefusedBadProtocolVersion
	case code == v5.ConnackInvalidClientID:
		connack.ReturnCode = v3.ErrRefusedIDRejected
	case why.Temporary:
		connack.ReturnCode = v3.ErrRefusedServerUnavailable
	default:
		connack.ReturnCode = v3.ErrRefusedNotAuthorised
	}
	return encode3(connack)
}

// Disconnect returns the packet that says why the relay ends a connection, or nil before version 5.
func (d *Dialect) Disconnect(cause error) []byte {
	if !d.Five {
		return nil
	}
	why, _ := errors.AsType[*wire.Refusal](cause)
	p := new(v5.Properties)
	return d.explained(nil, &v5.Disconnect{ReasonCode: Code(v5.DISCONNECT, cause), Properties: p}, p, why)
}

// AppendAck appends a PUBACK, PUBREC, PUBREL or PUBCOMP. The code and why, which may be nil, are sent only in version 5.
func (d *Dialect) AppendAck(dst []byte, kind byte, id uint16, code byte, why *wire.Refusal) []byte {
	var flags byte
	if kind == v5.PUBREL {
		flags = 2
	}
	if !d.Five || code == 0 && why == nil {
		return append(dst, kind<<4|flags, 2, byte(id>>8), byte(id))
	}
	p := new(v5.Properties)
	ack := &v5.ControlPacket{FixedHeader: v5.FixedHeader{Type: kind, Flags: flags}, Content: &v5.Puback{PacketID: id, ReasonCode: code, Properties: p}}
	return d.explained(dst, ack, p, d.wanted(why))
}

// Suback answers a SUBSCRIBE. why is the first refusal, if any.
func (d *Dialect) Suback(id uint16, codes []byte, why *wire.Refusal) []byte {
	if d.Five {
		p := new(v5.Properties)
		return d.explained(nil, &v5.Suback{PacketID: id, Reasons: codes, Properties: p}, p, d.wanted(why))
	}
	suback := &v3.SubackPacket{FixedHeader: v3.FixedHeader{MessageType: v3.Suback}, MessageID: id}
	for _, code := range codes {
		suback.ReturnCodes = append(suback.ReturnCodes, min(code, v5.SubackUnspecifiederror))
	}
	return encode3(suback)
}

// Unsuback answers an UNSUBSCRIBE.
func (d *Dialect) Unsuback(id uint16, codes []byte) []byte {
	if d.Five {
		p := new(v5.Properties)
		return d.explained(nil, &v5.Unsuback{PacketID: id, Reasons: codes, Properties: p}, p, nil)
	}
	return encode3(&v3.UnsubackPacket{FixedHeader: v3.FixedHeader{MessageType: v3.Unsuback}, MessageID: id})
}

// Code returns the reason code of a refusal or a [*Fault], among those that a kind of packet may carry.
func Code(kind byte, cause error) byte {
	if fault, ok := errors.AsType[*Fault](cause); ok {
		return fault.Code
	}
	r, _ := errors.AsType[*wire.Refusal](cause)
	final := kind == v5.CONNACK || kind == v5.DISCONNECT
	switch r.Reason {
	case wire.Listed:
		if kind == v5.CONNACK {
			return v5.ConnackBanned
		}
		return v5.PubackNotAuthorized
	case wire.Untrusted, wire.Expired, wire.Revoked, wire.NotGranted, wire.BlackHole:
		return v5.PubackNotAuthorized
	case wire.Rate, wire.Greylisted:
		if kind == v5.CONNACK {
			return v5.ConnackConnectionRateExceeded
		}
		return v5.PubackQuotaExceeded
	case wire.Sweep, wire.SlowConsumer, wire.TooLarge:
		return v5.PubackQuotaExceeded
	case wire.Schema, wire.Malformed:
		if kind == v5.SUBACK {
			return v5.SubackTopicFilterinvalid
		}
		return v5.PubackPayloadFormatInvalid
	case wire.Unavailable:
		if final {
			return v5.ConnackServerBusy
		}
	}
	return v5.PubackImplementationSpecificError
}
