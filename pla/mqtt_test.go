package pla_test

import (
	"testing"

	"github.com/weir-relay/weir/pla"
)

func TestAStreamSaysHowItsMQTTMessagesWerePublished(t *testing.T) {
	for _, want := range []pla.MQTT{{}, {QoS: 1, Session: [6]byte{1, 2, 3, 4, 5, 6}}, {QoS: 2, Retain: true}, {Retain: true, Clear: true}} {
		id := want.NewStream()
		if got, ok := id.MQTT(); !ok || got != want || id.HasRequests() || id == want.NewStream() {
			t.Errorf("the stream %x of %+v gives %+v, %v", id, want, got, ok)
		}
	}
	for _, id := range []pla.StreamID{{}, pla.StreamID{}.ForRequests(), pla.MQTT{QoS: 3}.NewStream()} {
		if _, ok := id.MQTT(); ok {
			t.Errorf("%x is taken for a stream of MQTT messages", id)
		}
	}
}
