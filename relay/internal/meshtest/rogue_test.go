package meshtest

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/rawclient"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/topology"
)

// A rogue has a relay's credential and speaks the link protocol. Left alone it pings and
// answers syncs, and otherwise sends only what a test tells it to.
type rogue struct {
	w    *world
	id   *identity.Identity
	at   *node
	conn *tls.Conn
	out  chan []byte
	done chan struct{}
	sent uint64 // leaves of routes

	mu     sync.Mutex
	silent bool // it answers no sync
	heard  []frame
}

// intrude links a new rogue to n, and names that link in its link state.
func (n *node) intrude() *rogue {
	n.w.t.Helper()
	r, err := n.link(n.w.relayID("rogue"))
	tb.Check(n.w.t, err)
	r.notify("", linkState(r.id, n.id()))
	settle()
	n.wantPeer("rogue", admin.PeerUp, "")
	return r
}

func (n *node) link(id *identity.Identity) (*rogue, error) {
	raw, err := n.Network.Dial(tb.Context(n.w.t), "")
	tb.Check(n.w.t, err)
	n.w.t.Cleanup(func() { raw.Close() })
	r := &rogue{w: n.w, id: id, at: n, out: make(chan []byte, 4096), done: make(chan struct{})}
	conn := wire.NewConn(raw, tlsOf(id), tls.Client)
	if _, _, err = wire.ReadHello(conn); err == nil {
		_, err = wire.SendHello(conn, &wire.Hello{Credential: id.Credential.String(), Link: &wire.LinkOffer{Version: wire.LinkVersion, Run: rand.Text()}})
	}
	if err != nil {
		raw.Close()
		return nil, err
	}
	r.conn = conn.Conn
	n.w.running.Go(r.read)
	n.w.running.Go(r.write)
	return r, nil
}

func (r *rogue) read() {
	defer close(r.done)
	defer r.conn.NetConn().Close()
	for {
		kind, body, err := wire.ReadFrame(r.conn, wire.MaxBody)
		if err != nil {
			return
		}
		r.mu.Lock()
		r.heard = append(r.heard, frame{at: time.Now(), kind: kind, body: body})
		answers := kind == wire.KindSync && !r.silent
		r.mu.Unlock()
		if answers {
			r.send(wire.KindSynced, body)
		}
	}
}

func (r *rogue) write() {
	for {
		next := wire.AppendFrame(nil, wire.KindPing)
		select {
		case <-r.done:
			return
		case next = <-r.out:
		case <-time.After(time.Second):
		}
		_, _ = r.conn.Write(next) // the reader sees it fail too
	}
}

func (r *rogue) send(kind wire.Kind, parts ...[]byte) {
	select {
	case r.out <- wire.AppendFrame(nil, kind, parts...):
	case <-r.done:
	}
}

func (r *rogue) self() identity.ID { return r.id.Credential.ID() }

// root is that of the trees which it uses.
func (r *rogue) root() topology.RootTag { return topology.TagOf(r.id.Credential.Root()) }

func (r *rogue) got(kind wire.Kind) []frame {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.heard), func(f frame) bool { return f.kind != kind })
}

// overheard returns the packets of events that it has been sent.
func (r *rogue) overheard() (packets [][]byte) {
	for _, f := range r.got(wire.KindDeliver) {
		packets = append(packets, f.body[len(pla.StreamID{}):])
	}
	return packets
}

// asked returns every filter that it has been sent.
func (r *rogue) asked() (filters []string) {
	for _, c := range changesIn(r.w, r.got(wire.KindRoutes)) {
		if c.op == wire.OpSet {
			filters = append(filters, c.text)
		}
	}
	return filters
}

type change struct {
	at   time.Time
	op   byte
	text string
}

// changesIn returns the filters that frames of routes set and withdraw.
func changesIn(w *world, frames []frame) (changes []change) {
	for _, f := range frames {
		var p pla.Packet
		tb.Check(w.t, p.Parse(f.body))
		for _, leaf := range p.Leaves {
			if op := leaf.Data[0]; op == wire.OpSet || op == wire.OpWithdraw {
				changes = append(changes, change{f.at, op, string(leaf.Data[1:])})
			}
		}
	}
	return changes
}

