package zone

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/internal/testing/external"
)

// tool runs dig or nsupdate to its end.
func (s *fixture) tool(name, input string, args ...string) (output string, ok bool) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), 30*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, external.Program(s.t, name, "bind9-dnsutils"), args...)
	cmd.Stdin = strings.NewReader(input)
	out, err := cmd.CombinedOutput()
	return string(out), err == nil
}

// daemon runs NSD or unbound until the test ends.
func (s *fixture) daemon(name, config string) {
	s.t.Helper()
	cmd := exec.CommandContext(s.t.Context(), external.Program(s.t, name, name), "-d", "-c", s.write(name+".conf", config))
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // so that it ends its children
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = s.t.Output(), s.t.Output(), 10*time.Second
	s.must(cmd.Start())
	s.t.Cleanup(func() { _ = cmd.Wait() }) // being signalled is how it ends
}

func (s *fixture) freeAddr() string {
	udp, tcp, err := Listen("127.0.0.1:0")
	s.must(err)
	defer udp.Close()
	defer tcp.Close()
	return tcp.Addr().String()
}

// at spells an address as NSD and unbound do.
func at(addr string) string { return strings.Replace(addr, ":", "@", 1) }

func TestDig(t *testing.T) {
	s := start(t, testKeys)
	s.list("feed", strings.Repeat("long ", 150), "192.0.2.0/24")
	host, port, _ := net.SplitHostPort(s.addr)
	key := "hmac-sha256:reader:" + secret
	for args, want := range map[string]string{
		"7.2.0.192.ip4 A +short":                    "127.0.0.2\n",
		"7.2.0.192.ip4 TXT +noedns":                 "Truncated, retrying in TCP mode",
		"7.2.0.192.ip4 TXT +tcp +short":             `long " "long`,
		"0.192.ip4 A":                               "flags: qr aa rd; QUERY: 1, ANSWER: 0, AUTHORITY: 1",
		"1.192.ip4 A":                               "status: NXDOMAIN",
		"ip4 SOA +edns=1 +noednsnegotiation":        "status: BADVERS",
		"ip4 AXFR":                                  "Transfer failed",
		"ip4 AXFR -y " + key:                        "XFR size: 7 records",
		"ip4 IXFR=0 -y " + key:                      "*.2.0.192.ip4." + parent,
		"ip4 IXFR=999 -y " + key:                    "XFR size: 1 records",
		"ip4 IXFR=999 +notcp -y " + key:             "SOA\tlocalhost.",
		"ip4 SOA -y hmac-sha256:stranger:" + secret: "BADKEY",
	} {
		name, rest, _ := strings.Cut(args, " ")
		out, _ := s.tool("dig", "", append([]string{"-r", "@" + host, "-p", port, name + "." + parent}, strings.Fields(rest)...)...)
		if !strings.Contains(out, want) || want != "BADKEY" && strings.Contains(out, "verify") || strings.Contains(out, "malformed") {
			t.Errorf("dig %s: want %q in\n%s", args, want, out)
		}
	}
}

func TestNsupdate(t *testing.T) {
	s := start(t, testKeys)
	const key, name = "key hmac-sha256:writer ", "7.2.0.192.ip4." + parent
	ban := fmt.Sprintf("prereq nxdomain %s\nupdate add %[1]s 60 A 127.0.0.2\nupdate add %[1]s 60 TXT \"port scans\"", name)
	for _, step := range []struct{ script, output, manual string }{
		{ban, "REFUSED", ""},
		{key + secret + "\n" + ban, "", "192.0.2.7 2 port scans"},
		{key + secret + "\n" + ban, "YXDOMAIN", "192.0.2.7 2 port scans"},
		{key + secret + "\nupdate delete " + name, "", ""},
	} {
		// With no zone line, nsupdate finds the zone by asking for the name's SOA.
		out, ok := s.tool("nsupdate", "server "+strings.Replace(s.addr, ":", " ", 1)+"\n"+step.script+"\nsend\n")
		if ok != (step.output == "") || !strings.Contains(out, step.output) || s.manual() != step.manual {
			t.Fatalf("%s\nprints %q, and leaves %q", step.script, out, s.manual())
		}
	}
}

