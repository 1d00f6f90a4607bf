// Quakewatch prints strong earthquakes as they are published. The token is used at its first start,
// to make the folder desk:
//
//	WEIR_TOKEN=$(weir invite desk --subscribe quake) go run ./examples/quakewatch
//
// Later starts need no token.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"

	"github.com/weir-relay/weir/client"
)

type quake struct {
	Mag   float64 `json:"mag"`
	Place string  `json:"place"`
}

func main() {
	if err := run(); err != nil && !errors.Is(err, context.Canceled) {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	c, err := connect(ctx, client.Config{Home: "desk"})
	if err != nil {
		return err
	}
	defer c.Close()
	for q, err := range client.Receive[quake](ctx, c, "quake", "mag >= 4.5") {
		switch {
		case err == nil:
			fmt.Println(q.Mag, q.Place)
		case errors.Is(err, client.ErrGap), errors.Is(err, client.ErrDecode):
			log.Print(err)
		default:
			return err
		}
	}
	return nil
}

func connect(ctx context.Context, cfg client.Config) (*client.Client, error) {
	if token := os.Getenv("WEIR_TOKEN"); token != "" {
		return client.Enroll(ctx, token, cfg)
	}
	return client.Dial(ctx, cfg)
}
