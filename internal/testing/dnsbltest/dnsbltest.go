// Package dnsbltest runs rbldnsd, a real blocklist server, for tests.
package dnsbltest

import (
	"bytes"
	"cmp"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/weir-relay/weir/internal/testing/external"
)

// A Zone is the data of one list. Each entry is a line in rbldnsd's format,
// such as "192.0.2.0/24", or "192.0.2.7 :4:some text" to answer 127.0.0.4.
type Zone struct {
	Name  string
	IPv4  []string
	IPv6  []string
	Names []string // ids and domains
	// TTL is in seconds, for denials too. 0 means 1, so that changes show soon.
	TTL int
	// NoTestPoints leaves out the entries that RFC 5782 requires.
	NoTestPoints bool
}

func (z Zone) file(serial uint32) []byte {
	// A line that starts with a colon would set defaults, so spell out the zeros.
	ip4, ip6, names := "127.0.0.2", "0:0:0:0:0:ffff:7f00:2", "test"
	if z.NoTestPoints {
		ip4, ip6, names = "", "", ""
	}
	ttl := cmp.Or(z.TTL, 1)
	b := fmt.Appendf(nil, "$SOA %d ns.invalid. admin.invalid. %d 1h 1h 1h %d\n", ttl, serial, ttl)
	dataset := func(kind, testPoint string, entries []string) {
		b = fmt.Appendf(b, "$DATASET %s @\n$TTL %d\n%s\n%s\n", kind, ttl, testPoint, strings.Join(entries, "\n"))
	}
	dataset("ip4set", ip4, z.IPv4)
	dataset("ip6trie", ip6, z.IPv6)
	dataset("dnset", names, z.Names)
	return b
}

// A Server is a running rbldnsd.
type Server struct {
	Addr string // the host and UDP port, on loopback

	t      testing.TB
	dir    string
	serial uint32
	cmd    *exec.Cmd
	output bytes.Buffer  // safe to read once exited is closed
	exited chan struct{} // closed when the process has ended
}

// Start serves one or more zones until the test ends. Without rbldnsd it skips
// the test, or fails it if the CI environment variable is set.
func Start(t testing.TB, zones ...Zone) *Server {
	t.Helper()
	program := external.Program(t, "rbldnsd", "rbldnsd")
	s := &Server{t: t, dir: t.TempDir(), serial: 1}
	// Started by root, rbldnsd reads its files as another user.
	s.must(os.Chmod(s.dir, 0o755))
	args := []string{"-n"}
	if os.Geteuid() == 0 {
		args = append(args, "-u", "nobody")
	}
	var specs []string
	for _, z := range zones {
		s.write(z)
		specs = append(specs, z.Name+":combined:"+z.Name)
	}
	// Another process can take the port between our finding it and its use.
	for range 3 {
		s.Addr = s.freeAddr()
		s.launch(program, append(append(args, "-b", strings.Replace(s.Addr, ":", "/", 1)), specs...))
		if s.serves(zones[0]) {
			return s
		}
		s.Stop()
	}
	t.Fatalf("rbldnsd did not start:\n%s", &s.output)
	return nil
}

// Set replaces the data of one of the zones given to [Start], and returns once
// the new data is served.
func (s *Server) Set(z Zone) {
	s.t.Helper()
	s.serial++
	s.write(z)
	s.must(s.cmd.Process.Signal(syscall.SIGHUP))
	if !s.serves(z) {
		s.Stop()
		s.t.Fatalf("rbldnsd did not reload %s:\n%s", z.Name, &s.output)
	}
}

// Stop ends the server before the test does.
func (s *Server) Stop() {
	_ = s.cmd.Process.Kill() // fails only if it has already ended
	<-s.exited
}

func (s *Server) launch(program string, args []string) {
	s.t.Helper()
	s.cmd = exec.Command(program, args...)
	s.cmd.Dir, s.cmd.Stdout, s.cmd.Stderr = s.dir, &s.output, &s.output
	s.must(s.cmd.Start())
	s.exited = make(chan struct{})
	go func() {
		defer close(s.exited)
		_ = s.cmd.Wait() // being killed is how it ends
	}()
	s.t.Cleanup(s.Stop)
}

func (s *Server) write(z Zone) {
	s.t.Helper()
	path := filepath.Join(s.dir, z.Name)
	s.must(os.WriteFile(path, z.file(s.serial), 0o644))
	s.must(os.Chmod(path, 0o644)) // whatever the umask
	// rbldnsd notices a change by the file's time, in whole seconds.
	changed := time.Unix(1e9+int64(s.serial), 0)
	s.must(os.Chtimes(path, changed, changed))
}

func (s *Server) freeAddr() string {
	s.t.Helper()
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	s.must(err)
	defer conn.Close()
	return conn.LocalAddr().String()
}

// serves waits until the zone has the current serial, and reports false if
// the server ends or takes too long.
func (s *Server) serves(z Zone) bool {
	query := new(dns.Msg).SetQuestion(dns.Fqdn(z.Name), dns.TypeSOA)
	giveUp := time.After(20 * time.Second)
	for {
		if reply, err := dns.Exchange(query, s.Addr); err == nil && len(reply.Answer) > 0 {
			if soa, ok := reply.Answer[0].(*dns.SOA); ok && soa.Serial == s.serial {
				return true
			}
		}
		select {
		case <-time.After(5 * time.Millisecond):
		case <-s.exited:
			return false
		case <-giveUp:
			return false
		}
	}
}

func (s *Server) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}
