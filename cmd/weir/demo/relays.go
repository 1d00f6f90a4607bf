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

// The positions of the relays, which are linked in this order.
const (
	north = iota // has the publishers, and asks south's blacklist
	snoop        // carries all that goes between the others
	south        // has the subscribers
)

var relayNames = [...]string{north: "north", snoop: "snoop", south: "south"}

// A relayGroup is an organisation with three relays in this process.
type relayGroup struct {
	org       *Organisation
	nodes     []Node
	listeners []net.Listener
	serving   errgroup.Group
	stop      context.CancelFunc
}

// open starts the relays. They must be closed, also after an error.
func (s *relayGroup) open(editPolicy func(relay string, p *policies.Policy)) (err error) {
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
	if s.org, err = NewOrganisation(s.nodes[north].Address); err != nil {
		return err
	}
	for position := south; position >= north; position-- {
		r, err := s.newRelay(position, editPolicy)
		if err != nil {
			return fmt.Errorf("starting the relay %s: %w", relayNames[position], err)
		}
		r.EnableConsole(webs[position].Addr().(*net.TCPAddr))
		web := &http.Server{Handler: r.Handler(), ReadHeaderTimeout: 10 * time.Second}
		s.serving.Go(func() error { defer web.Close(); return r.Serve(ctx, ports[position]) })
		s.serving.Go(func() error { _ = web.Serve(webs[position]); return nil }) // it ends by being closed
	}
	return nil
}

func (s *relayGroup) listen() (net.Listener, error) {
	ln, err := net.Listen("tcp", anyPort)
	if err != nil {
		return nil, fmt.Errorf("%w; the demo needs free ports on 127.0.0.1", err)
	}
	s.listeners = append(s.listeners, ln)
	return ln, nil
}

// newRelay needs the relays further south to have been made.
func (s *relayGroup) newRelay(position int, editPolicy func(string, *policies.Policy)) (_ *relay.Relay, err error) {
	node := &s.nodes[position]
	cfg := relay.Config{Unlock: relay.Unlock{AgeIdentity: s.org.AgeIdentity}}
	if cfg.Home, err = s.org.RelayHome(node.Name); err != nil {
		return nil, err
	}
	if position != south {
		cfg.Peers = []string{s.nodes[position+1].Address}
	}
	zoneServer := ""
	if position == north {
		zoneServer = s.nodes[south].DNS
	}
	if cfg.Policy, err = policies.Parse("demo", []byte(Policy(zoneServer, ""))); err != nil {
		return nil, err
	}
	if editPolicy != nil {
		editPolicy(node.Name, cfg.Policy)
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
func (s *relayGroup) close() error {
	s.stop()
	err := s.serving.Wait()
	for _, ln := range s.listeners {
		ln.Close()
	}
	if s.org != nil {
		err = errors.Join(err, s.org.Close())
	}
	return err
}
