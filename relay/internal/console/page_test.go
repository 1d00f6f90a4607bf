package console_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/rawclient"
	"github.com/weir-relay/weir/internal/testing/dnsbltest"
	"github.com/weir-relay/weir/internal/testing/sweeps"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay"
)

const (
	markup = `<img src=x onerror=alert(1)><b>`
	// reversed would read "invoice-exe.pdf".
	reversed, reversedShown = "invoice-\u202efdp.exe", "invoice-‹U+202E›fdp.exe"

	hasPortrait = "document.querySelectorAll('.scatter .own').length >= 5 && document.querySelectorAll('.scatter .usual').length > 300"
)

// A scene is a relay with a console on loopback, in a mesh.
type scene struct {
	*tb.Bed
	t        *testing.T
	admin    *identity.Identity
	networks map[string]tb.Network
	web      *httptest.Server
	cut      atomic.Bool  // the HTTP port drops every request
	stall    sync.RWMutex // while it is locked, the HTTP port keeps every request waiting
	relay    atomic.Pointer[relay.Relay]
}

func newScene(t *testing.T, peers ...string) *scene {
	s := &scene{t: t, networks: map[string]tb.Network{}}
	for _, name := range []string{"east", "west", "south", "coast", "island"} {
		s.networks[name] = vacant(t)
	}
	s.web = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.cut.Load() {
			panic(http.ErrAbortHandler)
		}
		s.stall.RLock()
		defer s.stall.RUnlock()
		s.relay.Load().Handler().ServeHTTP(w, r)
	}))
	s.Bed = tb.StartAtHome(t, tb.Loopback(), "", func(cfg relay.Config) (*relay.Relay, error) {
		r, err := s.linkedTo(peers...)(cfg)
		if err == nil {
			r.EnableConsole(s.web.Listener.Addr().(*net.TCPAddr))
			s.relay.Store(r)
		}
		return r, err
	})
	s.networks["hub"], s.admin = s.Network, s.Issue("ada", tb.Role(identity.RoleAdmin))
	s.web.Start()
	t.Cleanup(s.web.Close)
	return s
}

// vacant returns a network that refuses connections until a relay listens on it.
func vacant(t *testing.T) tb.Network {
	n := tb.Memory()
	tb.Check(t, n.Listen(t).Close())
	return n
}

func (s *scene) linkedTo(peers ...string) func(relay.Config) (*relay.Relay, error) {
	return func(cfg relay.Config) (*relay.Relay, error) {
		for _, name := range peers {
			cfg.Peers = append(cfg.Peers, name+":7460")
		}
		cfg.Dial = func(ctx context.Context, _, address string) (net.Conn, error) {
			return s.networks[strings.TrimSuffix(address, ":7460")].Dial(ctx, "")
		}
		return relay.New(cfg)
	}
}

func (s *scene) join(place, name string, peers ...string) *tb.Bed {
	id := s.Issue(name, tb.Role(identity.RoleRelay), tb.Publish("*"), tb.Subscribe("*"), tb.Wide)
	return s.Start(id, s.networks[place], "", s.linkedTo(peers...))
}

