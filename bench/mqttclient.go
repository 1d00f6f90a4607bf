package main

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"
)

// The first bytes of MQTT 3.1.1's packets.
const (
	mqttConnect   = 0x10
	mqttConnack   = 0x20
	mqttPublish   = 0x30
	mqttPuback    = 0x40
	mqttSubscribe = 0x82
	mqttSuback    = 0x90
)

const mqttPatience = 30 * time.Second

// An mqttLogin is a device's name, which is also its client id, and its password.
type mqttLogin struct{ name, password string }

// An mqttConn has only what the cases need of MQTT 3.1.1. It allocates nothing for a message, and
// does many in one system call, so that the server is what is measured.
type mqttConn struct {
	*tls.Conn
	in   *bufio.Reader
	body []byte
	out  []byte // written before a read that may wait
}

func appendPacket(b []byte, first byte, size int) []byte {
	return binary.AppendUvarint(append(b, first), uint64(size))
}

func appendText(b []byte, text string) []byte {
	return append(binary.BigEndian.AppendUint16(b, uint16(len(text))), text...)
}

func appendPublish(b []byte, topic string, qos byte, id uint16, payload []byte) []byte {
	b = appendText(appendPacket(b, mqttPublish|qos<<1, 2+len(topic)+2*int(qos)+len(payload)), topic)
	if qos > 0 {
		b = binary.BigEndian.AppendUint16(b, id)
	}
	return append(b, payload...)
}

// dial also reports whether the server had kept a session.
func (s *mqttServer) dial(ctx context.Context, login mqttLogin, persistent bool) (_ *mqttConn, resumed bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, mqttPatience)
	defer cancel()
	raw, err := (&tls.Dialer{Config: s.tls}).DialContext(ctx, "tcp", s.address)
	if err != nil {
		return nil, false, err
	}
	c := &mqttConn{Conn: raw.(*tls.Conn)}
	c.in = bufio.NewReaderSize(c, 512)
	flags := byte(0xc2) // a name, a password and a clean session
	if persistent {
		flags = 0xc0
	}
	const level, keepalive = 4, 600
	body := binary.BigEndian.AppendUint16(append(appendText(nil, "MQTT"), level, flags), keepalive)
	answer, err := c.ask(mqttConnect, appendText(appendText(appendText(body, login.name), login.name), login.password), mqttConnack)
	if err == nil && answer[1] != 0 {
		err = fmt.Errorf("%s was refused with the code %d", login.name, answer[1])
	}
	if err != nil {
		return nil, false, errors.Join(err, c.NetConn().Close())
	}
	return c, answer[0] == 1, nil
}

func (c *mqttConn) subscribe(filter string, qos byte) error {
	answer, err := c.ask(mqttSubscribe, append(appendText([]byte{0, 1}, filter), qos), mqttSuback)
	if err == nil && answer[len(answer)-1] != qos {
		err = fmt.Errorf("the subscription to %s got the code %#x", filter, answer[len(answer)-1])
	}
	return err
}

func (c *mqttConn) ask(first byte, body []byte, want byte) ([]byte, error) {
	if err := c.SetDeadline(time.Now().Add(mqttPatience)); err != nil {
		return nil, err
	}
	c.out = append(appendPacket(c.out, first, len(body)), body...)
	got, answer, err := c.next()
	if err != nil {
		return nil, err
	}
	if got != want || len(answer) < 2 {
		return nil, fmt.Errorf("got the packet %#x in place of %#x", got, want)
	}
	return answer, c.SetDeadline(time.Time{})
}

// Read first sends what is queued.
func (c *mqttConn) Read(b []byte) (int, error) {
	if len(c.out) > 0 {
		if _, err := c.Write(c.out); err != nil {
			return 0, err
		}
		c.out = c.out[:0]
	}
	return c.Conn.Read(b)
}

// next returns a packet, whose body lasts until the next call.
func (c *mqttConn) next() (first byte, body []byte, err error) {
	if first, err = c.in.ReadByte(); err != nil {
		return 0, nil, err
	}
	size, err := binary.ReadUvarint(c.in)
	if err != nil {
		return 0, nil, err
	}
	if int(size) > len(c.body) {
		c.body = make([]byte, size)
	}
	_, err = io.ReadFull(c.in, c.body[:size])
	return first, c.body[:size], err
}

// receive passes on and acknowledges each message, until the connection fails.
func (c *mqttConn) receive(qos byte, deliver func(payload []byte)) error {
	c.in = bufio.NewReaderSize(c, 32<<10)
	for {
		first, body, err := c.next()
		if err != nil {
			return err
		}
		if first != mqttPublish|qos<<1 {
			return fmt.Errorf("got the packet %#x in place of a message of QoS %d", first, qos)
		}
		body = body[2+binary.BigEndian.Uint16(body):]
		if qos > 0 {
			c.out, body = append(c.out, mqttPuback, 2, body[0], body[1]), body[2:]
		}
		deliver(body)
	}
}
