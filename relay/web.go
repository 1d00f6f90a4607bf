package relay

import (
	"context"

	"github.com/weir-relay/weir/relay/internal/conn"
	"github.com/weir-relay/weir/relay/internal/web"
)

// serveWeb serves the web port, if it is on, until ctx ends.
func (r *Relay) serveWeb(ctx context.Context, sessions chan<- *conn.Local) error {
	if r.ports.web == nil {
		return nil
	}
	return web.Serve(ctx, r.ports.web, web.Setup{
		TLS: r.ports.tls, Authority: r.authority, Devices: r.devices, Gate: r.gate, Lists: r.lists, Quota: &r.quota, Monitor: r.monitor,
		Sessions: sessions, MQTT: r.mqtt.ServeConn,
	})
}
