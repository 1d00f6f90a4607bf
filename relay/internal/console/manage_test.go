package console_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/testing/natstest"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/relay"
)

// fill sets fields of the open form, given as names and values in turn.
func (b *browser) fill(fields ...string) {
	b.t.Helper()
	for field := range slices.Chunk(fields, 2) {
		b.await("document.querySelector('dialog[open] [name=%s]')", field[0])
		b.eval("document.querySelector('dialog [name=%s]').value = %+q", field[0], field[1])
	}
}

// submit returns the command that the page then shows, without its first word.
func (b *browser) submit() string {
	b.t.Helper()
	b.click("Continue")
	b.await("document.querySelector('dialog[open] .command')")
	return strings.TrimPrefix(b.eval("document.querySelector('.command').textContent"), "weir ")
}

func (v visit) party(name string) admin.Account {
	v.t.Helper()
	return tb.Call(v.s.Bed, admin.FindParties, admin.Search{Text: name})[0].Rows[0]
}

// dayOfWork invites, adds a device, changes its terms and revokes it.
func dayOfWork(v visit, m terminal) {
	t := v.t
	v.open("identities", "Invite…")
	v.click("Invite…")
	v.fill("name", "buoy", "publish", "tide\n wave: height > 2, \n", "rate", "10", "uses", "3")
	v.click("Continue")
	v.shows("publish: ")
	v.fill("publish", "tide\n wave: height IN (1, 2) \n")
	command := v.submit()
	if invites := tb.Call(v.s.Bed, admin.Invites, admin.None{}); len(invites) > 0 {
		t.Fatalf("invited without approval: %+v", invites)
	}
	token := m.run("y\n", 0, command, `weir invite "buoy"`, `"wave: height IN (1, 2)"`, `--rate       "10"`, `"14d" (default)`)
	m.run("y\n", 2, command, "is done")
	v.soon("Invited buoy.")
	v.lacks(token)
	m.run("", 0, "enroll "+token+" --name buoy-1 --home "+filepath.Join(t.TempDir(), "buoy"))

	v.click("Add a device…")
	v.fill("name", "gauge", "publish", "tide", "subscribe", "alarm")
	password := m.run("y\n", 0, v.submit(), `Add the device "gauge"`)
	if len(password) != 26 {
		t.Fatalf("the password is %q", password)
	}
	v.soon("Added gauge.")
	v.lacks(password)

	v.open("why?target=gauge", "Change terms…")
	v.click("Change terms…")
	v.fill("subscribe", "", "rate", "5")
	m.run("y\n", 0, v.submit(), `Change the terms of the device "gauge"?`)
	v.soon("Changed the terms of gauge.")
	if a := v.party("gauge"); len(a.Subscribe) != 0 || !slices.Equal(a.Publish, []string{"tide"}) {
		t.Errorf("after the change: %+v", a)
	}

	v.click("Revoke…")
	v.fill("reason", "fell in the sea")
	m.run("yes\n", 0, v.submit(), `Revoke the device "gauge"?`, "fell in the sea")
	v.soon("Revoked gauge.")
	v.await("!document.querySelector('main').textContent.includes('Change terms')")
	var done []string
	for _, e := range tb.Call(v.s.Bed, admin.Audit, admin.AuditQuery{Last: 20}) {
		if e.Name == "ada" {
			done = append(done, e.Action)
		}
	}
	if want := []string{"invite", "device", "grant", "revoke"}; len(done) < 4 || !slices.Equal(done[len(done)-4:], want) {
		t.Errorf("the audit log has %q under the admin's name", done)
	}
}

// otherOutcomes are all the ways in which a request does not simply succeed, and the forms that dayOfWork leaves out.
func otherOutcomes(v visit, m terminal) {
	v.open("invites", "Nobody has been invited")
	v.click("Invite…")
	v.await("document.activeElement.name === 'name'")
	v.press("desk")
	v.fill("subscribe", "quake: place = '\u202e\x1b[2J'")
	v.inspect("invite")
	v.eval("document.querySelector('summary').click(), document.querySelector('[value=admin]').click()")
	v.inspect("invite-more")
	command := v.submit()
	v.inspect("approve")
	m.run("", 1, command, `\u202e\x1b[2J`, "warning: this gives the role admin", "declined")
	v.soon("declined in the terminal")
	v.await("document.activeElement.value === 'desk' && document.querySelector('[value=admin]').checked")
	v.inspect("declined")

	command = v.submit()
	v.press(kb.Escape)
	natstest.Await(v.t, func() bool {
		p, err := tb.CallAs(v.s.Bed, v.s.admin, admin.ShowProposal, admin.ProposalCode{Code: strings.Fields(command)[2]})
		return err == nil && p[0].State == admin.ProposalWithdrawn
	})
	m.run("y\n", 2, command, "is withdrawn")

	m.run("", 0, "device add gauge --publish tide")
	v.click("Add a device…")
	v.fill("name", "gauge")
	v.inspect("device")
	m.run("y\n", 2, v.submit(), "is taken")
	v.soon("is taken")
	v.click("Cancel")
	v.open("why?target=gauge", "New password…")
	v.inspect("party")
	v.click("Change terms…")
	v.click("Continue")
	v.shows("No term differs")
	v.inspect("terms")
	v.click("Cancel")
	v.click("New password…")
	m.run("y\n", 0, v.submit(), "no longer works")
	v.soon("The new password of gauge")

	m.run("", 0, "invite crew --uses 5 --publish tide")
	v.open("invites", "0 of 5")
	v.inspect("invites")
	v.click("Cancel crew")
	m.run("y\n", 0, v.submit(), `Cancel the invite "crew"?`)
	v.soon("Cancelled the invite crew.", "cancelled")
	v.click("Revoke crew")
	v.inspect("revoke")
	m.run("y\n", 0, v.submit(), `Revoke the invite "crew" and all who came by it`)
	v.soon("Revoked the invite crew")
}

