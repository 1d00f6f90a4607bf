package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/relay/relaytest"
)

type Quake struct {
	Mag   float64 `json:"mag"`
	Place string  `json:"place,omitempty"`
}

func Example() {
	ctx := context.Background()
	r := relaytest.New() // in a test, relaytest.Start(t)
	defer r.Close()
	// With a home made by `weir issue`, this is client.Dial(ctx, client.Config{Home: "desk"}).
	sensor, desk := r.Client("sensor"), r.Client("desk")

	strong := client.Receive[Quake](ctx, desk, "quake", "mag >= 4.5")
	for _, q := range []Quake{{Mag: 1.2}, {Mag: 5.1, Place: "Halcyon Ridge"}} {
		if err := sensor.PublishValue(ctx, "quake", q); err != nil {
			log.Print(err)
		}
	}
	for q, err := range strong {
		if err != nil {
			log.Print(err) // a gap, an event of another shape, or why the subscription is over
			continue
		}
		fmt.Println(q.Place, q.Mag)
		break
	}
	// Output: Halcyon Ridge 5.1
}

func ExampleEnroll() {
	ctx := context.Background()
	r := relaytest.New()
	defer r.Close()
	token := r.Token("buoy", relaytest.Publish("quake")) // as from `weir invite buoy --publish quake`

	c := must(client.Enroll(ctx, token, client.Config{})) // with a Home, the identity outlasts the program
	defer c.Close()
	fmt.Println(c.Credential().Name(), c.PublishValue(ctx, "quake", Quake{Mag: 3}))
	// Output: buoy <nil>
}

// A durable name goes on after what was acknowledged.
func ExampleClient_Follow() {
	ctx := context.Background()
	r := relaytest.New(relaytest.Retain("quake"))
	defer r.Close()
	sensor, desk := r.Client("sensor"), r.Client("desk")
	must(sensor.SendValue(ctx, "quake", Quake{5.1, "Ridge"}))
	must(sensor.SendValue(ctx, "quake", Quake{6, "Lake"}))

	for range 2 {
		sub := must(desk.Follow(ctx, "quake", "mag >= 4.5", client.From{Durable: "pager", Since: time.Hour}))
		m := must(sub.Next(ctx))
		var q Quake
		if err := errors.Join(m.Decode(&q), sub.Ack(), sub.Close()); err != nil {
			log.Print(err)
		}
		fmt.Println(m.Publisher.Name(), q.Place)
	}
	// Output:
	// sensor Ridge
	// sensor Lake
}

// SendValue does not wait, so events that queue together share one signature.
func ExampleClient_SendValue() {
	ctx := context.Background()
	r := relaytest.New()
	defer r.Close()
	c := r.Client("sensor", relaytest.Publish("quake: mag < 10"))

	var receipts []client.Receipt
	for _, mag := range []float64{2.5, 11, 3} {
		receipts = append(receipts, must(c.SendValue(ctx, "quake", Quake{Mag: mag})))
	}
	for i, receipt := range receipts {
		switch err := receipt.Wait(ctx); {
		case err == nil:
			fmt.Println(i, "admitted")
		case errors.Is(err, client.ErrNotGranted):
			fmt.Println(i, "outside the grant")
		default:
			log.Print(err)
		}
	}
	// Output:
	// 0 admitted
	// 1 outside the grant
	// 2 admitted
}

func ExampleClient_Report() {
	ctx := context.Background()
	r := relaytest.New()
	defer r.Close()
	desk := r.Client("desk")
	strong := must(desk.Subscribe(ctx, "quake", "mag > 6"))
	must(r.Client("spammer").SendValue(ctx, "quake", Quake{7, "see bargain.example"}))

	m := must(strong.Next(ctx))
	if strings.Contains(m.Event.Get("place").Text(), "bargain.example") {
		ctx, cancel := context.WithTimeout(ctx, 30*time.Second) // the publisher's relay may be out of reach
		defer cancel()
		fmt.Println("reported", m.Publisher.Name(), desk.Report(ctx, m))
	}
	// Output: reported spammer <nil>
}

func ExampleVerifier() {
	ctx := context.Background()
	r := relaytest.New()
	defer r.Close()
	sub := must(r.Client("desk").Subscribe(ctx, "quake", "mag > 6"))
	must(r.Client("sensor").SendValue(ctx, "quake", Quake{Mag: 6.3}))
	line := must(must(sub.Next(ctx)).MarshalJSON())
	r.Stop()

	m := must(must(client.OpenVerifier(r.Config("desk").Home)).Verify(line))
	fmt.Println(m.Publisher.Name(), m.Type, m.Event)
	// Output: sensor quake {"mag":6.3}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
