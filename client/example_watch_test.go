package client_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"filippo.io/age"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/relay/relaytest"
)

func ExampleClient_Watch() {
	ctx := context.Background()
	r := relaytest.New()
	defer r.Close()
	sensor, desk := r.Client("sensor"), r.Client("desk")
	const aftershock = "(mag >= 5) FOLLOWED BY (mag BETWEEN 3 AND 5) WITHIN 1h BY place"
	w := must(desk.Watch(ctx, "quake", aftershock, client.WatchOptions{Tolerance: 100 * time.Millisecond}))

	for _, q := range []Quake{{5.1, "Ridge"}, {4, "Lake"}, {3.9, "Ridge"}} {
		must(sensor.SendValue(ctx, "quake", q))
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

func ExampleClient_Watch_absence() {
	ctx := context.Background()
	r := relaytest.New()
	defer r.Close()
	const quiet = "() NOT FOLLOWED BY () WITHIN 50ms BY station"
	w := must(r.Client("desk").Watch(ctx, "gauge", quiet, client.WatchOptions{Tolerance: 10 * time.Millisecond}))

	must(r.Client("gauge").SendValue(ctx, "gauge", map[string]any{"station": "mill", "level": 1.4}))

	for match, err := range w.All(ctx) {
		if err != nil {
			log.Print(err)
			continue
		}
		fmt.Println("nothing since", match[0].Event)
		break
	}
	// Output: nothing since {"level":1.4,"station":"mill"}
}

func ExampleSealer() {
	ctx := context.Background()
	r := relaytest.New()
	defer r.Close()
	sensor, desk := r.Client("sensor"), r.Client("desk")
	key := must(age.GenerateX25519Identity()) // the reader's, which no relay has
	strong := must(desk.Subscribe(ctx, "quake", "mag >= 4.5"))

	sealer := must(sensor.NewSealer(client.Sealing{Recipients: []age.Recipient{key.Recipient()}, Seal: []string{"place"}}))
	e := must(event.Marshal(Quake{5.1, "Halcyon Ridge"}))
	must(sensor.Send(ctx, "quake", must(sealer.Seal("quake", e))))

	m := must(strong.Next(ctx))
	fmt.Println(m.Event)
	fmt.Println(must(client.NewOpener(key).Open(m)))
	// Output:
	// {"mag":5.1}
	// {"mag":5.1,"place":"Halcyon Ridge"}
}