func (r *rogue) notify(family string, n *wire.Notice) {
	text := func(s string) []byte { return append(binary.AppendUvarint(nil, uint64(len(s))), s...) }
	if family != "" {
		family = string(new(r.root())[:]) + family
	}
	r.send(wire.KindNotice, text(family), text(n.Chain), n.Packet)
}

func (r *rogue) deliver(publisher *identity.Identity, packets ...[]byte) {
	subject := subjectOf("quake")
	r.send(wire.KindCredential, []byte(publisher.Credential.String()))
	for _, packet := range packets {
		r.send(wire.KindDeliver, subject[:], packet)
	}
}

func subjectOf(family string) pla.StreamID {
	sum := sha256.Sum256([]byte(family))
	return pla.StreamID(sum[:])
}

// routesHeader is that of its next change of routes.
func (r *rogue) routesHeader() pla.Header {
	h := rawclient.Header(r.id, r.at.id(), "quake")
	h.Kind, h.Stream, h.First = pla.KindRoutes, r.root(), r.sent
	return h
}

func (r *rogue) route(op byte, filters ...string) {
	for some := range slices.Chunk(filters, pla.MaxLeaves) {
		var leaves [][]byte
		for _, text := range some {
			leaves = append(leaves, append([]byte{op}, text...))
		}
		r.send(wire.KindRoutes, rawclient.SignLeaves(r.id.Key, r.routesHeader(), leaves...))
		r.sent += uint64(len(some))
	}
}

// host makes it the ingress of a new publisher, and returns the header of a stream.
func (r *rogue) host(publisher *identity.Identity) pla.Header {
	r.notify("quake", advertisement(publisher, r.self(), "quake", ""))
	settle()
	return rawclient.Header(publisher, r.self(), "quake")
}

// wantBlamed fails unless it has been cut off and listed for that reason, and stays out.
func (r *rogue) wantBlamed(reason wire.Reason, text string) {
	t := r.w.t
	t.Helper()
	settle()
	closes := r.got(wire.KindClose)
	if len(closes) != 1 {
		t.Fatalf("it was not cut off: %+v", r.at.peer("rogue"))
	}
	if told, _ := errors.AsType[*wire.Refusal](wire.ParseClose(closes[0].body)); told.Reason != reason || !strings.Contains(told.Message, text) {
		t.Fatalf("it was told %v, want %s (%s)", told, reason, text)
	}
	r.at.wantPeer("rogue", admin.PeerRefused, text)
	d := r.at.why(r.id)
	if d.Standing != "listed" || len(d.Findings) != 1 || d.Findings[0].List != admin.BlamedList || !strings.Contains(d.Findings[0].Reason, text) || d.Findings[0].Undo == "" {
		t.Fatalf("why says %+v, want it listed (%s)", d, text)
	}
	_, err := r.at.link(r.id)
	if again, _ := errors.AsType[*wire.Refusal](err); again == nil || again.Reason != wire.Listed {
		t.Fatalf("linking again gave %v", err)
	}
}

// wantSpared fails unless it is still linked and not listed.
func (r *rogue) wantSpared() {
	r.w.t.Helper()
	settle()
	r.at.wantPeer("rogue", admin.PeerUp, "")
	if d := r.at.why(r.id); d.Standing != "clean" {
		r.w.t.Fatalf("why says %+v", d)
	}
}

// wantIgnored is wantSpared for one that has had something refused, and has been told so.
func (r *rogue) wantIgnored(reason wire.Reason, text string) wire.Tally {
	r.w.t.Helper()
	settle()
	r.wantSpared()
	tally := wantTally(r.w.t, r.at.peer("rogue").WeRefused, reason, text)
	if !slices.ContainsFunc(r.got(wire.KindReport), func(f frame) bool { return strings.Contains(string(f.body), text) }) {
		r.w.t.Fatalf("it had no report of %+v", tally)
	}
	return tally
}
