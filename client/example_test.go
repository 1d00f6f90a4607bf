package client_test

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"log"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/relay"
)

func Example() {
	ctx := context.Background()
	site := startSite()
	defer site.stop()

	// With a home made by `weir issue`, this is client.Config{Home: "desk"}.
	desk := must(client.Dial(ctx, site.config("desk")))
	defer desk.Close()
	strong := must(desk.Subscribe(ctx, "quake", "mag >= 4.5"))

	sensor := must(client.Dial(ctx, site.config("sensor")))
	defer sensor.Close()
	for _, text := range []string{`{"mag": 1.2}`, `{"mag": 5.1, "place": "Halcyon Ridge"}`} {
		if err := sensor.Publish(ctx, "quake", must(event.ParseJSON([]byte(text)))); err != nil {
			log.Print(err)
		}
	}

	for m, err := range strong.All(ctx) {
		if err != nil {
			log.Print(err) // a gap, or the reason that the subscription is over
			continue
		}
		fmt.Println(m.Publisher.Name(), m.Event.Get("place").Text(), m.Event.Get("mag"))
		break
	}
	// Output: sensor Halcyon Ridge 5.1
}

// Send does not wait, so events that queue together share one signature.
func ExampleClient_Send() {
	ctx := context.Background()
	site := startSite()
	defer site.stop()
	c := must(client.Dial(ctx, site.config("sensor")))
	defer c.Close()

	var receipts []client.Receipt
	for _, mag := range []float64{2.5, 11, 3} {
		e := must(event.New(map[string]event.Value{"mag": event.Float(mag)}))
		receipts = append(receipts, must(c.Send(ctx, "quake", e)))
	}
	for i, r := range receipts {
		switch err := r.Wait(ctx); {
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
	site := startSite()
	defer site.stop()
	desk := must(client.Dial(ctx, site.config("desk")))
	defer desk.Close()
	strong := must(desk.Subscribe(ctx, "quake", "mag > 6"))
	spammer := must(client.Dial(ctx, site.config("spammer")))
	defer spammer.Close()
	must(spammer.Send(ctx, "quake", must(event.ParseJSON([]byte(`{"mag": 7, "place": "see bargain.example"}`)))))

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
	site := startSite()
	c := must(client.Dial(ctx, site.config("sensor")))
	sub := must(c.Subscribe(ctx, "quake", "mag > 6"))
	must(c.Send(ctx, "quake", must(event.ParseJSON([]byte(`{"mag": 6.3}`)))))
	line := must(must(sub.Next(ctx)).MarshalJSON())
	c.Close()
	site.stop()

	m := must(client.NewVerifier(site.roots).Verify(line))
	fmt.Println(m.Publisher.Name(), m.Type, m.Event)
	// Output: sensor quake {"mag":6.3}
}

// A site is a root and an embedded relay, with keys that live only in memory.
type site struct {
	root    ed25519.PrivateKey
	roots   identity.Roots
	address string
	stop    func()
}

func startSite() *site {
	public, root, err := ed25519.GenerateKey(nil)
	ln := must(net.Listen("tcp", "127.0.0.1:0"))
	s := &site{root: must(root, err), roots: identity.NewRoots(public), address: ln.Addr().String()}
	r := must(relay.New(relay.Config{Identity: s.issue(identity.Claims{Name: "relay", Roles: []identity.Role{identity.RoleRelay}})}))
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := r.Serve(ctx, ln); err != nil {
			log.Fatal(err)
		}
	})
	s.stop = func() { cancel(); serving.Wait() }
	return s
}

func (s *site) config(name string) client.Config {
	return client.Config{Relay: s.address, Identity: s.issue(identity.Claims{
		Name:      name,
		Publish:   []identity.Grant{must(identity.ParseGrant("quake: mag < 10"))},
		Subscribe: []identity.Grant{{Type: "quake"}},
	})}
}

func (s *site) issue(claims identity.Claims) *identity.Identity {
	public, key, err := ed25519.GenerateKey(nil)
	claims.Expires = time.Now().Add(time.Hour)
	return &identity.Identity{Key: must(key, err), Credential: must(identity.IssueFromRoot(s.root, public, claims)), Roots: s.roots}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
