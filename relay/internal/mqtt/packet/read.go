// Package packet reads and writes MQTT 3.1.1 and 5 with Eclipse Paho's codecs. It adds the bounds and
// the checks that those leave to a server, and gives packets of both versions in the types of version 5.
package packet

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"

	v5 "github.com/eclipse/paho.golang/packets"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/wire"
)

const (
	// MaxSize is the most bytes in a client's packet.
	MaxSize = event.MaxSize
	// maxConnect has room for the largest will.
	maxConnect = 80 << 10
	// maxAck has room for the largest reason string.
	maxAck = 65 << 10
)

// A Fault is a refusal with the code that version 5 has for it.
type Fault struct {
	Code byte
	*wire.Refusal
}

func (f *Fault) Unwrap() error { return f.Refusal }

// Faultf returns a Fault for a client that has broken the protocol.
func Faultf(code byte, format string, args ...any) *Fault {
	return &Fault{code, wire.Refuse(wire.Malformed, format+"; the client's MQTT library is at fault, so update it", args...)}
}

func malformed(format string, args ...any) *Fault {
	return Faultf(v5.DisconnectMalformedPacket, format, args...)
}

// A Header is a packet's fixed header.
type Header struct {
	Type, Flags byte
	Size        int // of the rest
}

// A Reader reads what one client sends.
type Reader struct {
	in      *bufio.Reader
	body    bytes.Buffer
	Dialect Dialect // as CONNECT has said
	begun   bool
}

// A Dialect is the form of MQTT that a client speaks.
type Dialect struct {
	Five bool
	// Bridge is for a Mosquitto bridge, which asks not to be sent its own messages.
	Bridge bool
	// MaxSize is the largest packet that the client takes, and Terse says that it wants no reason strings in acks.
	MaxSize int
	Terse   bool
}

// NewReader returns a Reader with a buffer of the given size.
func NewReader(r io.Reader, size int) *Reader { return &Reader{in: bufio.NewReaderSize(r, size)} }

// Header waits for the next packet. Its size is checked, since Paho would allocate whatever is declared.
// An error in the packet is a [*Fault].
func (r *Reader) Header() (Header, error) {
	first, err := r.in.ReadByte()
	if err != nil {
		return Header{}, err
	}
	h := Header{Type: first >> 4, Flags: first & 0x0f}
	limit, fault := r.check(h)
	if fault != nil {
		return h, fault
	}
	for length := 1; length <= 4; length++ {
		digits, err := r.in.Peek(length)
		if err != nil {
			return h, err
		}
		size, n := binary.Uvarint(digits)
		if n == 0 {
			continue
		}
		if h.Size = int(size); 1+n+h.Size > limit {
			return h, &Fault{v5.DisconnectPacketTooLarge, wire.Refuse(wire.TooLarge, "a packet has %d bytes, and the limit for its kind is %d; send less in one", 1+n+h.Size, limit)}
		}
		_, err = r.in.Discard(n)
		return h, err
	}
	return h, malformed("a packet's length has more than four bytes")
}

// check returns the most bytes that such a packet may have.
func (r *Reader) check(h Header) (limit int, _ *Fault) {
	var flags byte
	switch limit = maxAck; h.Type {
	case v5.CONNECT:
		limit = maxConnect
	case v5.PUBLISH:
		limit, flags = MaxSize, h.Flags
	case v5.SUBSCRIBE, v5.UNSUBSCRIBE:
		limit, flags = MaxSize, 2
	case v5.PUBREL:
		flags = 2
	case v5.PUBACK, v5.PUBREC, v5.PUBCOMP, v5.PINGREQ, v5.DISCONNECT:
	default:
		return 0, Faultf(v5.DisconnectProtocolError, "a client may send no packet of type %d", h.Type)
	}
	switch {
	case r.begun == (h.Type == v5.CONNECT):
		return 0, Faultf(v5.DisconnectProtocolError, "CONNECT must be the first packet, and come only once")
	case h.Flags != flags:
		return 0, malformed("a packet of type %d has reserved flags set", h.Type)
	default:
		return limit, nil
	}
}

// Begun reports whether a CONNECT has come.
func (r *Reader) Begun() bool { return r.begun }

// Buffered returns how many bytes can be read without waiting.
func (r *Reader) Buffered() int { return r.in.Buffered() }

// Body reads the rest of a packet. Each of the four acks of a PUBLISH comes as a [*v5.Puback].
func (r *Reader) Body(h Header) (v5.Packet, error) {
	body, err := r.read(h.Size)
	if err != nil {
		return nil, err
	}
	if h.Type == v5.CONNECT {
		r.begun = true
		if err := r.Dialect.read(body); err != nil {
			return nil, err
		}
	}
	r.body = *bytes.NewBuffer(body)
	defer func() { r.body = bytes.Buffer{} }()
	unpack := unpack3
	if r.Dialect.Five {
		unpack = unpack5
	}
	p, err := unpack(h, &r.body)
	if err != nil {
		return nil, malformed("a packet of type %d cannot be read (%v)", h.Type, err)
	}
	if r.body.Len() > 0 {
		return nil, malformed("a packet of type %d is longer than its contents", h.Type)
	}
	if fault := check(p); fault != nil {
		return nil, fault
	}
	if connect, ok := p.(*v5.Connect); ok {
		r.Dialect.setLimits(connect.Properties)
	}
	return p, nil
}

// read returns bytes that last until the next read.
func (r *Reader) read(size int) ([]byte, error) {
	if size > r.in.Size() {
		body := make([]byte, size)
		_, err := io.ReadFull(r.in, body)
		return body, err
	}
	body, err := r.in.Peek(size)
	if err != nil {
		return nil, err
	}
	_, err = r.in.Discard(size)
	return body, err
}

// bridgeBit is what Mosquitto adds to the protocol's level.
const bridgeBit = 0x80

// read takes the protocol from the start of a CONNECT.
func (d *Dialect) read(connect []byte) error {
	rest, named := bytes.CutPrefix(connect, []byte("\x00\x04MQTT"))
	oldest := false
	if !named {
		rest, oldest = bytes.CutPrefix(connect, []byte("\x00\x06MQIsdp"))
	}
	if !named && !oldest || len(rest) < 2 {
		return malformed("CONNECT does not name the protocol MQTT")
	}
	level := rest[0] &^ bridgeBit
	d.Five, d.Bridge = level == 5, rest[0]&bridgeBit != 0
	switch {
	case named && level != 4 && level != 5, oldest && level != 3:
		return &Fault{v5.ConnackUnsupportedProtocolVersion, wire.Refuse(wire.Malformed, "the client speaks MQTT at level %d; set it to 3.1.1 or 5", level)}
	case rest[1]&1 != 0:
		return malformed("CONNECT has its reserved flag set")
	default:
		return nil
	}
}

func (d *Dialect) setLimits(p *v5.Properties) {
	if p.MaximumPacketSize != nil {
		d.MaxSize = int(min(*p.MaximumPacketSize, 1<<30))
	}
	d.Terse = p.RequestProblemInfo != nil && *p.RequestProblemInfo == 0
}

// Takes reports whether the client can be sent a packet of a size.
func (d *Dialect) Takes(size int) bool { return d.MaxSize == 0 || size <= d.MaxSize }
