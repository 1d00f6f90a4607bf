package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/weir-relay/weir/bench/internal/mqtt"
	"github.com/weir-relay/weir/internal/async"
)

const (
	meterType    = "meter"
	meterReaders = 2 * relays
	gapTopic     = "$weir/gaps"
	retainEvery  = 10 // readings

	measureEvery = 200 * time.Millisecond // a meter looks whether a reading is due
	meterStays   = time.Minute
	awayFor      = 2 * time.Second
)

// devices are the MQTT clients. The device numbered n is at the relay n%relays. Those
// numbered from 0 to 4, from 10 to 14 and so on use QoS 1 and a stored session.
type devices struct {
	*traffic
	tls       *tls.Config
	passwords map[string]string
}

func addDevices(t *traffic, meters int) (*devices, error) {
	d := &devices{traffic: t, tls: &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS13}, passwords: map[string]string{}}
	for _, home := range t.mesh.homes {
		authority, err := os.ReadFile(filepath.Join(home, "ca.pem"))
		if err != nil {
			return nil, err
		}
		d.tls.RootCAs.AppendCertsFromPEM(authority)
	}
	return d, errors.Join(d.add("meter", meters, "--publish", meterType), d.add("reader", meterReaders, "--subscribe", meterType, "--wide"))
}

// add uses an invite, since only one relay has the issuer's key.
func (d *devices) add(kind string, count int, terms ...string) error {
	token, err := d.mesh.command(d.life, 0, "", append([]string{"invite", kind, "--uses", fmt.Sprint(count)}, terms...)...)
	if err != nil {
		return err
	}
	for i := range relays {
		var names strings.Builder
		for n := i; n < count; n += relays {
			fmt.Fprintln(&names, deviceName(kind, n))
		}
		out, err := d.mesh.command(d.life, i, names.String(), "device", "add", "--from", "-", "--token", strings.TrimSpace(string(token)))
		if err != nil {
			return err
		}
		for line := range strings.Lines(string(out)) {
			name, password, _ := strings.Cut(strings.TrimSpace(line), "\t")
			d.passwords[name] = password
		}
	}
	return nil
}

func deviceName(kind string, number int) string { return fmt.Sprint(kind, "-n", number) }

func qosOf(m *member) byte { return byte(1 - m.number/relays%2) }

// comeAndGo runs stay on one connection after another until ctx ends. It fails if the relay forgets a stored session.
func (d *devices) comeAndGo(ctx context.Context, m *member, kind string, mean time.Duration, stay func(visit context.Context, conn *mqtt.Conn, resumed bool) error) error {
	name, stored := deviceName(kind, m.number), qosOf(m) == 1
	for visits := 0; visits == 0 || async.Sleep(ctx, m.around(awayFor)); visits++ {
		conn, resumed, err := d.dial(m, name, stored)
		if err != nil {
			return err
		}
		d.counts[deviceConnections].Add(1)
		if resumed {
			d.counts[sessionsResumed].Add(1)
		}
		if stored && visits > 0 && !resumed {
			err = errors.New("the relay has forgotten its session")
		} else {
			visit, cancel := context.WithTimeout(ctx, m.around(mean))
			err = stay(visit, conn, resumed)
			cancel()
		}
		if err := errors.Join(err, conn.NetConn().Close()); err != nil {
			return err
		}
	}
	return nil
}

// dial tries again, as devices and native clients do, since a handshake can time out on a busy machine.
func (d *devices) dial(m *member, name string, stored bool) (_ *mqtt.Conn, resumed bool, _ error) {
	ctx, cancel := context.WithTimeout(d.life, stepTimeout)
	defer cancel()
	for {
		conn, resumed, err := mqtt.Dial(ctx, d.mesh.mqtt[m.number%relays], d.tls, mqtt.Login{Name: name, Password: d.passwords[name]}, stored)
		if err == nil {
			return conn, resumed, nil
		}
		d.counts[refusalsWaitedOut].Add(1)
		if !async.Sleep(ctx, awayFor) {
			return nil, false, fmt.Errorf("connecting: %w", err)
		}
	}
}

// measure publishes under a topic level that names the meter's relay.
func (d *devices) measure(m *member) error {
	topic, n := fmt.Appendf(nil, "%s/%d/%s", meterType, m.number%relays, deviceName("meter", m.number)), 0
	return d.comeAndGo(d.posting, m, "meter", meterStays, func(visit context.Context, conn *mqtt.Conn, _ bool) error {
		m.ready()
		for async.Sleep(visit, m.around(measureEvery)) {
			for range m.due() {
				payload := fmt.Appendf(nil, `{"n":%d,"volts":%.1f}`, n, 230+2*m.random.NormFloat64())
				if err := d.send(conn, mqtt.Message{Topic: topic, Payload: payload, QoS: qosOf(m), Retain: qosOf(m) == 1 && n%retainEvery == 0}); err != nil {
					return err
				}
				n++
			}
		}
		return nil
	})
}

func (d *devices) send(conn *mqtt.Conn, reading mqtt.Message) error {
	if err := conn.SetDeadline(time.Now().Add(stepTimeout)); err != nil {
		return err
	}
	if _, err := conn.Write(reading.Append(nil, 1)); err != nil {
		return err
	}
	if reading.QoS == 0 {
		d.counts[readingsSent].Add(1)
		return nil
	}
	if err := conn.AwaitAck(); err != nil {
		return err
	}
	d.counts[readingsAcked].Add(1)
	d.readings.ack(readingKey(reading))
	return nil
}

func readingKey(m mqtt.Message) string { return string(m.Topic) + string(m.Payload) }

// read takes the readings of the relay two links away.
func (d *devices) read(m *member) error {
	filter := fmt.Sprintf("%s/%d/#", meterType, (m.number+2)%relays)
	return d.comeAndGo(d.life, m, "reader", resumeEvery, func(visit context.Context, conn *mqtt.Conn, resumed bool) error {
		if !resumed {
			if err := errors.Join(conn.Subscribe(gapTopic, 0), conn.Subscribe(filter, qosOf(m))); err != nil {
				return err
			}
		}
		m.ready()
		defer context.AfterFunc(visit, func() { _ = conn.SetDeadline(time.Now()) })() // it fails only if conn is closed
		err := conn.Receive(func(got mqtt.Message) {
			switch {
			case string(got.Topic) == gapTopic && qosOf(m) == 1:
				d.readings.gap()
			case string(got.Topic) == gapTopic:
				d.counts[liveGaps].Add(1)
			case got.QoS == 1:
				d.readings.arrive(readingKey(got))
			case got.Retain:
				d.counts[readingsRetained].Add(1)
			default:
				d.counts[readingsLive].Add(1)
			}
		})
		if visit.Err() != nil {
			return nil
		}
		return err
	})
}
