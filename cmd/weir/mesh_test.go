package main

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
)

// A member is a relay in a mesh.
type member struct {
	*process
	home, operator, id, address string
}

// reserve returns a free address. It is not on 127.0.0.1, where other tests take ports meanwhile,
// unless that is the only loopback address.
func reserve(t *testing.T, host int) string {
	ln, err := net.Listen("tcp", fmt.Sprintf("127.0.6.%d:0", host))
	if err != nil {
		ln, err = net.Listen("tcp", "127.0.0.1:0")
	}
	must(t, err)
	defer ln.Close()
	return ln.Addr().String()
}

func (u user) write(name, text string) {
	must(u.t, os.WriteFile(filepath.Join(u.dir, name), []byte(text), 0o600))
}

func (u user) serve(m *member, flags ...string) {
	m.process = u.start(m.home, slices.Concat([]string{"weir", "relay", "--home", m.home, "--listen", m.address, "--http", "off", "--dns", "off"}, flags)...)
	m.id = m.await(regexp.MustCompile(`(?m)^ready.*?\b([a-z2-7]{52})\b`))[1]
}

func (u user) manage(m *member, args ...string) string {
	return u.run(slices.Concat([]string{"weir"}, args, []string{"--home", m.operator, "--relay", m.address})...)
}

func objects(t *testing.T, lines string) (all []map[string]any) {
	for line := range strings.Lines(lines) {
		var object map[string]any
		must(t, json.Unmarshal([]byte(line), &object))
		all = append(all, object)
	}
	return all
}

// quakes returns made-up ones, and those of them with a magnitude of 4.3 or more.
func quakes(count int) (all, strong []string) {
	chance := rand.New(rand.NewPCG(6, 6))
	for n := range count {
		tenths := 71 // the first is for every subscriber
		if n > 0 {
			tenths = min(int(15*chance.ExpFloat64()), 90)
		}
		line := fmt.Sprintf(`{"depth":%d,"id":"q%x","mag":%g,"net":"%c"}`+"\n", chance.IntN(40), chance.Uint32(), float64(tenths)/10, 'a'+chance.IntN(5))
		all = append(all, line)
		if tenths >= 43 {
			strong = append(strong, line)
		}
	}
	return all, strong
}

