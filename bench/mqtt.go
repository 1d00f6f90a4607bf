package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir-relay/weir/bench/internal/mqtt"
	"github.com/weir-relay/weir/cmd/weir/load"
	"github.com/weir-relay/weir/internal/async"
)

func (b *bench) mqtt() ([]row, error) {
	return b.compareMQTT("mqtt", 0, load.Plan{Publishers: 1, Subscribers: 1, InFlight: inFlight})
}

func (b *bench) mqttFanout() ([]row, error) {
	return b.compareMQTT("mqtt-fanout", 0, load.Plan{Publishers: 1, Subscribers: 100, InFlight: 1024})
}

func (b *bench) mqttDevices() ([]row, error) {
	return b.compareMQTT("mqtt-devices", 0, load.Plan{Publishers: max(1, b.devices/10), Subscribers: 1, InFlight: 1})
}

func (b *bench) mqttQoS1() ([]row, error) {
	return b.compareMQTT("mqtt-qos1", 1, load.Plan{Publishers: 1, Subscribers: 1, InFlight: 1024})
}

func (b *bench) compareMQTT(name string, qos byte, plan load.Plan) ([]row, error) {
	plan.Size, plan.Duration = eventSize, b.duration
	run := func(s *mqttServer) ([]float64, error) {
		publishers, subscribers := newLogins("sensor", plan.Publishers), newLogins("reader", plan.Subscribers)
		if err := errors.Join(s.admit(publishers, false), s.admit(subscribers, true)); err != nil {
			return nil, err
		}
		ctx, fail := context.WithCancelCause(b.ctx)
		defer fail(nil)
		r, err := load.Run(ctx, &mqttBus{server: s, logins: slices.Concat(publishers, subscribers), qos: qos, window: plan.InFlight, fail: fail}, plan)
		return []float64{float64(plan.Subscribers) * r.PerSecond()}, err
	}
	sides, err := b.alternate(b.rounds, b.againstMQTT(mqttRelay, run), b.againstMQTT(mosquitto, run))
	if err != nil {
		return nil, err
	}
	return []row{higherIsBetter(name, "deliveries/s", sides[0][0], sides[1][0])}, nil
}

// mqttIdle measures a server's resident memory for each idle device, and how soon all are back after a restart.
func (b *bench) mqttIdle() ([]row, error) {
	hold := func(kind string, persistent bool) trial {
		return b.againstMQTT(kind, func(s *mqttServer) ([]float64, error) { return b.holdDevices(s, persistent) })
	}
	sides, err := b.alternate(1, hold(mqttRelay, false), hold(mosquitto, false), hold(mqttRelay, true), hold(mosquitto, true))
	if err != nil {
		return nil, err
	}
	return []row{
		lowerIsBetter("mqtt-idle", "KiB", sides[0][0], sides[1][0]),
		lowerIsBetter("mqtt-idle-stored", "KiB", sides[2][0], sides[3][0]), lowerIsBetter("mqtt-idle-return", "s", sides[2][1], sides[3][1]),
	}, nil
}

func (b *bench) holdDevices(s *mqttServer, persistent bool) ([]float64, error) {
	logins, conns := newLogins("sensor", b.devices), make([]*mqtt.Conn, b.devices)
	closeAll := func() {
		for _, c := range conns {
			if c != nil {
				c.NetConn().Close()
			}
		}
	}
	defer closeAll()
	before, err := s.memory()
	if err := errors.Join(err, s.admit(logins, false), s.stop(), s.start()); err != nil { // the devices' records count, and not the work of adding them
		return nil, err
	}
	err = forEach(b.ctx, b.devices, 64, func(ctx context.Context, n int) (err error) {
		if conns[n], _, err = s.dial(ctx, logins[n], persistent); err != nil {
			return err
		}
		return conns[n].Subscribe(fmt.Sprint(eventType, "/", n), 1)
	})
	if err != nil {
		return nil, err
	}
	after, err := s.memory()
	each := (after - before) / float64(b.devices) / 1024
	if err != nil || !persistent {
		return []float64{each}, err
	}

	stopErr := s.stop()
	closeAll()
	began := time.Now()
	if err := errors.Join(stopErr, s.start()); err != nil {
		return nil, err
	}
	err = forEach(b.ctx, b.devices, b.devices, func(ctx context.Context, n int) (err error) {
		conns[n], err = s.resume(ctx, logins[n])
		return err
	})
	return []float64{each, time.Since(began).Seconds()}, err
}

// resume tries about once a second, as devices do, until it has its session back.
func (s *mqttServer) resume(ctx context.Context, login mqtt.Login) (*mqtt.Conn, error) {
	for began := time.Now(); ; {
		c, resumed, err := s.dial(ctx, login, true)
		switch {
		case err == nil && !resumed:
			return c, fmt.Errorf("the session of %s did not outlast the restart", login.Name)
		case err == nil, time.Since(began) > 5*time.Minute, !async.Sleep(ctx, time.Second/2+rand.N(time.Second)):
			return c, err
		}
	}
}

func forEach(ctx context.Context, count, atOnce int, do func(ctx context.Context, n int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for n := range count {
		group.Go(func() error { return do(ctx, n) })
	}
	return group.Wait()
}
