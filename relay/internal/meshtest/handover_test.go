package meshtest

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/rawclient"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/mesh"
	"github.com/weir-relay/weir/relay/internal/topology"
)

const retainQuakes = `type = [{name = "quake", retain = "24h"}]`

// A handover is a stored subscription at a relay, and a log that lies behind a rogue. The
// test signs for the log's relay. Its batch n has the stamp base+n+1 and the event n.
type handover struct {
	*rogue
	origin, publisher *identity.Identity
	stream            pla.Header
	base              int64
	sub               *client.Subscription
}

func newHandover(w *world) *handover {
	h := &handover{rogue: w.storing("a", retainQuakes).intrude(), origin: w.relayID("origin"), publisher: w.party("publisher", tb.Publish("quake"))}
	h.stream, h.base = rawclient.Header(h.publisher, h.origin.Credential.ID(), "quake"), time.Now().Add(-time.Minute).UnixNano()
	h.notify("", linkState(h.id, h.at.id(), h.origin.Credential.ID()))
	h.keepLog(h.self())
	var err error
	h.sub, err = h.at.Dial(w.party("reader", tb.Subscribe("*"), tb.Wide)).Follow(tb.Context(w.t), "quake", "", client.From{Since: time.Hour})
	tb.Check(w.t, err)
	time.Sleep(time.Second)
	h.post(h.answer(h.origin, h.origin, false, 0, fmt.Appendf(nil, `{"run":"a","asked":"%d","logs":[{"type":"quake","id":"AQAAAAAAAAA=","end":"%d"}]}`, time.Now().UnixNano(), h.base+1000)))
	time.Sleep(time.Second)
	return h
}

// keepLog announces the log, and its relay's links.
func (h *handover) keepLog(peers ...identity.ID) {
	state, err := topology.ParseState(linkState(h.origin, peers...).Body)
	tb.Check(h.w.t, err)
	state.Logs.Types = []topology.Log{{Type: "quake", Retained: true}}
	h.notify("", sign(h.origin, stateHeader(h.origin, pla.KindLinkState, "*", 10*time.Minute), state.Encode()))
	settle()
}

func prefixed(b []byte) []byte { return append(binary.AppendUvarint(nil, uint64(len(b))), b...) }

// lastFetch returns the subject of the last one for a page or else an index, and the stamp that it asks to go on from.
func (r *rogue) lastFetch(ofPage bool) (pla.StreamID, int64) {
	r.w.t.Helper()
	for _, frame := range slices.Backward(r.got(wire.KindDatagram)) {
		size, n := binary.Uvarint(frame.body)
		fetch, err := wire.ParseNotice("", frame.body[n+int(size):])
		tb.Check(r.w.t, err)
		var request struct {
			Log   string `json:"log"`
			After int64  `json:"after,string"`
		}
		tb.Check(r.w.t, json.Unmarshal(fetch.Body[1+int(fetch.Body[0])*len(identity.ID{}):], &request))
		if (request.Log != "") == ofPage {
			return fetch.Stream, request.After
		}
	}
	r.w.t.Fatal("it has been sent no fetch")
	return pla.StreamID{}, 0
}

func (h *handover) packet(n int) []byte {
	header := h.stream
	header.First = uint64(n)
	return rawclient.Sign(h.publisher.Key, header, tb.Count(n, n+1)...)
}

func (h *handover) batch(n int, packet []byte) []byte {
	b := binary.BigEndian.AppendUint64([]byte{1}, uint64(h.base)+uint64(n)+1)
	b = binary.BigEndian.AppendUint64(b, uint64(h.base+int64(n))*uint64(min(n, 1)))
	return append(prefixed(slices.Concat(b, []byte{0}, prefixed([]byte(h.publisher.Credential.String())), prefixed(packet))), 0)
}

func (h *handover) page(first, end int) []byte {
	page := []byte{0}
	for n := first; n < end; n++ {
		page = append(page, h.batch(n, h.packet(n))...)
	}
	return page
}

// part returns one of an answer to the last fetch of a page, which is to pass from a relay through r.
func (r *rogue) part(signer, from *identity.Identity, seq uint64, text []byte) *wire.Notice {
	return r.answer(signer, from, true, seq, text)
}

func (r *rogue) answer(signer, from *identity.Identity, ofPage bool, seq uint64, text []byte) *wire.Notice {
	way := slices.Compact([]identity.ID{from.Credential.ID(), r.self(), r.at.id()})
	body := []byte{byte(len(way))}
	for _, id := range way {
		body = append(body, id[:]...)
	}
	header := stateHeader(signer, pla.KindPage, "quake", time.Minute)
	header.Stream, _ = r.lastFetch(ofPage)
	header.Ingress, header.First = r.at.id(), seq
	return sign(signer, header, append(body, text...))
}

