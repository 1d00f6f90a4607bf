package relay_test

import (
	"context"
	"fmt"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/rawclient"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay"
)

// filterShapes give the type and the ith filter of a set that takes in little of the traffic of [startLinked].
var filterShapes = []struct {
	name string
	nth  func(i int) (eventType, text string)
}{
	{"equalities", func(i int) (string, string) { return "quake", fmt.Sprintf("n = %d", 50+i) }},
	{"ranges", func(i int) (string, string) { return "quake", fmt.Sprintf("n BETWEEN %d AND %d", 50+2*i, 51+2*i) }},
	{"thresholds", func(i int) (string, string) {
		return "quake", [...]string{fmt.Sprintf("n > %d", 50+i), fmt.Sprintf("n < %d", -i)}[i%2]
	}},
	{"attributes", func(i int) (string, string) {
		return "quake", fmt.Sprintf("of = 'quake' AND n > %d AND depth < %d", i%64, i/64)
	}},
	{"prefixes", func(i int) (string, string) { return "quake", fmt.Sprintf("of LIKE 'q%d/%%'", i) }},
	{"subtypes", func(i int) (string, string) { return fmt.Sprintf("quake.s%d", i), "n > 50" }},
}

// startLinked returns a relay that has traffic to measure shares by, and a neighbour with
// publishers and a subscriber of its own, to which filters are therefore sent.
func startLinked(b *testing.B) *tb.Bed {
	const policy = "blackhole.max_advertised_share = 0.9\nfloodwatch.mode = \"off\""
	org := tb.NewOrganisation(b)
	grants := []tb.Option{tb.Publish("*"), tb.Subscribe("*"), tb.Wide, tb.Role(identity.RoleRelay)}
	far := org.Start(org.Issue("far", grants...), tb.Loopback(), policy, relay.New)
	near := org.Start(org.Issue("near", grants...), tb.Loopback(), policy, func(cfg relay.Config) (*relay.Relay, error) {
		cfg.Peers = []string{"far.test:7460"}
		cfg.Dial = func(ctx context.Context, _, _ string) (net.Conn, error) { return far.Network.Dial(ctx, "") }
		return relay.New(cfg)
	})
	far.Raw(org.Issue("sensor", tb.Publish("quake"), tb.Wide), "quake")
	watcher := far.Watch("quake")
	for range 3 {
		feeder := near.Raw(org.Issue("feeder", tb.Publish("quake"), tb.Wide), "quake")
		for range 10 {
			feeder.Publish(feeder.Header("quake"), tb.Count(0, 100)...)
		}
	}
	for crossed := false; !crossed; {
		ctx, cancel := context.WithTimeout(b.Context(), 100*time.Millisecond)
		probe := near.Raw(org.Issue("probe", tb.Publish("quake"), tb.Wide), "quake")
		probe.Publish(probe.Header("quake"), tb.Count(0, 1)...)
		_, err := watcher.Next(ctx)
		crossed = err == nil
		cancel()
	}
	return near
}

// BenchmarkManyFilters times one identity that sets many filters and then withdraws them.
func BenchmarkManyFilters(b *testing.B) {
	for name, kind := range map[string]pla.Kind{"subscribe": pla.KindSubscription, "advertise": pla.KindAdvertisement} {
		for _, shape := range filterShapes {
			for _, filters := range []int{410, 4096} {
				b.Run(fmt.Sprintf("%s/%s/%d", name, shape.name, filters), func(b *testing.B) {
					bed := startLinked(b)
					var setting, withdrawing time.Duration
					for b.Loop() {
						r := bed.Raw(bed.Issue("many", tb.Subscribe("*"), tb.Publish("*")))
						headers, began := make([]pla.Header, filters), time.Now()
						for i := range headers {
							eventType, text := shape.nth(i)
							headers[i] = r.Header(eventType)
							headers[i].Kind = kind
							if refusal := r.Change(headers[i], wire.OpSet, text); refusal != nil {
								b.Fatal(refusal)
							}
						}
						setting += time.Since(began)
						began = time.Now()
						for _, h := range headers {
							h.First++
							if refusal := r.Change(h, wire.OpWithdraw, ""); refusal != nil {
								b.Fatal(refusal)
							}
						}
						withdrawing += time.Since(began)
					}
					b.ReportMetric(float64(setting.Microseconds())/float64(b.N*filters), "µs/set")
					b.ReportMetric(float64(withdrawing.Microseconds())/float64(b.N*filters), "µs/withdrawal")
				})
			}
		}
	}
}

// BenchmarkEightPublishers is for -mutexprofile: publishers of different types should share no lock.
func BenchmarkEightPublishers(b *testing.B) {
	for _, identities := range []int{8, 1} {
		b.Run(fmt.Sprintf("identities=%d", identities), func(b *testing.B) {
			bed := tb.Start(b, tb.Loopback(), "")
			id, events := bed.Issue("publisher", tb.Publish("*")), tb.Count(0, 4)
			var publishers sync.WaitGroup
			for i := range 8 {
				if i < identities {
					id = bed.Issue("publisher", tb.Publish("*"))
				}
				eventType := fmt.Sprint("type", i)
				r, reader := bed.Raw(id, eventType), bed.Raw(bed.Issue("reader", tb.Subscribe("*")))
				if refusal := reader.Claim(pla.KindSubscription, eventType, "n > 100"); refusal != nil {
					b.Fatal(refusal)
				}
				publishers.Go(func() {
					h := r.Header(eventType)
					for range b.N {
						h.Time = time.Now()
						r.Post(0, rawclient.Sign(r.Identity.Key, h, events...))
						h.First = r.Ack().Next
					}
				})
			}
			publishers.Wait()
		})
	}
}