// fill brings honest traffic, and some of each kind of trouble.
func (s *scene) fill() (island *tb.Bed) {
	t := s.t
	s.join("east", "east", "hub")
	s.join("west", markup, "hub")
	s.join("south", "south", "east", "west")
	s.join("coast", "coast", "south")
	island = s.join("island", "island", "hub")

	zone := dnsbltest.Start(t, dnsbltest.Zone{Name: "bl.example"}, dnsbltest.Zone{Name: "all.example", IPv4: []string{"127.0.0.0/8"}})
	var policy string
	for _, name := range []string{"bl.example", "all.example"} {
		policy += fmt.Sprintf("[[blacklist.zone]]\nname = %q\nserver = %q\nchecks = [\"address\"]\n", name, zone.Addr)
	}
	s.Reload(policy)

	parcels := sweeps.Sample(3000, 1)
	for i, part := range slices.Collect(slices.Chunk(eventsOf(parcels[:2400]), 400)) {
		depot := s.Raw(s.Issue(fmt.Sprint("depot-", i), tb.Publish("parcel"), tb.Rate(1, 500+300*i)), "parcel")
		depot.Publish(depot.Header("parcel"), part...)
	}
	// Until the model has been learned, a sweep gets through.
	sweep := eventsOf(sweeps.Plan(parcels, sweeps.Grid, 1, 1)[0].Lines)
	sweeper := s.Raw(s.Issue(markup+"sweeper", tb.Publish("parcel"), tb.Rate(5000, 5000), invited("depots")), "parcel")
	for ctx := tb.Context(t); len(sweeper.Publish(sweeper.Header("parcel"), sweep[:40]...).Held) == 0; time.Sleep(50 * time.Millisecond) {
		tb.Check(t, ctx.Err())
	}
	guest := s.Issue("guest", tb.Publish("chat"), invited("fair"))
	advertise(t, s.Bed, guest, "chat", markup+reversed+strings.Repeat("w", 300))
	advertise(t, s.Bed, guest, "chat.lobby", "")
	advertise(t, s.Bed, s.Issue("shop", tb.Publish("chat")), "chat", "")

	greedy := s.Raw(s.Issue("greedy", tb.Subscribe("parcel")))
	if greedy.Claim(pla.KindSubscription, "parcel", "") == nil {
		t.Fatal("a black hole was let in")
	}
	id := s.Issue("forger", tb.Publish("parcel"))
	forger := s.Raw(id, "parcel")
	packet := rawclient.Sign(id.Key, forger.Header("parcel"), sweep[:5]...)
	packet[len(packet)-1] ^= 1
	forger.Post(0, packet)
	if r := forger.Closed(); r.Reason != wire.BadSignature {
		t.Fatal(r)
	}

	tb.Call(s.Bed, admin.Ban, admin.ListRequest{Target: "203.0.113.0/24", Reason: markup + reversed})
	for i := range 45 {
		s.Dial(s.Issue(fmt.Sprintf("sensor-%02d", i), tb.Publish("quake"))).Close()
	}
	return island
}

// review decides the cases that fill has brought, by keyboard alone.
func (s *scene) review(b *browser) {
	t := s.t
	awaitCount := func(tab string) {
		t.Helper()
		b.await("document.querySelector('.tabs a[href=\"#/spam\"]').textContent === %q", tab)
	}
	// A publisher's text is in no link, and a link leads only to a view.
	inspect := func(name string) {
		t.Helper()
		b.await("[...document.links].every(a => a.getAttribute('href').startsWith('#/') && !a.textContent.includes('bargain'))")
		b.inspect(name)
	}
	decide := func(button, verb string, told ...string) {
		t.Helper()
		b.tabTo(button)
		b.press(kb.Enter)
		b.shows(told...)
		b.inspect(strings.Fields(strings.ToLower(verb))[0])
		b.tabTo(verb)
		b.press(kb.Enter)
	}

	awaitCount("Spam 4")
	b.tabTo("Spam cases")
	b.press(kb.Enter)
	b.shows("4 cases", "stranger, by invite:fair", "named", "in 7 days", markup+reversedShown)
	inspect("spam")

	b.tabTo("Open the case of guest")
	b.press(kb.Enter)
	b.shows("guest on chat", "The first 20", "repeated-text", "9007199254740993", markup+reversedShown+strings.Repeat("w", 300))
	b.shows("bytes"+markup+reversedShown, "also covers 1 case", "chat.lobby")
	inspect("case")
	held := tb.Call(s.Bed, admin.Why, admin.Target{Target: "guest"})[0].Spam.Held
	decide("Release guest", "Release events", "Delivers what is held")
	b.shows(fmt.Sprintf("Released %d events of guest, in 2 cases.", held), "This case is closed")
	awaitCount("Spam 2")
	b.tabTo("the publisher’s standing")
	b.press(kb.Enter)
	b.shows("nothing of it is held on chat")

	// Another admin decides while the dialog is open.
	b.eval("location.hash = '#/why?target=shop'")
	b.shows("1 case to decide", "cheap watches")
	inspect("suspect")
	b.tabTo("Confirm shop")
	b.press(kb.Enter)
	tb.Call(s.Bed, admin.SpamConfirm, admin.SpamQuery{Target: "shop"})
	b.tabTo("Confirm spam")
	b.press(kb.Enter)
	b.shows("the case was already closed")

	b.eval("location.hash = '#/spam'")
	b.shows("1 case.")
	b.tabTo("Open the case of " + markup)
	b.press(kb.Enter)
	b.await(hasPortrait)
	inspect("case-sweep")
	decide("Confirm "+markup, "Confirm spam", "Discards what is held, for good", "up the ladder")
	b.shows("events of "+markup+"sweeper. It is throttled", "This case is closed")
	awaitCount("Spam")
	if d := tb.Call(s.Bed, admin.Why, admin.Target{Target: markup + "sweeper"})[0]; d.Standing != "throttled" || d.Spam.Cases != 0 {
		t.Errorf("after the confirmation: %+v", d)
	}
}

