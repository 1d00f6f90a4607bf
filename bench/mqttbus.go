package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"

	"github.com/weir-relay/weir/bench/internal/mqtt"
	"github.com/weir-relay/weir/cmd/weir/load"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/async"
)

// An mqttBus is a load.Bus. It sends a JSON object in place of each event of the load, and gives the
// event back to the load when the object arrives unchanged.
type mqttBus struct {
	server *mqttServer
	logins []mqtt.Login // that are not yet in use
	qos    byte
	window int // of a publisher's messages in flight

	messages   []mqttMessage // by the number in each
	publishers int
	conns      []*mqtt.Conn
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

func (m *mqttBus) connect(ctx context.Context) (*mqtt.Conn, error) {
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
	topic, random := fmt.Append(nil, eventType, "/", m.publishers), rand.New(rand.NewPCG(uint64(m.publishers), 1))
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
		packet = mqtt.Message{Topic: topic, Payload: own[sent%len(own)].payload, QoS: m.qos}.Append(packet[:0], uint16(1+sent%0xffff))
		sent++
		return send(packet)
	}, nil
}

func takeAcks(c *mqtt.Conn, unacked <-chan struct{}) error {
	for {
		if err := c.AwaitAck(); err != nil {
			return err
		}
		if len(unacked) == 0 {
			return errors.New("a publisher got an ack that it did not wait for")
		}
		<-unacked
	}
}

// sender writes a lone message at once, and otherwise all that queue during a write together.
func (m *mqttBus) sender(ctx context.Context, c *mqtt.Conn) func(packet []byte) error {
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
		err = c.Subscribe(eventType+"/#", m.qos)
	}
	if err != nil {
		return err
	}
	m.running.Go(func() {
		fail(c.Receive(func(got mqtt.Message) {
			n := numberOf(got.Payload)
			if n >= 0 && n < len(m.messages) && got.QoS == m.qos && bytes.Equal(got.Payload, m.messages[n].payload) {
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
