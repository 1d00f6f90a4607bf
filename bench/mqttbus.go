package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"

	"github.com/weir-relay/weir/cmd/weir/load"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/async"
)

// An mqttBus is a load.Bus. It sends a JSON object in place of each event of the load, and gives the
// event back to the load when the object arrives unchanged.
type mqttBus struct {
	server *mqttServer
	logins []mqttLogin // that are not yet in use
	qos    byte
	window int // of a publisher's messages in flight

	messages   []mqttMessage // by the number in each
	publishers int
	conns      []*mqttConn
	running    sync.WaitGroup
	fail       func(error)
}

type mqttMessage struct{ payload, event []byte }

// A payload starts with its number, to which firstNumber gives a fixed width.
const (
	payloadStart = `{"n":`
	firstNumber  = 1_000_000
	numberWidth  = 7
)

// reading returns 128 bytes of JSON, with members that vary as those of the load's events do.
func reading(number int, random *rand.Rand) []byte {
	b := fmt.Appendf(nil, payloadStart+`%d,"site":"plant-%d","unit":%d,"temp":%.1f,"rpm":%d,"state":%q,"alarm":%t,"note":"`,
		firstNumber+number, random.IntN(50), random.IntN(100), float64(random.IntN(1200)-200)/10, random.IntN(9000),
		[]string{"idle", "run", "fault"}[random.IntN(3)], random.IntN(10) == 0)
	return append(b, strings.Repeat(string(rune('a'+number%26)), eventSize-len(b)-2)+`"}`...)
}

func (m *mqttBus) connect(ctx context.Context) (*mqttConn, error) {
	c, _, err := m.server.dial(ctx, m.logins[0], false)
	if err == nil {
		m.logins, m.conns = m.logins[1:], append(m.conns, c)
	}
	return c, err
}

func (m *mqttBus) Publisher(ctx context.Context) (func(event.Event) error, error) {
	events, err := load.Events(m.publishers, eventSize)
	if err != nil {
		return nil, err
	}
	topic, random := fmt.Sprint(eventType, "/", m.publishers), rand.New(rand.NewPCG(uint64(m.publishers), 1))
	m.publishers++
	for _, e := range events {
		m.messages = append(m.messages, mqttMessage{reading(len(m.messages), random), e.Bytes()})
	}
	own := m.messages[len(m.messages)-len(events):]
	c, err := m.connect(ctx)
	if err != nil {
		return nil, err
	}
	send, unacked := m.sender(ctx, c), make(chan struct{}, m.window)
	if m.qos > 0 {
		m.running.Go(func() { m.fail(takeAcks(c, unacked)) })
	}
	var (
		sent   int
		packet []byte
	)
	return func(event.Event) error {
		if m.qos > 0 {
			select {
			case unacked <- struct{}{}:
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
		packet = appendPublish(packet[:0], topic, m.qos, uint16(1+sent%0xffff), own[sent%len(own)].payload)
		sent++
		return send(packet)
	}, nil
}

func takeAcks(c *mqttConn, unacked <-chan struct{}) error {
	for {
		first, _, err := c.next()
		if err != nil {
			return err
		}
		if first != mqttPuback || len(unacked) == 0 {
			return fmt.Errorf("a publisher got the packet %#x, which it did not wait for", first)
		}
		<-unacked
	}
}

// sender writes a lone message at once, and otherwise all that queue during a write together.
func (m *mqttBus) sender(ctx context.Context, c *mqttConn) func(packet []byte) error {
	if m.window == 1 {
		return func(packet []byte) error {
			_, err := c.Write(packet)
			return err
		}
	}
	var (
		mu              sync.Mutex
		queued, writing []byte
	)
	wake := make(chan struct{}, 1)
	m.running.Go(func() {
		for {
			select {
			case <-wake:
			case <-ctx.Done():
				return
			}
			mu.Lock()
			queued, writing = writing[:0], queued
			mu.Unlock()
			if _, err := c.Write(writing); err != nil {
				m.fail(err)
			}
		}
	})
	return func(packet []byte) error {
		mu.Lock()
		defer mu.Unlock()
		if len(queued) == 0 {
			async.Wake(wake)
		}
		queued = append(queued, packet...)
		return nil
	}
}

func (m *mqttBus) Subscribe(ctx context.Context, deliver func([]byte), fail func(error)) error {
	c, err := m.connect(ctx)
	if err == nil {
		err = c.subscribe(eventType+"/#", m.qos)
	}
	if err != nil {
		return err
	}
	m.running.Go(func() {
		fail(c.receive(m.qos, func(payload []byte) {
			if n := numberOf(payload); n >= 0 && n < len(m.messages) && bytes.Equal(payload, m.messages[n].payload) {
				deliver(m.messages[n].event)
			} else {
				fail(errors.New("a message is not what was sent"))
			}
		}))
	})
	return nil
}

func numberOf(payload []byte) (n int) {
	if len(payload) == eventSize {
		for _, digit := range payload[len(payloadStart):][:numberWidth] {
			n = 10*n + int(digit-'0')
		}
	}
	return n - firstNumber
}

func (m *mqttBus) Close() {
	for _, c := range m.conns {
		c.NetConn().Close()
	}
	m.running.Wait()
}