// typesView has a type of each kind: with events, with an owner, with a rule and with a group.
func typesView(v visit, m terminal) {
	t := v.t
	v.s.Reload(`type = [{name = "order", retain = "2h"}, {name = "lamp", key = ["room"]}]`)
	worker := v.s.Dial(v.s.Issue("packer", tb.Subscribe("order"), tb.Wide))
	group, err := worker.Join(tb.Context(t), "order", "", client.GroupOptions{Name: "boxes"})
	tb.Check(t, err)
	tb.Check(t, group.Close())
	shop := v.s.Raw(v.s.Issue("shop", tb.Publish("order")), "order.paid")
	shop.Publish(shop.Header("order.paid"), tb.Count(0, 7)...)
	owner := m
	owner.home = tb.MakeHome(t, v.s.Issue("usgs", tb.Publish("quake")))
	schema := filepath.Join(t.TempDir(), "quake.json")
	tb.Check(t, os.WriteFile(schema, []byte(`{"title": "quake", "description": "Earthquakes", "type": "object"}`), 0o600))
	owner.run("", 0, "type create "+schema)
	v.open("types", "4 types", "current values by room", "owned by usgs", "Earthquakes")
	row := func(table, n int, pattern string) {
		t.Helper()
		v.await("/%s/.test(document.querySelectorAll('tbody')[%d]?.rows[%d].textContent)", pattern, table, n)
	}
	row(0, 0, `^order\.paid[\d.]+77.*2 h, up to .*for orderpacker.boxes$`)
	row(1, 0, `^packer.boxes.*none700$`)
	v.inspect("types")
	v.open("types?text=lamp", "1 type,", "No worker groups")
}

// behindProxy signs in through a TLS proxy with a name and a path of its own, with a link from one terminal.
func behindProxy(v visit, m terminal, web string) {
	target, err := url.Parse(web)
	tb.Check(v.t, err)
	proxy := httptest.NewTLSServer(http.StripPrefix("/weir", httputil.NewSingleHostReverseProxy(target)))
	v.t.Cleanup(proxy.Close)
	base := fmt.Sprintf("https://ops.test:%d/weir", proxy.Listener.Addr().(*net.TCPAddr).Port)
	v.do(chromedp.Navigate(m.run("", 0, "console --url "+base)))
	v.shows("Latest refusals")
	v.t.Cleanup(func() { v.do(chromedp.Navigate("about:blank")) })
}

// onCluster has the page at one process, behind a proxy, and the approvals at another.
func onCluster(v visit, weir string) {
	t, nats := v.t, relay.NATS{URL: natstest.Start(v.t, "jetstream {}").ClientURL()}
	web, second := httptest.NewUnstartedServer(nil), filepath.Join(t.TempDir(), "second")
	first := tb.StartAtHome(t, tb.Loopback(), "", func(cfg relay.Config) (*relay.Relay, error) {
		tb.Check(t, exec.Command("cp", "-a", cfg.Home, second).Run())
		cfg.NATS = nats
		r, err := relay.New(cfg)
		tb.Check(t, err)
		r.EnableConsole(web.Listener.Addr().(*net.TCPAddr))
		web.Config.Handler = r.Handler()
		return r, nil
	})
	web.Start()
	t.Cleanup(web.Close)
	other := first.Start(nil, tb.Loopback(), "", func(cfg relay.Config) (*relay.Relay, error) {
		cfg.Home, cfg.NATS = second, nats
		return relay.New(cfg)
	})
	v.s = &scene{Bed: other, admin: first.Issue("ada", tb.Role(identity.RoleAdmin))}
	v.s.Home = first.Home
	behindProxy(v, newTerminal(v, weir, first), web.URL)
	dayOfWork(v, newTerminal(v, weir, other))
	v.open("types", "this process")
}

// managing returns the cases that need the admin's terminal.
func managing(t *testing.T) map[string]func(visit) {
	weir := buildWeir(t)
	inTerminal := func(run func(visit, terminal)) func(visit) {
		return func(v visit) { run(v, newTerminal(v, weir(v.t), v.s.Bed)) }
	}
	return map[string]func(visit){
		"a day's work, behind a TLS proxy": inTerminal(func(v visit, m terminal) {
			behindProxy(v, m, v.s.web.URL)
			dayOfWork(v, m)
		}),
		"a day's work, on a cluster":         func(v visit) { onCluster(v, weir(v.t)) },
		"a request that is not carried out":  inTerminal(otherOutcomes),
		"types have rates, rules and groups": inTerminal(typesView),
	}
}
