package main

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
)

func peersCommand(g *globals) *cobra.Command {
	return withSession(g, &cobra.Command{
		Use:   "peers",
		Short: "List the relay's links to other relays",
		Long: `List the relay's links to other relays. A link is "up" once it can carry events.
TYPES are those that both ends are granted. RELAYS counts those that are reached
through the link, and SENT and RECEIVED count events. PURPOSE is why the link exists:
peer and join for those flags, ring, bridge or chord for one that the relay has chosen,
and "their" before one of those if only the other relay asks for it.
Problems follow the table: why a link is not up, which relays are cut off,
and what either end has refused.`,
		Example: "  weir peers\n  weir peers --json",
	}, func(s *session, _ []string) error {
		peers, err := call(s, admin.Peers, admin.None{})
		if err != nil {
			return err
		}
		err = printTable(g, peers, "NAME STATE ADDRESS VERSION TYPES PRIVACY RELAYS SENT RECEIVED PURPOSE ID", func(p admin.Peer) []string {
			id := p.Peer
			if p.Name == "" {
				id = ""
			}
			return []string{
				p.Name, p.State, p.Address, p.Version, strings.Join(p.Types, ","), p.Privacy,
				strconv.Itoa(p.Relays), strconv.FormatInt(p.Sent, 10), strconv.FormatInt(p.Received, 10), strings.ReplaceAll(p.Purpose, " ", ":"), id,
			}
		})
		if err != nil || g.json {
			return err
		}
		for _, p := range peers {
			for _, line := range linkProblems(p) {
				fmt.Println(printable(peerLabel(p) + ": " + line))
			}
		}
		return nil
	})
}

// peerLabel gives more than the name, since `weir init` calls every relay "relay".
func peerLabel(p admin.Peer) string {
	if p.Name == "" {
		return p.Address
	}
	return p.Name + " at " + p.Address
}

// checkLinks sums up a relay's links, of which there must be some.
func checkLinks(peers []admin.Peer) finding {
	var up, cutOff int
	for _, p := range peers {
		cutOff += len(p.CutOff)
		if p.State == admin.PeerUp {
			up++
		}
	}
	switch {
	case cutOff > 0:
		return found("links", checkWarned, "%d of %d up, and relays beyond are cut off; `weir peers` names them", up, len(peers))
	case up < len(peers):
		return found("links", checkWarned, "%d of %d up; `weir peers` says why", up, len(peers))
	}
	return found("links", checkPassed, "%d of %d up", up, len(peers))
}

func linkProblems(p admin.Peer) (lines []string) {
	if p.Why != "" {
		lines = append(lines, p.Why)
	}
	if len(p.CutOff) > 0 {
		lines = append(lines, "these relays were behind it, and are cut off: "+strings.Join(p.CutOff, ", "))
	}
	if p.Alarms > 0 {
		lines = append(lines, fmt.Sprintf("routes avoid this link, since audited events did not come over it (alarms: %d)", p.Alarms))
	}
	if p.Dropped > 0 {
		lines = append(lines, fmt.Sprintf("it read too slowly, and lost %s; raise mesh.queue if that comes in bursts", events(p.Dropped)))
	}
	for _, t := range p.TheyRefused {
		lines = append(lines, "it refused "+tally(t))
	}
	for _, t := range p.WeRefused {
		lines = append(lines, "we refused "+tally(t))
	}
	return lines
}

func tally(t wire.Tally) string {
	what := plural(t.Count, "message", "messages")
	if t.Events > 0 {
		what = events(t.Events)
	}
	return fmt.Sprintf("%s as %s; the latest: %s", what, t.Reason, t.Message)
}

func routesCommand(g *globals) *cobra.Command {
	return withSession(g, &cobra.Command{
		Use:   "routes",
		Short: "List the filters that neighbouring relays have sent",
		Long: `List the filters that neighbouring relays have sent. They are coarse on purpose, and
come only for what has been advertised toward the neighbour, so the list is empty
while nobody on this side publishes.`,
		Example: "  weir routes\n  weir routes --json",
	}, func(s *session, _ []string) error {
		return callTable(s, admin.Routes, admin.None{}, "PEER TYPE FILTER", func(r admin.Route) []string {
			return []string{fmt.Sprintf("%s (%.8s)", r.Name, r.Peer), r.Type, cmp.Or(r.Filter, "TRUE")}
		})
	})
}
