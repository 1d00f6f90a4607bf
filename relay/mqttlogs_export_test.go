package relay

import "github.com/weir-relay/weir/relay/internal/durable"

// Durable is for tests that read the logs as an MQTT session does.
func (r *Relay) Durable() *durable.Service { return r.durable }
