package session

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"sync"
	"time"
)

const (
	// porchPlaces bounds the refused connections that wait to be heard. Each newcomer
	// takes the place of the oldest, which has had far longer than a client needs.
	porchPlaces   = 256
	porchPatience = time.Second
	// maxKnockRecord is twice the ClientHello of the weir command.
	maxKnockRecord = 4 << 10
	recordHeader   = 5
)

// A porch reads the first TLS record of connections that were refused for their address.
// An admin may share that address with a spammer, and says so there.
type porch struct {
	waiting sync.WaitGroup

	mu     sync.Mutex
	places [porchPlaces]net.Conn
	next   int
}

// hear closes conn, unless heed takes it over for what its first record says.
func (p *porch) hear(conn net.Conn, heed func(record []byte, conn net.Conn) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	place := p.next
	if old := p.places[place]; old != nil {
		old.Close()
	}
	p.places[place], p.next = conn, (place+1)%porchPlaces
	p.waiting.Go(func() {
		record, err := readRecord(conn)
		if !p.leave(place, conn) || err != nil || !heed(record, &rewound{conn, bytes.NewReader(record)}) {
			conn.Close()
		}
	})
}

// leave reports whether conn still had its place.
func (p *porch) leave(place int, conn net.Conn) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	had := p.places[place] == conn
	if had {
		p.places[place] = nil
	}
	return had
}

// clear sends away those who wait, and returns once none is being heard.
func (p *porch) clear() {
	p.mu.Lock()
	for _, conn := range p.places {
		if conn != nil {
			conn.Close()
		}
	}
	p.mu.Unlock()
	p.waiting.Wait()
}

func readRecord(conn net.Conn) ([]byte, error) {
	if err := conn.SetReadDeadline(time.Now().Add(porchPatience)); err != nil {
		return nil, err
	}
	record := make([]byte, recordHeader)
	if _, err := io.ReadFull(conn, record); err != nil {
		return nil, err
	}
	record = append(record, make([]byte, min(binary.BigEndian.Uint16(record[3:]), maxKnockRecord))...)
	_, err := io.ReadFull(conn, record[recordHeader:])
	return record, err
}

// A rewound connection gives again what was read from it.
type rewound struct {
	net.Conn
	read *bytes.Reader
}

func (c *rewound) Read(b []byte) (int, error) {
	if c.read.Len() > 0 {
		return c.read.Read(b)
	}
	return c.Conn.Read(b)
}
