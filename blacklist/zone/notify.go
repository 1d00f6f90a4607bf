package zone

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/miekg/dns"

	"github.com/weir-relay/weir/blacklist/internal/dnstext"
	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/internal/async"
)

const (
	// notifyRound is how long an answer is awaited, and the least time between
	// two notifications, so that a run of bans brings few transfers.
	notifyRound = time.Second
	notifyTries = 5
)

// A notification tells one secondary that one zone has changed.
type notification struct {
	key    *key
	server string
	zone   lists.Zone
}

// keepNotifying sends notifications at the start and for each new serial, from the address that is served.
func (s *Server) keepNotifying(ctx context.Context, local netip.Addr) {
	changes, notified := s.setup.Lists.Watch(), s.setup.Lists.Serial()
	pending, tries := s.notifications(), 0
	for {
		if serial := s.setup.Lists.Serial(); serial != notified {
			notified, pending, tries = serial, s.notifications(), 0
		}
		if len(pending) == 0 {
			select {
			case <-changes:
				continue
			case <-ctx.Done():
				return
			}
		}
		next := time.Now().Add(notifyRound)
		tries++
		pending = s.notifyAll(ctx, local, pending, tries == notifyTries)
		if !async.Sleep(ctx, time.Until(next)) {
			return
		}
	}
}

func (s *Server) notifications() []notification {
	var all []notification
	for _, k := range s.keys.all() {
		for _, server := range k.Notify {
			for _, zone := range k.Zones {
				all = append(all, notification{k, dnstext.WithPort(server), lists.Zone(zone)})
			}
		}
	}
	return all
}

// notifyAll returns the notifications to try again.
func (s *Server) notifyAll(ctx context.Context, local netip.Addr, notifications []notification, last bool) (again []notification) {
	errs := make([]error, len(notifications))
	var wg sync.WaitGroup
	for i, n := range notifications {
		wg.Go(func() { errs[i] = s.notify(ctx, local, n) })
	}
	wg.Wait()
	for i, n := range notifications {
		switch {
		case errs[i] == nil || ctx.Err() != nil:
		case last:
			s.setup.Log.Warn("a secondary did not accept NOTIFY; it will learn of the change when it next asks", "server", n.server, "zone", n.zone, "cause", errs[i])
		default:
			again = append(again, n)
		}
	}
	return again
}

func (s *Server) notify(ctx context.Context, local netip.Addr, n notification) error {
	z := zoneOf(s.setup.Policy.Load(), n.zone)
	m := new(dns.Msg).SetNotify(z.origin)
	m.Answer = []dns.RR{z.soa(z.origin, s.setup.Lists.Serial())}
	m.SetTsig(dns.CanonicalName(n.key.Name), dns.Fqdn(n.key.Algorithm), fudge, time.Now().Unix())
	client := dns.Client{TsigProvider: &s.keys, Timeout: notifyRound, Dialer: &net.Dialer{Timeout: notifyRound}}
	if local.IsValid() && !local.IsUnspecified() {
		client.Dialer.LocalAddr = net.UDPAddrFromAddrPort(netip.AddrPortFrom(local, 0))
	}
	reply, _, err := client.ExchangeContext(ctx, m, n.server)
	if err == nil && reply.Rcode != dns.RcodeSuccess {
		return errors.New("it answered " + dns.RcodeToString[reply.Rcode])
	}
	return err
}
