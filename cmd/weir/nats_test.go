package main

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
)

var natsServer = flag.String("nats-server", "nats-server", "the `PROGRAM` that the tests of clusters run; by default the library's own")

// runNATS is the nats-server program, so that tests can kill one.
func runNATS() {
	options, err := server.ConfigureOptions(flag.NewFlagSet("nats-server", flag.ExitOnError), os.Args[1:], nil, nil, nil)
	if err != nil {
		server.PrintAndDie(err.Error())
	} else if options.CheckConfig {
		return
	}
	s, err := server.NewServer(options)
	if err != nil {
		server.PrintAndDie(err.Error())
	}
	s.ConfigureLogger()
	s.Start()
	s.WaitForShutdown()
}

// A testCluster is the processes of one relay, on NATS servers of their own.
type testCluster struct {
	user
	nodes   []*process
	urls    []string
	members []*member
}

// newCluster starts the servers, each with more in its configuration, and makes a home.
func newCluster(t *testing.T, nodes, host int, more string) *testCluster {
	s := &testCluster{user: newUser(t), nodes: make([]*process, nodes)}
	var routes []string
	for i := range nodes {
		s.urls, routes = append(s.urls, "nats://"+reserve(t, host+i)), append(routes, reserve(t, host+5+i))
	}
	for i := range nodes {
		config := fmt.Sprintf("server_name: n%d\nlisten: %q\njetstream { store_dir: n%[1]d }\n%[3]s\n", i, strings.TrimPrefix(s.urls[i], "nats://"), more)
		if nodes > 1 {
			config += fmt.Sprintf("cluster { name: nats, listen: %q, routes: [\"nats://%s\"] }\n", routes[i], strings.Join(routes, `", "nats://`))
		}
		s.write(fmt.Sprintf("n%d.conf", i), config)
		s.startNode(i)
	}
	s.write("retain.toml", retainingPolicy)
	s.run("weir", "init", "--home", "p0")
	for i := range 2 {
		s.members = append(s.members, &member{home: fmt.Sprint("p", i), operator: "p0", address: reserve(t, host+3+i)})
	}
	s.run("cp", "-a", "p0", "p1")
	return s
}

func (s *testCluster) startNode(i int) {
	s.nodes[i] = s.start(fmt.Sprint("n", i), *natsServer, "-c", fmt.Sprintf("n%d.conf", i))
	s.nodes[i].await(regexp.MustCompile(`Server is ready`))
}

func (s *testCluster) join(m *member, flags ...string) {
	s.serve(m, slices.Concat([]string{"--policy", "retain.toml", "--nats", strings.Join(s.urls, ",")}, flags)...)
}

func (s *testCluster) joinBoth(flags ...string) (a, b *member) {
	for _, m := range s.members {
		s.join(m, flags...)
	}
	return s.members[0], s.members[1]
}

func (s *testCluster) addresses() string { return s.members[0].address + "," + s.members[1].address }

func (p *process) kill() {
	must(p.t, p.cmd.Process.Kill())
	<-p.exited
}

// as starts a command from a home, at one process.
func (u user) as(home string, at *member, args ...string) *process {
	return u.start(args[0]+"-"+home+"-"+at.home, slices.Concat([]string{"weir"}, args, []string{"--home", home, "--relay", at.address})...)
}

// eventually waits until an admin's command prints a match.
func (u user) eventually(at *member, pattern string, args ...string) {
	await(u.t, regexp.MustCompile(pattern), func() string { return u.manage(at, args...) })
}

func (p *process) expect(status int, pattern string) {
	p.finish(status)
	if !regexp.MustCompile(pattern).MatchString(p.stderr()) {
		p.t.Fatalf("no match for %#q: %v", pattern, p)
	}
}

func orders(by, first, end int) (lines string) {
	for n := first; n < end; n++ {
		lines += fmt.Sprintf(`{"by":%d,"n":%d}`+"\n", by, n)
	}
	return lines
}
