package demo

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/weir-relay/weir/cmd/weir/serve"
	"github.com/weir-relay/weir/identity/home"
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
	org     *Organisation
	nodes   []Node
	serving errgroup.Group
	stop    context.CancelFunc
}

// open starts the relays. They must be closed, also after an error.
func (s *relayGroup) open(editPolicy func(relay string, p *policies.Policy)) (err error) {
	var ctx context.Context
	ctx, s.stop = context.WithCancel(context.Background())
	if s.org, err = NewOrganisation(); err != nil {
		return err
	}
	s.nodes = make([]Node, len(relayNames))
	for position := south; position >= north; position-- {
		if err := s.start(ctx, position, editPolicy); err != nil {
			return fmt.Errorf("starting the relay %s: %w", relayNames[position], err)
		}
	}
	return s.org.home.RecordRun(home.Run{Address: s.nodes[north].Address})
}

// start needs the relays further south to have started.
func (s *relayGroup) start(ctx context.Context, position int, editPolicy func(string, *policies.Policy)) (err error) {
	name := relayNames[position]
	cfg := relay.Config{Unlock: relay.Unlock{AgeIdentity: s.org.AgeIdentity}}
	if cfg.Home, err = s.org.RelayHome(name); err != nil {
		return err
	}
	if position != south {
		cfg.Peers = []string{s.nodes[position+1].Address}
	}
	zoneServer := ""
	if position == north {
		zoneServer = s.nodes[south].DNS
	}
	if cfg.Policy, err = policies.Parse("demo", []byte(Policy(zoneServer, ""))); err != nil {
		return err
	}
	if editPolicy != nil {
		editPolicy(name, cfg.Policy)
	}
	r, err := relay.New(cfg)
	if err != nil {
		return err
	}
	zones, err := r.ListenDNS(anyPort)
	if err != nil {
		return errors.Join(err, r.Close())
	}
	ports, err := serve.Listen(anyPort, anyPort)
	if err != nil {
		return errors.Join(err, r.Close())
	}
	ports.Start(ctx, &s.serving, r)
	s.nodes[position] = Node{name, ports.Clients.Addr().String(), ports.HTTP.Addr().String(), zones.String()}
	return nil
}

// close removes the folder last, since Windows keeps files that are open.
func (s *relayGroup) close() error {
	s.stop()
	err := s.serving.Wait()
	if s.org != nil {
		err = errors.Join(err, s.org.Close())
	}
	return err
}
