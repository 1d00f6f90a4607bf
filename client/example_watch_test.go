package client_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"filippo.io/age"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/event"
)

func ExampleClient_Watch() {
	ctx := context.Background()
	site := startSite()
	defer site.stop()
	desk := must(client.Dial(ctx, site.config("desk")))
	defer desk.Close()
	const aftershock = "(mag >= 5) FOLLOWED BY (mag BETWEEN 3 AND 5) WITHIN 1h BY place"
	w := must(desk.Watch(ctx, "quake", aftershock, client.WatchOptions{Tolerance: 100 * time.Millisecond}))

	sensor := must(client.Dial(ctx, site.config("sensor")))
	defer sensor.Close()
	for _, text := range []string{`{"mag": 5.1, "place": "Ridge"}`, `{"mag": 4, "place": "Lake"}`, `{"mag": 3.9, "place": "Ridge"}`} {
		must(sensor.Send(ctx, "quake", must(event.ParseJSON([]byte(text)))))
	}

	for match, err := range w.All(ctx) {
		if err != nil {
			log.Print(err) // a gap, or the reason that the subscription is over
			continue
		}
		fmt.Println(match[0].Event, match[1].Event)
		break
	}
	// Output: {"mag":5.1,"place":"Ridge"} {"mag":3.9,"place":"Ridge"}
}

func ExampleSealer() {
	ctx := context.Background()
	site := startSite()
	defer site.stop()
	key := must(age.GenerateX25519Identity())
	desk := must(client.Dial(ctx, site.config("desk")))
	defer desk.Close()
	strong := must(desk.Subscribe(ctx, "quake", "mag >= 4.5"))

	sensor := must(client.Dial(ctx, site.config("sensor")))
	defer sensor.Close()
	sealer := must(sensor.NewSealer(client.Sealing{Recipients: []age.Recipient{key.Recipient()}, Seal: []string{"place"}}))
	e := must(event.ParseJSON([]byte(`{"place": "Halcyon Ridge", "mag": 5.1}`)))
	must(sensor.Send(ctx, "quake", must(sealer.Seal("quake", e))))

	m := must(strong.Next(ctx))
	fmt.Println(m.Event)
	fmt.Println(must(client.NewOpener(key).Open(m)))
	// Output:
	// {"mag":5.1}
	// {"place":"Halcyon Ridge","mag":5.1}
}
