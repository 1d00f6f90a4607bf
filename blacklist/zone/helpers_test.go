package zone

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/policies"
)

const (
	parent = "bl.weir.internal."
	// testKeys all have the same secret.
	testKeys = `
[[dns.key]]
name = "Writer"
secret_file = "secret"
update = true
[[dns.key]]
name = "narrow"
secret_file = "secret"
update = true
transfer = true
zones = ["id"]
[[dns.key]]
name = "reader"
secret_file = "secret"
transfer = true
`
)

var (
	someID = strings.Repeat("abcd", 13)
	secret = base64.StdEncoding.EncodeToString([]byte("a secret for the tests alone"))
)

// A fixture is a running server and the little of a relay that it needs.
type fixture struct {
	*Server
	t      *testing.T
	addr   string
	dir    string
	table  lists.Table
	policy atomic.Pointer[policies.Policy]
	serial atomic.Uint32
	full   atomic.Bool // makes updates fail
	stop   func()

	async.Signal
}

func (s *fixture) Table() *lists.Table { return &s.table }
func (s *fixture) Serial() uint32      { return s.serial.Load() }

func (s *fixture) Update(_ time.Time, _ string, add []lists.Listing, remove []lists.Key) error {
	if s.full.Load() {
		return errors.New("the disk is full")
	}
	s.table.Change(lists.Manual, add, remove)
	s.advance()
	return nil
}

func start(t *testing.T, policy string) *fixture {
	t.Helper()
	s := &fixture{t: t, dir: t.TempDir()}
	s.Server = New(Setup{Lists: s, Policy: &s.policy, Log: slog.New(slog.NewTextHandler(t.Output(), nil))})
	s.write("secret", secret+"\n")
	s.reload(policy)
	udp, tcp, err := Listen("127.0.0.1:0")
	s.must(err)
	s.addr = tcp.Addr().String()
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := s.Serve(ctx, udp, tcp); err != nil {
			t.Error(err)
		}
	}()
	s.stop = func() {
		cancel()
		<-done
	}
	t.Cleanup(s.stop)
	return s
}

func (s *fixture) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *fixture) write(name, text string) string {
	s.t.Helper()
	path := filepath.Join(s.dir, name)
	s.must(os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (s *fixture) reload(text string) {
	s.t.Helper()
	policy, err := policies.Load(s.write("policy.toml", text))
	s.must(err)
	keys, err := LoadKeys(policy)
	s.must(err)
	s.policy.Store(policy)
	s.SetKeys(keys)
	s.advance()
}

func (s *fixture) advance() {
	s.serial.Add(1)
	s.Notify()
}

// list adds keys to a list; "!" makes a hole.
func (s *fixture) list(name, reason string, keys ...string) {
	s.t.Helper()
	for _, text := range keys {
		text, hole := strings.CutPrefix(text, "!")
		k, err := lists.ParseKey(text)
		s.must(err)
		s.table.Put(name, lists.Listing{Key: k, Except: hole, Reason: reason})
	}
	s.advance()
}

func question(name string, rrtype uint16) *dns.Msg {
	return new(dns.Msg).SetQuestion(name+"."+parent, rrtype)
}

func signed(m *dns.Msg, keyName string) *dns.Msg {
	return m.SetTsig(keyName+".", dns.HmacSHA256, fudge, time.Now().Unix())
}

func exchange(network, server string, m *dns.Msg) (*dns.Msg, error) {
	client := dns.Client{Net: network, Timeout: 10 * time.Second}
	if t := m.IsTsig(); t != nil {
		client.TsigSecret = map[string]string{t.Hdr.Name: secret}
	}
	reply, _, err := client.Exchange(m, server)
	return reply, err
}

func (s *fixture) ask(network string, m *dns.Msg) *dns.Msg {
	s.t.Helper()
	reply, err := exchange(network, s.addr, m)
	// The library gives an error with every signed NOTAUTH.
	if reply == nil || reply.Rcode != dns.RcodeNotAuth {
		s.must(err)
	}
	return reply
}

// summary returns a reply's code and the data of its answers.
func summary(m *dns.Msg) string {
	text := dns.RcodeToString[m.Rcode]
	for _, rr := range m.Answer {
		text += " " + strings.TrimPrefix(rr.String(), rr.Header().String())
	}
	return text
}

// manual returns the manual list as text.
func (s *fixture) manual() string {
	var entries []string
	for l := range s.table.Entries(lists.Manual) {
		entries = append(entries, strings.TrimSpace(fmt.Sprintf("%v %d %s", l.Key, l.Code, l.Reason)))
	}
	return strings.Join(entries, "; ")
}

// await polls for something that another process or a socket will bring about.
func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for giveUp := time.Now().Add(30 * time.Second); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(giveUp) {
			t.Fatal("gave up waiting for " + what)
		}
	}
}
