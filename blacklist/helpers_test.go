package blacklist

import (
	"context"
	"net"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"
)

var (
	someID  = strings.Repeat("a", 52)
	otherID = strings.Repeat("b", 52)
	spammer = from("192.0.2.7")
)

const (
	spammerName = "7.2.0.192.bl.test."
	// patient is a timeout that a busy machine does not reach.
	patient = 30 * time.Second
)

func from(addr string) Subject { return Subject{Addr: netip.MustParseAddr(addr)} }

func parseAll[T any, P interface {
	*T
	UnmarshalText([]byte) error
}](texts ...string) []T {
	all := make([]T, len(texts))
	for i, text := range texts {
		if err := P(&all[i]).UnmarshalText([]byte(text)); err != nil {
			panic(err)
		}
	}
	return all
}

// A rig is a Checker whose clock moves only when told to.
type rig struct {
	*Checker
	t       *testing.T
	elapsed atomic.Int64
	stop    func()
}

func start(t *testing.T, cfg Config) *rig {
	if cfg.Timeout == 0 {
		cfg.Timeout = patient
	}
	r := &rig{Checker: New(cfg, nil), t: t}
	epoch := time.Now()
	r.now = func() time.Time { return epoch.Add(time.Duration(r.elapsed.Load())) }
	r.resolvConf = t.TempDir() + "/missing"
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	wg.Go(func() { r.Run(ctx) })
	r.stop = func() { cancel(); wg.Wait() }
	t.Cleanup(r.stop)
	return r
}

func (r *rig) advance(d time.Duration) { r.elapsed.Add(int64(d)) }

func (r *rig) want(s Subject, status Status) Verdict {
	r.t.Helper()
	v := r.Check(r.t.Context(), s)
	if v.Status != status {
		r.t.Fatalf("%v is %+v, want %v; health: %+v", s, v, status, r.Health())
	}
	return v
}

// awaitHealth waits for the first zone to be healthy, or to have the cause.
func (r *rig) awaitHealth(cause string) {
	r.t.Helper()
	eventually(r.t, func() bool {
		h := r.Health()[0]
		return h.Healthy == (cause == "") && strings.Contains(h.Cause, cause)
	})
}

// eventually polls, since real sockets keep a test out of a synctest bubble.
func eventually(t *testing.T, ok func() bool) {
	t.Helper()
	giveUp := time.After(patient)
	for tick := time.Tick(2 * time.Millisecond); !ok(); {
		select {
		case <-tick:
		case <-giveUp:
			t.Fatal("the condition never came true")
		}
	}
}

// A behaviour fills in a reply, which starts as an empty NOERROR, and reports
// whether to send it.
type behaviour func(reply *dns.Msg, tcp bool) bool

func record(text string) dns.RR {
	rr, err := dns.NewRR(text)
	if err != nil {
		panic(err)
	}
	return rr
}

// records answers with those of the given type, or CNAMEs. "@" is the name asked.
func records(texts ...string) behaviour {
	return func(reply *dns.Msg, _ bool) bool {
		q := reply.Question[0]
		for _, text := range texts {
			rr := record(strings.Replace(text, "@", q.Name, 1))
			if rrtype := rr.Header().Rrtype; rrtype == q.Qtype || rrtype == dns.TypeCNAME {
				reply.Answer = append(reply.Answer, rr)
			}
		}
		return true
	}
}

func rcode(code int, authority ...string) behaviour {
	return func(reply *dns.Msg, _ bool) bool {
		reply.Rcode = code
		for _, text := range authority {
			reply.Ns = append(reply.Ns, record(text))
		}
		return true
	}
}

var (
	listed = records("@ 60 A 127.0.0.2")
	absent = rcode(dns.RcodeNameError, "bl.test. 60 SOA ns. admin. 1 1 1 1 60")
)

func silent(*dns.Msg, bool) bool { return false }

// A mock serves bl.test, which at first lists only the test points.
type mock struct {
	addr string

	mu     sync.Mutex
	byName map[string]behaviour // "*" overrides all names
	asked  map[string]int       // queries for A records
}

func newMock(t *testing.T) *mock {
	m := &mock{byName: map[string]behaviour{}, asked: map[string]int{}}
	for _, p := range []testPoints{ip4Points, ip6Points, namePoints} {
		m.byName[p.present.in("bl.test")] = listed
	}
	for m.addr == "" {
		tcp, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		udp, err := net.ListenPacket("udp", tcp.Addr().String())
		if err != nil { // the port is free for TCP only
			tcp.Close()
			continue
		}
		m.addr = tcp.Addr().String()
		m.serve(t, &dns.Server{Listener: tcp})
		m.serve(t, &dns.Server{PacketConn: udp})
	}
	return m
}

func (m *mock) serve(t *testing.T, server *dns.Server) {
	started := make(chan struct{})
	server.Handler, server.NotifyStartedFunc = m, func() { close(started) }
	var wg sync.WaitGroup
	wg.Go(func() { _ = server.ActivateAndServe() })
	<-started
	t.Cleanup(func() { _ = server.Shutdown(); wg.Wait() })
}

func (m *mock) ServeDNS(w dns.ResponseWriter, query *dns.Msg) {
	q, behave := query.Question[0], absent
	m.mu.Lock()
	if q.Qtype == dns.TypeA {
		m.asked[q.Name]++
	}
	for _, name := range []string{q.Name, "*"} {
		if b := m.byName[name]; b != nil {
			behave = b
		}
	}
	m.mu.Unlock()
	if reply := new(dns.Msg).SetReply(query); behave(reply, w.LocalAddr().Network() == "tcp") {
		_ = w.WriteMsg(reply)
	}
}

func (m *mock) set(name string, b behaviour) *mock {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.byName[name] = b
	return m
}

func (m *mock) spammerQueries() int { return m.queries(spammerName) }

func (m *mock) zone() Zone { return Zone{Name: "bl.test", Server: m.addr} }

func (m *mock) config() Config { return Config{Zones: []Zone{m.zone()}, Timeout: patient} }
