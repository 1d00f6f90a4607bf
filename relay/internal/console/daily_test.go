package console_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
)

// A visit is a browser that is signed in to a scene.
type visit struct {
	*browser
	s *scene
}

func (v visit) signIn() {
	v.t.Helper()
	v.do(chromedp.Navigate("about:blank"), chromedp.Navigate(link(v.t, v.s.Bed, v.s.admin, "")))
	v.shows("Latest refusals")
}

// open goes to a view, and loads it anew if it is already there.
func (v visit) open(view string, texts ...string) {
	v.t.Helper()
	v.eval("location.hash = %q", "#/"+view)
	v.soon(texts...)
}

// soon is [browser.shows] without the wait for the next refresh.
func (v visit) soon(texts ...string) {
	v.t.Helper()
	for _, text := range texts {
		for ctx, tries := tb.Context(v.t), 1; ctx.Err() == nil && !strings.Contains(v.eval("document.body.textContent"), text); tries++ {
			if tries&(tries-1) == 0 && tries > 2 {
				v.hurry()
			}
			time.Sleep(20 * time.Millisecond)
		}
		v.shows(text)
	}
}

// The cases share one browser. Each has a relay of its own, which names "east" as a peer.
func TestDailyWorkInChromium(t *testing.T) {
	tb.Long(t)
	shared, withTerminal := newBrowser(t), managing(t)
	runAll := func(cases map[string]func(visit)) {
		for name, run := range cases {
			t.Run(name, func(t *testing.T) {
				v := visit{&browser{t, shared.ctx}, newScene(t, "east")}
				v.signIn()
				run(v)
				v.do(chromedp.Navigate("about:blank"))
			})
		}
	}
	runAll(map[string]func(visit){
		"a dead relay is drawn down, once":        deadRelay,
		"the page is live only while it is fresh": freshness,
		"a second ban keeps the first":            secondBan,
		"only a verdict that binds is shown so":   idleVerdicts,
		"a target's kind is told before acting":   targets,
		"a new ban is in view, and can be found":  listingSearch,
		"the past can be read":                    history,
		"pages, dialogs and long names":           navigation,
	})
	runAll(withTerminal) // last, since the command is built meanwhile
}

func deadRelay(v visit) {
	mid, far := v.s.join("east", "mid", "hub"), v.s.join("south", "far", "east")
	v.open("mesh", "2 of 2 links up")
	far.Stop()
	v.soon("1 of 2 links up, and 1 of 2 other relays in reach")
	v.await("document.querySelectorAll('.graph .link.down').length === 1 && document.querySelectorAll('.graph .link.up').length === 1")
	v.inspect("mesh-row")

	// After a restart, nobody has answered at the peer's address.
	mid.Stop()
	v.s.Stop()
	v.s.Run("")
	v.signIn()
	v.open("mesh", "0 of ", "east:7460")
	v.await("document.querySelectorAll('tbody tr').length === 1 && document.querySelector('tbody a')?.textContent === 'mid'")
}

func freshness(v visit) {
	status := func(word string) { v.t.Helper(); v.await("document.getElementById('pause').textContent === %q", word) }
	stall := func() {
		v.s.stall.Lock()
		defer v.s.stall.Unlock()
		v.hurry()
		v.advance(8 * time.Second)
		status("Waiting")
		v.shows("The relay is slow to answer")
	}
	v.stopClock()
	tb.Call(v.s.Bed, admin.Ban, admin.ListRequest{Target: "192.0.2.1"})
	v.hurry() // a load that takes no time, however busy the machine is
	v.shows("Listings1")
	stall()
	status("Live")
	tb.Call(v.s.Bed, admin.Ban, admin.ListRequest{Target: "192.0.2.2"})
	v.advance(2 * time.Second)
	v.shows("Listings2")

	stall()
	status("Live")
	stall()
	status("Every 30 s")

	v.s.cut.Store(true)
	v.hurry()
	status("No answer")
	v.shows("keeps trying")
	v.eval("document.getElementById('pause').click()")
	status("Paused")
	v.shows("Updates are paused")
	v.lacks("keeps trying")
	v.s.cut.Store(false)
	v.click("Paused")
	status("Live")
}