func TestFiveRelaysUnderTwoRootsInACycle(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	var ring []*member
	for i, operator := range []string{"r1", "r1", "r1", "r4", "r4"} {
		m := &member{home: fmt.Sprint("r", i+1), operator: operator, address: reserve(t, i+1)}
		ring = append(ring, m)
		if m.home == operator {
			u.run("weir", "init", "--home", m.home)
			u.write(m.home+".pem", u.run("weir", "trust", "export", "--home", m.home))
		} else {
			u.run("weir", "issue", m.home, "--home", operator, "--role", "relay", "--out", m.home)
		}
	}
	u.run("weir", "issue", "network", "--home", "r1", "--publish", "quake", "--rate", "100000", "--out", "network")
	u.run("weir", "issue", "ours", "--home", "r1", "--subscribe", "quake", "--wide", "--out", "ours")
	u.run("weir", "issue", "theirs", "--home", "r4", "--subscribe", "quake", "--wide", "--out", "theirs")
	u.write("policy.toml", `mesh.linger = "1s"`)

	order := rand.Perm(len(ring))
	t.Logf("the relays start in the order %v", order)
	for _, i := range order {
		u.serve(ring[i], "--policy", "policy.toml", "--peer", ring[(i+1)%5].address)
	}
	u.manage(ring[0], "trust", "add", "r4.pem", "--types", "quake")
	u.manage(ring[3], "trust", "add", "r1.pem", "--types", "quake")
	for i, m := range ring {
		await(t, regexp.MustCompile(`^(.*"state":"up".*\n){2}$`), func() string { return u.manage(m, "peers", "--json") })
		for _, p := range objects(t, u.manage(m, "peers", "--json")) {
			if p["state"] != "up" || p["peer"] != ring[(i+1)%5].id && p["peer"] != ring[(i+4)%5].id {
				t.Errorf("%s has the peer %v", m.home, p)
			}
		}
	}
	// In a root's first second, a relay cannot tell whether it has missed events under it, and reports a gap.
	time.Sleep(1500 * time.Millisecond)

	all, strong := quakes(4000)
	type subscriber struct {
		*process
		want []string
	}
	subscribe := func(at int, home, filter string, want []string) subscriber {
		p := u.start(fmt.Sprint("sub", at), "weir", "sub", "quake", filter, "--home", home, "--relay", ring[at].address)
		p.await(subscribed)
		return subscriber{p, want}
	}
	subscribers := []subscriber{subscribe(1, "ours", "mag >= 4.3", strong), subscribe(2, "ours", "", all), subscribe(3, "theirs", "", all), subscribe(4, "theirs", "mag >= 4.3", strong)}
	u.write("first.json", all[0])
	u.run("weir", "pub", "quake", "first.json", "--home", "network", "--relay", ring[0].address)
	// Order holds within a stream, and the next run has another.
	for _, s := range subscribers {
		await(t, regexp.MustCompile(`\n`), s.stdout)
	}
	stays := u.start("pub", "weir", "pub", "quake", "--home", "network", "--relay", ring[0].address)
	_, err := io.WriteString(stays.stdin, strings.Join(all[1:], ""))
	must(t, err)
	for _, s := range subscribers {
		await(t, regexp.MustCompile(regexp.QuoteMeta(s.want[len(s.want)-1])), s.stdout)
	}

	// The tree has four of the five links, and filters have crossed each of them one way.
	links := map[string]bool{}
	for i, m := range ring {
		for _, r := range objects(t, u.manage(m, "routes", "--json")) {
			filter, named := r["filter"].(string)
			if !named || strings.Contains(filter, "4.3") || r["type"] != "quake" || r["peer"] != ring[(i+1)%5].id && r["peer"] != ring[(i+4)%5].id {
				t.Errorf("%s has the route %v", m.home, r)
			}
			links[fmt.Sprint(m.home, r["peer"])] = true
		}
	}
	if len(links) != 4 {
		t.Errorf("filters have crossed %v", links)
	}

	for _, s := range subscribers {
		must(t, s.cmd.Process.Signal(syscall.SIGINT))
		s.status()
		if got := s.stdout(); got != strings.Join(s.want, "") || strings.Contains(s.stderr(), "gap") {
			t.Errorf("got %d events, want %d in their order: %v", strings.Count(got, "\n"), len(s.want), s)
		}
	}
	for _, m := range ring {
		await(t, regexp.MustCompile(`^$`), func() string { return u.manage(m, "routes", "--json") })
	}
	stays.stdin.Close()
	stays.finish(0)
}

func TestARelayThatIsStoppedRightAfterAPublisherForwardsItsEvent(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	near, far := &member{home: "near", operator: "near", address: reserve(t, 11)}, &member{home: "far", operator: "near", address: reserve(t, 12)}
	u.run("weir", "init", "--home", "near")
	u.run("weir", "issue", "far", "--home", "near", "--role", "relay", "--out", "far")
	web := httptest.NewServer(http.NotFoundHandler())
	defer web.Close()
	u.serve(near, "--peer", web.Listener.Addr().String(), "--peer", near.address)
	u.serve(far, "--peer", near.address)
	for _, line := range []string{`(?m)^far +up `, `is not a weir relay; check the address`, `that is this relay itself`} {
		await(t, regexp.MustCompile(line), func() string { return u.manage(near, "peers") })
	}

	sub := u.start("sub", "weir", "sub", "quake", "--count", "1", "--home", "near", "--relay", far.address)
	sub.await(subscribed)
	u.write("quake.json", `{"mag":7.1}`)
	u.manage(near, "pub", "quake", "quake.json")
	must(t, near.cmd.Process.Signal(syscall.SIGTERM))
	near.finish(0)
	sub.finish(0)
	if sub.stdout() != `{"mag":7.1}`+"\n" {
		t.Errorf("got %q", sub.stdout())
	}
	await(t, regexp.MustCompile(`(?m)^relay +down `), func() string { return u.manage(far, "peers") })
}