func TestThePageInChromium(t *testing.T) {
	tb.Long(t)
	b, s := newBrowser(t), newScene(t)
	open := func(view string, texts ...string) {
		t.Helper()
		b.eval("location.hash = %q", "#/"+view)
		b.shows(texts...)
	}

	b.do(chromedp.Navigate(s.web.URL))
	b.shows("Sign in from a terminal")
	b.inspect("signed-out")
	first := link(t, s.Bed, s.admin, "")
	b.eval("location.href = %q", first)
	b.shows("Nothing was refused", "ada")
	b.await("location.hash === '#/' && document.cookie === '' && localStorage.length === 0")
	b.inspect("overview-empty")
	open("spam", "Nothing awaits a decision", "0 cases")
	open("mesh", "This relay stands alone")
	open("listings", "Nothing is listed", "No outside blocklist")
	b.inspect("listings-empty")

	island := s.fill()
	open("mesh", "6 of 6 links up", "5 of 5 other relays in reach", "coast", markup)
	island.Stop()
	b.shows("5 of 6 links up", "out of reach")
	b.inspect("mesh")

	open("", "Spam cases to decide4", "Forged or damaged", "Asks for too much")
	b.await(`/Accepted2,[4-9]\d\d in the last 5 min/.test(document.body.textContent)`)
	b.tabTo("Accepted events")
	b.press(kb.ArrowLeft)
	b.shows(" a second at ")
	b.inspect("overview")

	s.review(b)

	open("identities", "1–50 of ", "depot-0")
	b.inspect("identities")
	b.tabTo("Name, domain or id")
	b.press("sweep")
	b.shows("1 identity")
	b.await("document.activeElement.value === 'sweep'")
	b.tabTo(markup)
	b.press(kb.Enter)
	b.shows("Flagged because an admin confirmed", "Its events were last suspect on the type parcel", "events of other publishers")
	b.await(hasPortrait)
	b.inspect("flagged")

	// Orders, by keyboard alone. The focus comes back, and stays through the refresh.
	b.tabTo("Ban")
	b.openDialog()
	b.press(kb.Escape)
	b.await("!document.querySelector('dialog').open && document.activeElement.textContent === 'Ban…'")
	b.openDialog()
	b.press(markup)
	b.inspect("ban")
	b.press(kb.Enter)
	b.shows("Banned the identity "+markup, "this identity")
	b.await("document.activeElement.textContent === 'Ban…'")
	b.inspect("banned")
	d := tb.Call(s.Bed, admin.Why, admin.Target{Target: markup + "sweeper"})[0]
	if f := d.Findings[0]; f.Reason != markup || time.Until(f.Until).Round(time.Hour) != time.Hour || d.Changes[0].Name != "ada" {
		t.Errorf("after the ban: %+v", d)
	}
	b.tabTo("Allow")
	b.openDialog()
	b.press(kb.Enter)
	b.shows("Allowed the identity "+markup, "Stop allowing…")

	open("listings?in=manual", "203.0.113.0/24", markup+reversedShown, "bl.example", "Its answers count", "Its answers do not count")
	b.inspect("listings")
	b.tabTo("Ban")
	b.press(kb.Enter + "nobody" + kb.Enter)
	b.shows("knows no identity called")
	b.press(kb.Escape)
	b.tabTo("Unban 203.0.113.0/24")
	b.openDialog()
	b.press(kb.Enter)
	b.shows("Unbanned the prefix 203.0.113.0/24.", "1 entry")
	open("activity", "signed in", "unban", "spam-release", "spam-confirm")
	b.inspect("activity")

	s.cut.Store(true)
	b.hurry()
	b.shows("The relay does not answer", "signed in")
	b.inspect("relay-down")
	s.cut.Store(false)
	b.hurry()
	b.shows("Live")
	b.do(chromedp.Reload())
	b.shows("Audit log")

	b.tabTo("Sign out")
	b.press(kb.Enter)
	b.shows("You have signed out")
	b.eval("location.href = %q", first)
	b.shows("this link has been used")
	b.eval("location.href = %q", link(t, s.Bed, s.admin, ""))
	b.shows("Latest refusals")
	tb.Call(s.Bed, admin.Revoke, admin.Target{Target: "ada"})
	b.hurry()
	b.shows("has been revoked", "Sign in from a terminal")
	b.await("!document.body.textContent.includes('sweeper') && sessionStorage.length === 0")
}
