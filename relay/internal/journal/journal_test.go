package journal_test

import (
	"testing"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/rawclient"
	"github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

func TestResendAfterRestartIsStoredOnce(t *testing.T) {
	testbed.Long(t)
	s := newBed(t, retaining)
	pub := s.Raw(s.writer, "order")
	h := pub.Header("order")
	pub.Publish(h, testbed.Count(0, 5)...)
	pub.NetConn().Close()
	s.Stop()
	s.Run(retaining)

	// The resends are cut otherwise: one has only stored events, and the next has some.
	pub = s.Raw(s.writer, "order")
	for _, cut := range [][2]int{{1, 3}, {3, 8}, {3, 8}, {8, 9}} {
		h.First = uint64(cut[0])
		pub.Post(wire.FlagResume, rawclient.Sign(s.writer.Key, h, testbed.Count(cut[0], cut[1])...))
		if ack := pub.Ack(); ack.Next != uint64(cut[1]) || len(ack.Refused) > 0 {
			t.Fatalf("%v got %+v", cut, ack)
		}
	}
	pub.NetConn().Close()
	s.expectLog(9)
	s.readAll("order").expect(0, 1, 2, 3, 4, 5, 6, 7, 8)
}

func TestAcksKeepTheirOrder(t *testing.T) {
	s := newBed(t, retaining)
	pub := s.Raw(s.writer, "order", "chat")
	defer pub.NetConn().Close()
	headers := []pla.Header{pub.Header("order"), pub.Header("chat")}
	for round := range 10 {
		// The last is out of turn, so its ack has nothing to wait for either.
		early := pub.Header("order")
		early.First = 7
		var frames []byte
		sent := []pla.Header{headers[0], headers[1], early}
		for i, h := range sent {
			frames = wire.AppendFrame(frames, wire.KindPublish, []byte{0}, rawclient.Sign(s.writer.Key, h, testbed.Count(round, round+1)...))
			if i < len(headers) {
				headers[i].First++
			}
		}
		pub.Send(frames)
		for i, h := range sent {
			if ack := pub.Ack(); ack.Stream != h.Stream || (ack.Stop != nil) != (h.Stream == early.Stream) {
				t.Fatalf("round %d, ack %d is %+v", round, i, ack)
			}
		}
	}
}

func TestRefusedEventsAreNotStored(t *testing.T) {
	testbed.Long(t)
	s := newBed(t, retaining)
	pub := s.Raw(s.Issue("narrow", testbed.Publish("order: n < 3")), "order")
	defer pub.NetConn().Close()
	pub.Publish(pub.Header("order"), append(testbed.Count(0, 2), testbed.Event(`{"n":7}`), testbed.Event(`{"n":2}`))...)
	s.expectLog(3)
}

func TestRevokedPublisherIsWithheld(t *testing.T) {
	testbed.Long(t)
	s := newBed(t, retaining)
	s.publish("order", 0, 2)
	honest, spammer := s.writer, s.Issue("spammer", testbed.Publish("order"))
	s.writer = spammer
	s.publish("order", 50, 52)
	s.writer = honest
	s.publish("order", 2, 4)
	s.readAll("order").expect(0, 1, 50, 51, 2, 3)
	testbed.Call(s.Bed, admin.Revoke, admin.Target{Target: spammer.Credential.ID().String()})
	s.readAll("order").expect(0, 1, gap, 2, 3)
}

// The fault of CVE-2021-34434.
func TestNarrowedGrantWithholdsTheBacklog(t *testing.T) {
	testbed.Long(t)
	s := newBed(t, retaining)
	s.follow("d", "").leave()
	s.publish("order", 0, 6)

	h, _ := testbed.OpenHome(t, s.Home)
	issuer, err := h.Issuer()
	check(t, err)
	grant, err := identity.ParseGrant("order: n IN (1, 5)")
	check(t, err)
	was := s.reader.Credential
	narrow, err := issuer.Issue(was.Key(), identity.Claims{Name: was.Name(), Expires: was.Expires(), Subscribe: []identity.Grant{grant}})
	check(t, err)
	cfg := s.Config(&identity.Identity{Key: s.reader.Key, Credential: narrow, Roots: s.reader.Roots}, "")
	cfg.Home = s.readerHome
	sub, err := testbed.Dial(t, cfg).Follow(testbed.Context(t), "order", "", client.From{Durable: "d"})
	check(t, err)
	defer sub.Close()
	testbed.Expect(t, sub, `{"n":1}`, `{"n":5}`)
}

func TestWhatIsNotAcknowledgedComesAgain(t *testing.T) {
	s := newBed(t, retaining)
	s.publish("order", 50, 51) // before the name is known
	s.follow("d", "").leave()
	pub := s.Raw(s.writer, "order")
	pub.Publish(pub.Header("order"), testbed.Count(0, 4)...)
	pub.NetConn().Close()

	r := s.follow("d", "").expect(0)
	check(t, r.Ack())
	check(t, r.expect(1, 2).Close())
	s.follow("d", "").expect(1, 2, 3).leave()
	s.publish("order", 4, 5)
	s.follow("d", "").expect(4)
}
