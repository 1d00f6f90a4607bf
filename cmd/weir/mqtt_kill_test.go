package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	v3 "github.com/eclipse/paho.mqtt.golang/packets"
)

// A steadyClient keeps its side of a session through lost connections, as MQTT 3.1.1 asks.
// It publishes numbers to its own topic, and counts those that come back by another session.
type steadyClient struct {
	name, password, address string
	qos                     byte

	mu           sync.Mutex
	publishing   bool
	next         int
	inFlight     map[uint16]*steadyMessage
	acknowledged int
	subscribed   bool
	unreleased   map[uint16]bool
	heard        map[int]int
	faults       []string
}

type steadyMessage struct {
	number   int
	received bool
}

func (c *steadyClient) keep(ctx context.Context, clientID string, begin func(net.Conn, bool), handle func(net.Conn, v3.ControlPacket)) {
	for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		conn, err := net.Dial("tcp", c.address)
		if err != nil {
			continue
		}
		stop := context.AfterFunc(ctx, func() { conn.Close() })
		connect := v3.NewControlPacket(v3.Connect).(*v3.ConnectPacket)
		connect.ProtocolName, connect.ProtocolVersion, connect.ClientIdentifier = "MQTT", 4, fmt.Sprint(clientID, c.qos)
		connect.UsernameFlag, connect.Username, connect.PasswordFlag, connect.Password = true, c.name, true, []byte(c.password)
		_ = connect.Write(conn) // a failure shows in the next read, as for every write
		in := bufio.NewReader(conn)
		for p, err := v3.ReadPacket(in); err == nil; p, err = v3.ReadPacket(in) {
			c.mu.Lock()
			if connack, ok := p.(*v3.ConnackPacket); ok && connack.ReturnCode == 0 {
				begin(conn, connack.SessionPresent)
			} else {
				handle(conn, p)
			}
			c.mu.Unlock()
		}
		stop()
		conn.Close()
	}
}

func writeAck(conn net.Conn, first byte, id uint16) {
	_, _ = conn.Write([]byte{first, 2, byte(id >> 8), byte(id)})
}

func (c *steadyClient) send(conn net.Conn, id uint16, again bool) {
	if c.inFlight[id].received {
		writeAck(conn, v3.Pubrel<<4|2, id)
		return
	}
	p := v3.NewControlPacket(v3.Publish).(*v3.PublishPacket)
	p.Qos, p.Dup, p.MessageID, p.TopicName, p.Payload = c.qos, again, id, fmt.Sprint("load/", c.qos), strconv.AppendInt(nil, int64(c.inFlight[id].number), 10)
	_ = p.Write(conn)
}

// publish uses each of a few ids again at once, so that a session that remembers one too long loses a message.
func (c *steadyClient) publish(ctx context.Context) {
	fill := func(conn net.Conn) {
		for id := uint16(1); id <= 16 && c.publishing; id++ {
			if c.inFlight[id] == nil {
				c.inFlight[id], c.next = &steadyMessage{number: c.next}, c.next+1
				c.send(conn, id, false)
			}
		}
	}
	c.keep(ctx, "publisher", func(conn net.Conn, _ bool) {
		for _, id := range slices.SortedFunc(maps.Keys(c.inFlight), func(a, b uint16) int { return cmp.Compare(c.inFlight[a].number, c.inFlight[b].number) }) {
			c.send(conn, id, true)
		}
		fill(conn)
	}, func(conn net.Conn, p v3.ControlPacket) {
		switch id := p.Details().MessageID; p.(type) {
		case *v3.PubrecPacket:
			c.inFlight[id].received = true
			c.send(conn, id, false)
		case *v3.PubackPacket, *v3.PubcompPacket:
			delete(c.inFlight, id)
			c.acknowledged++
			fill(conn)
		}
	})
}

func (c *steadyClient) subscribe(ctx context.Context) {
	c.keep(ctx, "subscriber", func(conn net.Conn, present bool) {
		if c.subscribed && !present {
			c.faults = append(c.faults, "the session is gone")
		} else if !c.subscribed {
			p := v3.NewControlPacket(v3.Subscribe).(*v3.SubscribePacket)
			p.MessageID, p.Topics, p.Qoss = 1, []string{fmt.Sprint("load/", c.qos)}, []byte{c.qos}
			_ = p.Write(conn)
		}
	}, func(conn net.Conn, p v3.ControlPacket) {
		switch p := p.(type) {
		case *v3.SubackPacket:
			c.subscribed = true
		case *v3.PubrelPacket:
			delete(c.unreleased, p.MessageID)
			writeAck(conn, v3.Pubcomp<<4, p.MessageID)
		case *v3.PublishPacket:
			if number, _ := strconv.Atoi(string(p.Payload)); !c.unreleased[p.MessageID] {
				c.heard[number]++
			}
			if p.Qos == 1 {
				writeAck(conn, v3.Puback<<4, p.MessageID)
			} else {
				c.unreleased[p.MessageID] = true
				writeAck(conn, v3.Pubrec<<4, p.MessageID)
			}
		}
	})
}

func (c *steadyClient) await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for end := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
		c.mu.Lock()
		ok, state := done(), fmt.Sprintf("%d published, %d acknowledged, %d heard", c.next, c.acknowledged, len(c.heard))
		c.mu.Unlock()
		if ok {
			return
		} else if time.Now().After(end) {
			t.Fatalf("QoS %d waited in vain for %s: %s", c.qos, what, state)
		}
	}
}

func TestMQTTLosesNothingAndQoS2RepeatsNothingAsTheRelayIsKilled(t *testing.T) {
	t.Parallel()
	u, m, port := newUser(t), &member{home: "r", address: reserve(t, 190)}, reserve(t, 191)
	u.run("weir", "init", "--home", m.home)
	u.serve(m, "--mqtt-plain", port)
	password := strings.TrimSpace(u.run("weir", "device", "add", "load", "--home", m.home, "--publish", "load", "--subscribe", "load", "--wide", "--rate", "5000"))

	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var clients []*steadyClient
	for qos := range byte(2) {
		c := &steadyClient{name: "load", password: password, address: port, qos: qos + 1, publishing: true}
		c.inFlight, c.unreleased, c.heard = map[uint16]*steadyMessage{}, map[uint16]bool{}, map[int]int{}
		running.Go(func() { c.subscribe(ctx) })
		c.await(t, "its subscription", func() bool { return c.subscribed })
		running.Go(func() { c.publish(ctx) })
		clients = append(clients, c)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range *kills {
		for _, c := range clients {
			goal := -1
			c.await(t, "progress", func() bool {
				if goal < 0 {
					goal = len(c.heard) + 1 + random.IntN(200)
				}
				return len(c.heard) >= goal
			})
		}
		m.kill()
		u.serve(m, "--mqtt-plain", port)
	}
	for _, c := range clients {
		c.await(t, "every message", func() bool {
			c.publishing = false
			return len(c.inFlight) == 0 && len(c.heard) == c.next
		})
	}
	stop()
	running.Wait()
	for _, c := range clients {
		repeats := 0
		for times := range maps.Values(c.heard) {
			repeats += times - 1
		}
		t.Logf("QoS %d, %d kills: %d messages, %d repeats", c.qos, *kills, c.next, repeats)
		if len(c.faults) > 0 || c.qos == 2 && repeats > 0 {
			t.Errorf("QoS %d has %d repeats, and the faults %q", c.qos, repeats, c.faults)
		}
	}
}
