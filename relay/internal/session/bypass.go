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
	// bypassPlaces bounds the refused connections that wait to be read. Each newcomer
	// takes the place of the oldest, which has had far longer than a client needs.
	bypassPlaces  = 256
	bypassTimeout = time.Second
	// maxFirstRecord is twice the ClientHello of the weir command.
	maxFirstRecord = 4 << 10
	recordHeader   = 5
)

// The admin bypass reads the first TLS record of connections that were refused for their address.
// An admin may share that address with a spammer, and says so there.
type bypass struct {
	waiting sync.WaitGroup

	mu     sync.Mutex
	places [bypassPlaces]net.Conn
	next   int
}

// offer closes conn, unless accept takes it over for what its first record says.
func (b *bypass) offer(conn net.Conn, accept func(record []byte, conn net.Conn) bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	place := b.next
	if old := b.places[place]; old != nil {
		old.Close()
	}
	b.places[place], b.next = conn, (place+1)%bypassPlaces
	b.waiting.Go(func() {
		record, err := readRecord(conn)
		if !b.leave(place, conn) || err != nil || !accept(record, &rewound{conn, bytes.NewReader(record)}) {
			conn.Close()
		}
	})
}

// leave reports whether conn still had its place.
func (b *bypass) leave(place int, conn net.Conn) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	had := b.places[place] == conn
	if had {
		b.places[place] = nil
	}
	return had
}

// close ends those that wait, and returns once none is being read.
func (b *bypass) close() {
	b.mu.Lock()
	for _, conn := range b.places {
		if conn != nil {
			conn.Close()
		}
	}
	b.mu.Unlock()
	b.waiting.Wait()
}

func readRecord(conn net.Conn) ([]byte, error) {
	if err := conn.SetReadDeadline(time.Now().Add(bypassTimeout)); err != nil {
		return nil, err
	}
	record := make([]byte, recordHeader)
	if _, err := io.ReadFull(conn, record); err != nil {
		return nil, err
	}
	record = append(record, make([]byte, min(binary.BigEndian.Uint16(record[3:]), maxFirstRecord))...)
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
