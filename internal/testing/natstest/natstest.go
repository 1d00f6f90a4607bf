// Package natstest runs NATS servers on loopback, inside a test.
package natstest

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// A Server runs until its test ends.
type Server struct {
	*server.Server
	t       testing.TB
	options *server.Options
	saved   string
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Start runs a server with a configuration, which need name no address and no folder.
func Start(t testing.TB, config string) *Server {
	t.Helper()
	path := filepath.Join(t.TempDir(), "nats.conf")
	check(t, os.WriteFile(path, []byte(config), 0o600))
	options, err := server.ProcessConfigFile(path)
	check(t, err)
	options.Host, options.Port, options.NoSigs, options.StoreDir = "127.0.0.1", server.RANDOM_PORT, true, t.TempDir()
	s := &Server{t: t, options: options}
	s.start()
	s.options.Port = s.Addr().(*net.TCPAddr).Port
	t.Cleanup(s.stop)
	return s
}

// Address returns one on loopback that is free.
func Address(t testing.TB) string {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer ln.Close()
	return ln.Addr().String()
}

// Cluster runs three servers, each with more in its configuration, and returns the first once all can take streams.
func Cluster(t testing.TB, more string) *Server {
	t.Helper()
	routes := []string{Address(t), Address(t), Address(t)}
	var all []*Server
	for n, route := range routes {
		all = append(all, Start(t, fmt.Sprintf("server_name: n%d\ncluster { name: nats, listen: %q, routes: [\"nats://%s\"] }\n%s",
			n, route, strings.Join(routes, `", "nats://`), more)))
	}
	Await(t, func() bool {
		return len(all[0].JetStreamClusterPeers())+len(all[1].JetStreamClusterPeers())+len(all[2].JetStreamClusterPeers()) == len(all)
	})
	return all[0]
}

// Await returns once done reports true, and fails the test if that takes a minute.
func Await(t testing.TB, done func() bool) {
	t.Helper()
	for end := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatal("waited in vain")
		}
	}
}

func (s *Server) start() {
	var err error
	s.Server, err = server.NewServer(s.options.Clone())
	check(s.t, err)
	s.Start()
	if !s.ReadyForConnections(time.Minute) {
		s.t.Fatal("the server did not start")
	}
}

func (s *Server) stop() {
	s.Shutdown()
	s.WaitForShutdown()
}

// Sync notes what is on the server's disk, and so restarts it.
func (s *Server) Sync() {
	s.stop()
	s.saved = s.t.TempDir()
	check(s.t, os.CopyFS(s.saved, os.DirFS(s.options.StoreDir)))
	s.start()
}

// CutPower restarts the server without what it has stored since [Server.Sync].
func (s *Server) CutPower() {
	s.stop()
	s.options.StoreDir = s.saved
	s.start()
}
