package packet

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"

	v5 "github.com/eclipse/paho.golang/packets"
)

// check finds what the specification forbids in a packet that Paho has read.
func check(p v5.Packet) *Fault {
	switch p := p.(type) {
	case *v5.Connect:
		return checkConnect(p)
	case *v5.Publish:
		return cmp.Or(
			require(p.QoS <= 2, "PUBLISH has QoS 3"),
			require(p.QoS == 0 || p.PacketID != 0, "PUBLISH has the packet id 0"),
			require(p.Properties.SubscriptionIdentifier == nil, "a client's PUBLISH has a subscription identifier"),
			checkText(p.Topic), checkMessage(p.Properties))
	case *v5.Subscribe:
		return checkSubscribe(p)
	case *v5.Unsubscribe:
		return cmp.Or(require(p.PacketID != 0 && len(p.Topics) > 0, "UNSUBSCRIBE lacks a packet id or a filter"), checkText(p.Topics...))
	default:
		return nil
	}
}

func require(holds bool, otherwise string) *Fault {
	if holds {
		return nil
	}
	return Faultf(v5.DisconnectProtocolError, "%s", otherwise)
}

func checkText(texts ...string) *Fault {
	if slices.ContainsFunc(texts, func(s string) bool { return !utf8.ValidString(s) || strings.IndexByte(s, 0) >= 0 }) {
		return malformed("a string is not UTF-8, or has a zero byte")
	}
	return nil
}

func checkUser(properties []v5.User) *Fault {
	for _, p := range properties {
		if fault := checkText(p.Key, p.Value); fault != nil {
			return fault
		}
	}
	return nil
}

// checkMessage is for the properties that reach subscribers, whose connections a bad one would end.
func checkMessage(p *v5.Properties) *Fault {
	if p == none {
		return nil
	}
	return cmp.Or(
		require(p.PayloadFormat == nil || *p.PayloadFormat <= 1, "the payload's format is neither 0 nor 1"),
		require(!strings.ContainsAny(p.ResponseTopic, "+#"), "the response topic has a wildcard"),
		checkText(p.ContentType, p.ResponseTopic), checkUser(p.User))
}

func checkConnect(c *v5.Connect) *Fault {
	p := c.Properties
	fault := cmp.Or(
		require(c.WillQOS <= 2 && (c.WillFlag || c.WillQOS == 0 && !c.WillRetain), "CONNECT has flags that no will can have"),
		require(p.ReceiveMaximum == nil || *p.ReceiveMaximum > 0, "CONNECT has a receive maximum of 0"),
		require(p.MaximumPacketSize == nil || *p.MaximumPacketSize > 0, "CONNECT has a maximum packet size of 0"),
		checkText(c.ClientID, c.Username, c.WillTopic))
	if fault != nil || !c.WillFlag {
		return fault
	}
	return checkMessage(c.WillProperties)
}

func checkSubscribe(s *v5.Subscribe) *Fault {
	id := s.Properties.SubscriptionIdentifier
	fault := cmp.Or(
		require(s.PacketID != 0 && len(s.Subscriptions) > 0, "SUBSCRIBE lacks a packet id or a filter"),
		require(id == nil || *id > 0, "SUBSCRIBE has the subscription identifier 0"),
		checkUser(s.Properties.User))
	for _, o := range s.Subscriptions {
		fault = cmp.Or(fault, require(o.QoS <= 2 && o.RetainHandling <= v5.RetainDoNotSend, "SUBSCRIBE has options that do not exist"), checkText(o.Topic))
	}
	return fault
}
