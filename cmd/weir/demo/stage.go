package demo

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay"
)

const anyPort = "127.0.0.1:0"

// The places of the relays, which are linked in this order.
const (
	north = iota // has the publishers, and asks south's blacklist
	snoop        // carries all that goes between the others
	south        // has the subscribers
)

var relayNames = [...]string{north: "north", snoop: "snoop", south: "south"}

// A stage is a site with three relays in this process.
type stage struct {
	site      *Organisation
	nodes     []Node
	listeners []net.Listener
	serving   errgroup.Group
	stop      context.CancelFunc
}

// open starts the relays. The stage must be closed, also after an error.
func (s *stage) open(amend func(relay string, p *policies.Policy)) (err error) {
	var ctx context.Context
	ctx, s.stop = context.WithCancel(context.Background())
	var ports, webs []net.Listener
	for _, name := range relayNames {
		port, portErr := s.listen()
		web, webErr := s.listen()
		if err := errors.Join(portErr, webErr); err != nil {
			return err
		}
		ports, webs = append(ports, port), append(webs, web)
		s.nodes = append(s.nodes, Node{Name: name, Address: port.Addr().String(), HTTP: web.Addr().String()})
	}
	if s.site, err = NewOrganisation(s.nodes[north].Address); err != nil {
		return err
	}
	for place := south; place >= north; place-- {
		r, err := s.newRelay(place, amend)
		if err != nil {
			return fmt.Errorf("starting the relay %s: %w", relayNames[place], err)
		}
		r.EnableConsole(webs[place].Addr().(*net.TCPAddr))
		web := &http.Server{Handler: r.Handler(), ReadHeaderTimeout: 10 * time.Second}
		s.serving.Go(func() error { defer web.Close(); return r.Serve(ctx, ports[place]) })
		s.serving.Go(func() error { _ = web.Serve(webs[place]); return nil }) // it ends by being closed
	}
	return nil
}

func (s *stage) listen() (net.Listener, error) {
	ln, err := net.Listen("tcp", anyPort)
	if err != nil {
		return nil, fmt.Errorf("%w; the demo needs free ports on 127.0.0.1", err)
	}
	s.listeners = append(s.listeners, ln)
	return ln, nil
}

// newRelay needs the relays further south to have been made.
func (s *stage) newRelay(place int, amend func(string, *policies.Policy)) (_ *relay.Relay, err error) {
	node := &s.nodes[place]
	cfg := relay.Config{Unlock: relay.Unlock{AgeIdentity: s.site.AgeIdentity}}
	if cfg.Home, err = s.site.RelayHome(node.Name); err != nil {
		return nil, err
	}
	if place != south {
		cfg.Peers = []string{s.nodes[place+1].Address}
	}
	zoneServer := ""
	if place == north {
		zoneServer = s.nodes[south].DNS
	}
	if cfg.Policy, err = policies.Parse("demo", []byte(Policy(zoneServer, ""))); err != nil {
		return nil, err
	}
	if amend != nil {
		amend(node.Name, cfg.Policy)
	}
	r, err := relay.New(cfg)
	if err != nil {
		return nil, err
	}
	zones, err := r.ListenDNS(anyPort)
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	node.DNS = zones.String()
	return r, nil
}

// close removes the folder last, since Windows keeps files that are open.
func (s *stage) close() error {
	s.stop()
	err := s.serving.Wait()
	for _, ln := range s.listeners {
		ln.Close()
	}
	if s.site != nil {
		err = errors.Join(err, s.site.Close())
	}
	return err
}
