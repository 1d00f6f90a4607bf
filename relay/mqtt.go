package relay

import (
	"context"
	"crypto/tls"
	"net"

	"golang.org/x/sync/errgroup"

	"github.com/weir-relay/weir/relay/internal/mqtt"
)

func (r *Relay) newMQTT() *mqtt.Server {
	return mqtt.New(mqtt.Setup{
		Authority: r.authority, Devices: r.devices, Lists: r.lists, Gate: r.gate,
		Broker: r.broker, Subscriptions: r.subscriptions, Durable: r.durable, Journal: r.journal, Retention: r.retention, Sessions: r.mqttSessions, Groups: r.groups,
		Clients: &r.clients, Quota: &r.quota, Recorder: r.recorder, Reporter: r.reporter(), Log: r.monitor.Log,
	})
}

// serveMQTT starts what serves the MQTT ports that are on.
func (r *Relay) serveMQTT(ctx context.Context, serving *errgroup.Group) {
	serve := func(ln net.Listener, config *tls.Config) {
		if ln != nil {
			serving.Go(func() error { return r.mqtt.Serve(ctx, ln, config) })
		}
	}
	serve(r.ports.mqtt, r.ports.tls)
	serve(r.ports.mqttPlain, nil)
	serving.Go(func() error { r.mqtt.Run(ctx); return nil })
}