func secondBan(v visit) {
	v.s.Dial(v.s.Issue("spammer", tb.Publish("quake"))).Close()
	tb.Call(v.s.Bed, admin.Ban, admin.ListRequest{Target: "spammer", Reason: "adverts", PublicReason: "spam"})
	ban := func(choice string) time.Time {
		v.click("Ban…")
		v.shows("It is already banned")
		v.inspect("ban-again")
		v.eval("document.querySelector('#toast').replaceChildren(), %s", choice)
		v.click("Ban")
		v.shows("Banned the identity spammer")
		f := tb.Call(v.s.Bed, admin.Why, admin.Target{Target: "spammer"})[0].Findings[0]
		if f.Reason != "adverts" || f.PublicReason != "spam" {
			v.t.Errorf("the ban is now %+v", f)
		}
		return f.Until
	}
	v.open("why?target=spammer", "adverts")
	if end := ban("null"); !end.IsZero() {
		v.t.Errorf("a ban for good now ends at %v", end)
	}
	chosen := ban("document.querySelector('dialog select').value = 86400")
	if time.Until(chosen).Round(time.Hour) != 24*time.Hour {
		v.t.Errorf("a ban for a day ends at %v", chosen)
	}
	if end := ban("null"); !end.Equal(chosen) {
		v.t.Errorf("the end has moved from %v to %v", chosen, end)
	}
}

// flood signs far more than a new identity's allowance.
func (s *scene) flood(name string) {
	raw := s.Raw(s.Issue(name, tb.Publish("quake"), tb.Rate(1, 10)), "quake")
	h := raw.Header("quake")
	for ctx := tb.Context(s.t); tb.Call(s.Bed, admin.Why, admin.Target{Target: name})[0].Verdict == nil; {
		tb.Check(s.t, ctx.Err())
		for range 10 {
			h.Time = time.Now()
			raw.Publish(h, tb.Count(0, 10)...)
			h.First += 10
		}
	}
}

func idleVerdicts(v visit) {
	v.s.flood("loud")
	v.soon("Under a verdict11 throttled")
	for _, target := range []string{"loud", "127.0.0.0/8"} {
		tb.Call(v.s.Bed, admin.Allow, admin.ListRequest{Target: target})
		v.open("", "Under a verdict0")
		v.open("identities?text=loud", "1 identity", "allowed")
		v.lacks("flagged:")
		v.open("why?target=loud", "no effect, since it is allowed", "Stepwould be throttled")
		tb.Call(v.s.Bed, admin.Disallow, admin.ListRequest{Target: target})
	}

	// Neither a verdict from before the change binds, nor one from after it.
	v.s.Reload(`ratelimit.mode = "observe"`)
	v.s.flood("louder")
	v.open("", "2 would be throttled")
	for _, name := range []string{"loud", "louder"} {
		v.open("why?target="+name, name+" clean", "no effect, since the policy only observes", "Stepwould be throttled")
	}
	v.lacks("is throttled", "was told")
	v.inspect("observed")
}

// name begins an order on Listings.
func (v visit) name(verb, target string) {
	v.t.Helper()
	v.click(verb)
	v.await("document.activeElement.name === 'target'")
	v.press(target + kb.Enter)
	v.await("document.activeElement.name === 'reason'")
}

func targets(v visit) {
	north := v.s.Issue("sensor.north", tb.Publish("quake"))
	v.s.Dial(north).Close()
	v.open("listings", "Nothing is listed")
	v.name("Ban…", "sensor.nroth")
	v.shows("Ban the domain sensor.nroth", "Did you mean sensor.north?")
	v.inspect("ban-mistyped")
	if lists := tb.Call(v.s.Bed, admin.Lists, admin.None{}); len(lists) > 0 {
		v.t.Errorf("before the admin has agreed, there are %+v", lists)
	}
	v.click("Ban")
	v.shows("Banned the domain sensor.nroth until")

	v.name("Ban…", north.Credential.ID().String()[:admin.ShortID])
	v.shows("Ban the identity sensor.north")
	v.click("Ban")
	v.shows("Banned the identity sensor.north")
}