func (r *rogue) post(datagrams ...*wire.Notice) {
	for _, l := range datagrams {
		r.send(wire.KindDatagram, prefixed([]byte(l.Chain)), l.Packet)
	}
}

func (h *handover) honest(page []byte) *wire.Notice { return h.part(h.origin, h.origin, 0, page) }

// want fails unless just these events come within a second. It returns the text of any gaps that last.
func (h *handover) want(want ...int) (gaps string) {
	h.w.t.Helper()
	ctx, cancel := context.WithTimeout(h.w.t.Context(), time.Second)
	defer cancel()
	var got []int
	for m, err := range h.sub.All(ctx) {
		if gap, ok := errors.AsType[*client.Gap](err); ok && !gap.Delayed {
			gaps += err.Error()
		} else if err == nil {
			got = append(got, int(m.Event.Get("n").Int()))
		}
	}
	if !slices.Equal(got, want) {
		h.w.t.Fatalf("got %v, want %v; gaps: %s", got, want, gaps)
	}
	return gaps
}

func TestARelayBetweenCanOnlyDelayStoredEvents(t *testing.T) {
	simulateAlone(t, func(t *testing.T, w *world) {
		h := newHandover(w)
		old := h.honest(h.page(0, 2))
		h.post(old, old)
		gaps := h.want(0, 1)

		// Each trick would repeat the first events, or hide the next and deliver a later one.
		for i, trick := range []func(n int){
			func(int) { time.Sleep(4 * time.Second) },
			func(int) { h.post(old) },
			func(n int) { h.post(h.part(h.id, h.id, 0, h.page(n+1, n+2))) },
			func(n int) { h.post(h.part(h.origin, h.origin, 1, h.page(n+1, n+2))) }, // a page's tail alone
			func(n int) { // or its head
				h.post(h.part(h.origin, h.origin, 0, h.page(n+1, n+400)[:mesh.MaxDatagram]))
				time.Sleep(4 * time.Second)
			},
		} {
			n := 2 + i
			trick(n)
			gaps += h.want()
			if _, after := h.lastFetch(true); after != h.base+int64(n) {
				t.Fatalf("after trick %d, it asks for what follows batch %d", i, after-h.base-1)
			}
			h.post(h.honest(h.page(n, n+1)))
			gaps += h.want(n)
		}
		if gaps != "" {
			t.Error(gaps)
		}
		w.wantNobodyPunished()
	})
}

func TestAForgedPageIsBlamedAndAnotherWayIsTaken(t *testing.T) {
	for reason, forge := range map[wire.Reason]func(*handover) *wire.Notice{
		wire.Malformed: func(h *handover) *wire.Notice { return h.part(h.id, h.origin, 0, h.page(1, 2)) },
		wire.BadSignature: func(h *handover) *wire.Notice {
			n := h.honest(h.page(0, 2))
			return &wire.Notice{Chain: n.Chain, Packet: altered(n.Packet, n.Body)}
		},
	} {
		t.Run(string(reason), func(t *testing.T) {
			simulateAlone(t, func(t *testing.T, w *world) {
				h := newHandover(w)
				h.post(forge(h))
				h.wantBlamed(reason, "")
				gaps := h.want()

				other, err := h.at.link(w.relayID("other"))
				tb.Check(t, err)
				h.rogue = other
				h.notify("", linkState(h.id, h.at.id(), h.origin.Credential.ID()))
				h.keepLog(h.self())
				if h.post(h.honest(h.page(0, 2))); gaps+h.want(0, 1) != "" {
					t.Error("there was a gap")
				}
				w.wantNobodyPunished()
			})
		})
	}
}

func TestWhatALogsRelayMakesUpIsAGap(t *testing.T) {
	simulateAlone(t, func(t *testing.T, w *world) {
		h := newHandover(w)
		for i, spoil := range []func(n int) []byte{
			func(n int) []byte { return altered(h.packet(n), tb.Count(n, n+1)[0].Bytes()) },
			func(n int) []byte { h.stream.Ingress = h.self(); return h.packet(n) },
			func(n int) []byte { h.stream.Kind = pla.KindCall; return h.packet(n) },
			func(n int) []byte {
				h.stream.Time = h.publisher.Credential.Expires()
				h.stream.Expiry = h.stream.Time.Add(time.Minute)
				return h.packet(n)
			},
		} {
			n, sound := 2*i, h.stream
			bad := h.batch(n, spoil(n))
			h.stream = sound
			h.post(h.honest(slices.Concat([]byte{0}, bad, h.batch(n+1, h.packet(n+1)))))
			if gaps := h.want(n + 1); !strings.Contains(gaps, "left out") {
				t.Errorf("the relay let packet %d pass: %s", i, gaps)
			}
		}
		if h.post(h.honest(h.page(9, 10))); !strings.Contains(h.want(9), "are gone") {
			t.Error("a missing batch is no gap")
		}
	})
}
