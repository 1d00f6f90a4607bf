// Package mqtt is a client with only what the benchmarks and the soak need of MQTT 3.1.1. It allocates
// nothing for a message that it receives, and does many in one system call, so that the server is what is measured.
package mqtt

import (
	"bufio"
	"bytes"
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
	connect   = 0x10
	connack   = 0x20
	publish   = 0x30
	puback    = 0x40
	subscribe = 0x82
	suback    = 0x90
)

// Patience is how long a server has for each answer.
const Patience = 30 * time.Second

// A Login is a device's name, which is also its client id, and its password.
type Login struct{ Name, Password string }

// A Message is one PUBLISH packet.
type Message struct {
	Topic, Payload []byte
	QoS            byte // 0 or 1
	Retain         bool
}

// A Conn is one connection to a server.
type Conn struct {
	*tls.Conn
	in   *bufio.Reader
	body []byte
	out  []byte // written before a read that may wait
}

func appendPacket(b []byte, first byte, size int) []byte {
	return binary.AppendUvarint(append(b, first), uint64(size))
}

func appendText[Text string | []byte](b []byte, text Text) []byte {
	return append(binary.BigEndian.AppendUint16(b, uint16(len(text))), text...)
}

// Append appends the message's packet to b. The id counts only for QoS 1.
func (m Message) Append(b []byte, id uint16) []byte {
	first := publish | m.QoS<<1
	if m.Retain {
		first |= 1
	}
	b = appendText(appendPacket(b, first, 2+len(m.Topic)+2*int(m.QoS)+len(m.Payload)), m.Topic)
	if m.QoS > 0 {
		b = binary.BigEndian.AppendUint16(b, id)
	}
	return append(b, m.Payload...)
}

// Dial also reports whether the server had kept a session.
func Dial(ctx context.Context, address string, config *tls.Config, login Login, persistent bool) (_ *Conn, resumed bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	raw, err := (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, false, err
	}
	c := &Conn{Conn: raw.(*tls.Conn)}
	c.in = bufio.NewReaderSize(c, 512)
	flags := byte(0xc2) // a name, a password and a clean session
	if persistent {
		flags = 0xc0
	}
	const level, keepalive = 4, 600
	body := binary.BigEndian.AppendUint16(append(appendText(nil, "MQTT"), level, flags), keepalive)
	answer, err := c.ask(connect, appendText(appendText(appendText(body, login.Name), login.Name), login.Password), connack)
	if err == nil && answer[1] != 0 {
		err = fmt.Errorf("%s was refused with the code %d", login.Name, answer[1])
	}
	if err != nil {
		return nil, false, errors.Join(err, c.NetConn().Close())
	}
	return c, answer[0] == 1, nil
}

// Subscribe must come before any message is due, since it takes the next packet for the answer.
func (c *Conn) Subscribe(filter string, qos byte) error {
	answer, err := c.ask(subscribe, append(appendText([]byte{0, 1}, filter), qos), suback)
	if err == nil && answer[len(answer)-1] != qos {
		err = fmt.Errorf("the subscription to %s got the code %#x", filter, answer[len(answer)-1])
	}
	return err
}

func (c *Conn) ask(first byte, body []byte, want byte) ([]byte, error) {
	if err := c.SetDeadline(time.Now().Add(Patience)); err != nil {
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
func (c *Conn) Read(b []byte) (int, error) {
	if len(c.out) > 0 {
		if _, err := c.Write(c.out); err != nil {
			return 0, err
		}
		c.out = c.out[:0]
	}
	return c.Conn.Read(b)
}

// next returns a packet, whose body lasts until the next call.
func (c *Conn) next() (first byte, body []byte, err error) {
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

// AwaitAck returns once a PUBACK has come. Any other packet is an error.
func (c *Conn) AwaitAck() error {
	first, _, err := c.next()
	if err == nil && first != puback {
		err = fmt.Errorf("got the packet %#x in place of a PUBACK", first)
	}
	return err
}

// Receive passes on and acknowledges each message, until the connection fails.
// A message's bytes last until deliver returns.
func (c *Conn) Receive(deliver func(Message)) error {
	// What came with the last answer is in the small buffer still.
	early, err := c.in.Peek(c.in.Buffered())
	if err != nil {
		return err
	}
	c.in = bufio.NewReaderSize(io.MultiReader(bytes.NewReader(early), c), 32<<10)
	for {
		first, body, err := c.next()
		if err != nil {
			return err
		}
		if first&0xf0 != publish {
			return fmt.Errorf("got the packet %#x in place of a message", first)
		}
		topicEnd := 2 + binary.BigEndian.Uint16(body)
		m := Message{Topic: body[2:topicEnd], Payload: body[topicEnd:], QoS: first >> 1 & 3, Retain: first&1 != 0}
		if m.QoS > 0 {
			c.out, m.Payload = append(c.out, puback, 2, m.Payload[0], m.Payload[1]), m.Payload[2:]
		}
		deliver(m)
	}
}
