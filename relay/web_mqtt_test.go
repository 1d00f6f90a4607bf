package relay_test

import (
	"context"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"
	v5 "github.com/eclipse/paho.golang/packets"

	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/relay"
)

// webSockets is a network whose connections are WebSockets to a web port.
type webSockets struct {
	tb.Network
	port webPort
}

func (n webSockets) Dial(ctx context.Context, _ string) (net.Conn, error) {
	//nolint:bodyclose // the library does
	ws, _, err := websocket.Dial(ctx, "wss://relay.test:8443/mqtt", &websocket.DialOptions{HTTPClient: n.port.client(), Subprotocols: []string{"mqtt"}})
	if err != nil {
		return nil, err
	}
	return websocket.NetConn(context.Background(), ws, websocket.MessageBinary), nil
}

func TestMQTTOverWebSocket(t *testing.T) {
	w := startWebPort(t, tb.Loopback, "", relay.New)
	b := &mqttBed{Bed: w.Bed, t: t, port: webSockets{port: w}, passwords: map[string]string{}}
	b.addDevices(wideTerms, "sensor", "site")
	sensor, site := b.connect("sensor"), b.connect("site").subscribe("b/#", 0)

	// Packets may span frames, and share them.
	two := append(encodePacket(&v5.Publish{Topic: "b/x", Payload: []byte("1")}), encodePacket(&v5.Publish{Topic: "b/x", Payload: []byte("2")})...)
	for _, frame := range [][]byte{two[:1], {}, two[1 : len(two)-3], two[len(two)-3:]} {
		_, err := sensor.conn.Write(frame)
		tb.Check(t, err)
	}
	site.take("b/x 1 0", "b/x 2 0")

	token := func(terms string) string {
		return w.want(200, "POST /tokens", terms, bearer(b.passwords["site"])).member("token")
	}
	b.passwords["page"] = token(`{"type": "a", "filter": "n > 1"}`)
	sensor.tryPublish(&v5.Publish{Topic: "a/low", Payload: []byte(`{"n":0}`), QoS: 1, Retain: true})
	sensor.tryPublish(&v5.Publish{Topic: "a/high", Payload: []byte(`{"n":2}`), QoS: 1, Retain: true})
	page := b.connect("page", lasting(60)) // with the client id of the site, which keeps its session
	if expiry := page.connack.Properties.SessionExpiryInterval; expiry == nil || *expiry != 0 {
		t.Error("a token got a stored session")
	}
	for _, filter := range []string{"b/#", "$share/g/a/#"} {
		if code := page.trySubscribe(nil, v5.SubOptions{Topic: filter}).Reasons[0]; code != v5.SubackNotauthorized {
			t.Errorf("%s is answered with %#x", filter, code)
		}
	}
	page.subscribe("#", 0).take(`a/high {"n":2} 0 retained`)
	sensor.publish("b/x", `{"n":3}`, 1)
	sensor.publish("a/x", `{"n":1}`, 1)
	sensor.publish("a/x", `{"n":4}`, 1)
	page.take(`a/x {"n":4} 0`)
	site.take(`b/x {"n":3} 0`)
	page.send(&v5.Publish{Topic: "a/x", Payload: []byte(`{"n":5}`)})
	page.ended(v5.DisconnectNotAuthorized, "only reads")
	if code := b.try("page", withWill("a/gone", 0)).connack.ReasonCode; code != v5.ConnackNotAuthorized {
		t.Errorf("a token's will is answered with %#x", code)
	}

	// The relay ends a connection by its read deadline, and still says why.
	b.connect("sensor")
	sensor.ended(v5.DisconnectSessionTakenOver, "")
}

func TestAnMQTTConnectionEndsWithItsToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		plain := tb.Memory() // a WebSocket's close would hold up the virtual clock
		w := startWebPort(t, tb.Memory, "", func(cfg relay.Config) (*relay.Relay, error) {
			cfg.MQTTPlain = plain.Listen(t)
			return relay.NewWithoutStore(cfg)
		})
		token := w.want(200, "POST /tokens?ttl=30s", "", bearer(w.device("site"))).member("token")
		b := &mqttBed{Bed: w.Bed, t: t, port: plain, passwords: map[string]string{"page": token}}
		page, began := b.connect("page"), time.Now()
		page.ended(v5.DisconnectNotAuthorized, "the token has ended")
		if lasted := time.Since(began); lasted < 29*time.Second || lasted > 32*time.Second {
			t.Errorf("the connection lasted %v", lasted)
		}
	})
}