// crowd fills the lists with nested prefixes of every length, domains, holes
// and exemptions, and returns names in and around them.
func (s *fixture) crowd(seed uint64) (names []string) {
	r := rand.New(rand.NewPCG(seed, 0))
	random := func() lists.Key {
		kind := r.IntN(3)
		if kind == 2 {
			domain := "example"
			for range 1 + r.IntN(4) {
				domain = string(rune('a'+r.IntN(3))) + "." + domain
			}
			return lists.Key{Domain: domain, Reach: lists.Reach(r.IntN(3))}
		}
		raw := make([]byte, []int{4, 16}[kind])
		for _, i := range []int{0, 1, len(raw) - 2, len(raw) - 1} {
			raw[i] = []byte{32, 33, 127, 200}[r.IntN(4)]
		}
		addr, _ := netip.AddrFromSlice(raw)
		return lists.Key{Prefix: netip.PrefixFrom(addr, addr.BitLen()-r.IntN(1+r.IntN(addr.BitLen()))).Masked()}
	}
	for _, list := range s.table.Lists() {
		s.table.Replace(list, nil)
	}
	listNames := []string{lists.Allowed, lists.Manual, lists.Manual, "feed", "feed", "feed"}
	for i := range 120 {
		s.table.Put(listNames[r.IntN(len(listNames))], lists.Listing{Key: random(), Except: r.IntN(5) == 0, Code: uint8(2 + r.IntN(3)), Reason: fmt.Sprintf(`"é" \ %d`, i)})
	}
	s.advance()
	for range 600 {
		k := random()
		if addr := k.Prefix.Addr(); addr.IsValid() {
			k = lists.AddrKey([]netip.Addr{addr, addr.Next(), addr.Prev()}[r.IntN(3)])
		} else {
			k.Reach = lists.Exact
		}
		names = append(names, k.Owners()[0]+"."+string(k.Zone()))
	}
	return append(names, "test.id", "invalid.id", someID+".id")
}

// compare checks that another server answers as this one does.
func (s *fixture) compare(server string, names []string) {
	s.t.Helper()
	listed := 0
	for _, name := range names {
		for _, rrtype := range []uint16{dns.TypeA, dns.TypeTXT} {
			ours := s.ask("udp", question(name, rrtype))
			theirs, err := exchange("udp", server, question(name, rrtype))
			s.must(err)
			if summary(ours) != summary(theirs) {
				s.t.Fatalf("%s: we answer %s, and the other server %s", name, summary(ours), summary(theirs))
			}
			listed += len(ours.Answer)
		}
	}
	if listed < len(names)/5 || listed > len(names)*9/5 {
		s.t.Errorf("%d of %d answers are listings, which compares too little", listed, 2*len(names))
	}
}

// awaitSerial waits until another server gives the current serial for each zone.
func (s *fixture) awaitSerial(server string) {
	s.t.Helper()
	for _, zone := range lists.Zones() {
		await(s.t, "the serial of "+string(zone), func() bool {
			reply, err := exchange("tcp", server, question(string(zone), dns.TypeSOA))
			return err == nil && len(reply.Answer) == 1 && reply.Answer[0].(*dns.SOA).Serial == s.serial.Load()
		})
	}
}

func TestUnboundWithStrictMinimisation(t *testing.T) {
	s := start(t, "")
	names, resolver := s.crowd(1), s.freeAddr()
	// Every name outside the stub zone is refused, and the root too is at our
	// server, so that nothing can be asked of any other.
	s.daemon("unbound", fmt.Sprintf(`server:
	interface: %s
	outgoing-interface: 127.0.0.1
	do-ip6: no
	do-not-query-localhost: no
	qname-minimisation: yes
	qname-minimisation-strict: yes
	harden-below-nxdomain: yes
	use-caps-for-id: yes
	module-config: "iterator"
	local-zone: "." refuse
	local-zone: %[2]q transparent
	username: ""
	chroot: ""
	pidfile: ""
	directory: %[3]q
	use-syslog: no
	verbosity: 0
	so-sndbuf: 0
stub-zone:
	name: %[2]q
	stub-addr: %[4]s
stub-zone:
	name: "."
	stub-addr: %[4]s
`, at(resolver), parent, s.dir, at(s.addr)))
	s.awaitSerial(resolver)
	s.compare(resolver, names)
}

func TestNSDAsASecondary(t *testing.T) {
	s := start(t, "")
	secondary := s.freeAddr()
	s.reload(testKeys + fmt.Sprintf("notify = [%q]", secondary))
	s.list("feed", "trap", trapLists...)
	config := fmt.Sprintf(`server:
	ip-address: %s
	do-ip6: no
	username: ""
	chroot: ""
	pidfile: ""
	database: ""
	zonesdir: %[2]q
	xfrdir: %[2]q
	xfrdfile: "xfrd.state"
	zonelistfile: "zone.list"
	xfrd-reload-timeout: 0
	rrl-ratelimit: 0
remote-control:
	control-enable: no
key:
	name: reader
	algorithm: hmac-sha256
	secret: %[3]q
`, at(secondary), s.dir, secret)
	// With so long a refresh time, only NOTIFY can bring a change.
	for _, zone := range lists.Zones() {
		config += fmt.Sprintf("zone:\n\tname: %s.%s\n\trequest-xfr: %s reader\n\tallow-notify: 127.0.0.1 reader\n\tmin-refresh-time: 3600\n", zone, parent, at(s.addr))
	}
	s.daemon("nsd", config)
	s.awaitSerial(secondary)
	t.Run("as another relay sees it", func(t *testing.T) { checkAsARelay(t, secondary) })
	for seed := range uint64(2) {
		names := s.crowd(seed)
		s.awaitSerial(secondary)
		s.compare(secondary, names)
	}
}