func (s *scene) importAddresses(list string, n int) {
	var keys []string
	for i := range n {
		keys = append(keys, fmt.Sprintf("10.0.%d.%d", i/256, i%256))
	}
	tb.Call(s.Bed, admin.ListStage, admin.Part{Upload: "u", Batch: admin.Batch{{Keys: keys}}})
	tb.Call(s.Bed, admin.ListImport, admin.Import{List: list, Upload: "u", Parts: 1})
}

func listingSearch(v visit) {
	v.s.importAddresses("manual", 120)
	tb.Call(v.s.Bed, admin.Allow, admin.ListRequest{Target: "partner.example"})
	v.open("listings?in=allowed", "1 entry")
	v.name("Ban…", "203.0.113.0/24")
	v.click("Ban")
	v.await(`[...document.querySelectorAll('td a')].some(a => a.textContent === '203.0.113.0/24' && a.getBoundingClientRect().bottom < innerHeight)`)
	for text, found := range map[string]string{"203.0.113.9": "203.0.113.0/24", "203.0.0.0/16": "203.0.113.0/24", "mail.partner.example": "partner.example"} {
		v.open("listings?text=" + text)
		v.await("document.querySelector('#search')?.value === %q && document.querySelector('td a').textContent === %q", text, found)
	}
}

func history(v visit) {
	sensor := v.s.Issue("sensor", tb.Publish("quake"))
	c := v.s.Dial(sensor)
	for _, e := range tb.Count(0, 20) {
		_, err := c.Send(tb.Context(v.t), "tide", e)
		tb.Check(v.t, err)
	}
	if c.Close() == nil {
		v.t.Fatal("a type that is not granted was taken")
	}
	v.open("?span=hour", "Refused20 in the last hour")
	v.open("activity", "no publish grant for tide")
	v.await(`document.querySelector('td[data-label=Events]').textContent === '20'`)

	_, err := tb.CallAs(v.s.Bed, v.s.admin, admin.Revoke, admin.Target{Target: "sensor", Reason: "laptop lost"})
	tb.Check(v.t, err)
	for i := range 55 {
		tb.Call(v.s.Bed, admin.Ban, admin.ListRequest{Target: fmt.Sprint("192.0.2.", i)})
	}
	v.s.Stop()
	v.s.Run("")
	v.signIn()
	v.open("why?target=sensor", "RevocationIt cannot be undone", "Byada", "Reasonlaptop lost")
	v.await("Date.now() - Date.parse(document.querySelector('.facts time').dateTime) < 600e3")
	v.inspect("revoked")

	v.open("activity", "1–50 of ")
	v.lacks("laptop lost")
	v.click("Next")
	v.shows("51–", "laptop lost")
	v.open("activity?text=LAPTOP", "1 change,", "laptop lost")
}

func navigation(v visit) {
	long := strings.Repeat("w", 64)
	v.s.importAddresses(long, 1501)
	v.open("listings", "1–50 of 1,501")
	v.eval("scrollTo(0, 1e6)")
	v.click("Next")
	v.shows("51–100 of 1,501")
	v.await("document.querySelector('tbody tr').getBoundingClientRect().top > 0")
	v.open("listings?offset=99999999999999999999999", "1,501–1,501 of 1,501")
	v.open("identities?offset=5000", "ada")

	v.open("listings", "1–50 of 1,501")
	v.click("Ban…")
	v.await("document.querySelector('dialog[open]')")
	v.eval("history.back()")
	v.await("location.hash.includes('identities') && !document.querySelector('dialog[open]')")

	boss := v.s.Issue(long, tb.Role(identity.RoleAdmin), tb.Publish(long))
	_, err := tb.CallAs(v.s.Bed, boss, admin.Allow, admin.ListRequest{Target: long, Reason: long})
	tb.Check(v.t, err)
	if v.s.Dial(boss).Publish(tb.Context(v.t), strings.Repeat("m", 64), tb.Count(0, 1)[0]) == nil {
		v.t.Fatal("a type that is not granted was taken")
	}
	v.s.join("east", strings.Repeat("r", 64), "hub")
	for view, text := range map[string]string{
		"activity": "Audit log", "identities": "Directory", "listings": "DNS blocklists", "mesh": "rrrrrrrr", "why?target=" + long: "Recent refusals",
	} {
		v.open(view, text)
		v.inspect("long-" + strings.Split(view, "?")[0])
	}
}
