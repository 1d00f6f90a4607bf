package listfile

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/weir-relay/weir/blacklist/internal/dnstext"
	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/internal/testing/dnsbltest"
	"github.com/weir-relay/weir/internal/testing/external"
)

// served returns what a DNS server says of each subject, as answers does of a list.
func served(t *testing.T, server string, zone func(lists.Key) string, probes []lists.Key) (all []string) {
	t.Helper()
	for _, k := range probes {
		ask := func(qtype uint16) []dns.RR {
			reply, err := dns.Exchange(new(dns.Msg).SetQuestion(k.Owners()[0]+"."+zone(k), qtype), server)
			if err != nil {
				t.Fatal(err)
			}
			return reply.Answer
		}
		if a := ask(dns.TypeA); len(a) > 0 {
			var reason string
			if txt := ask(dns.TypeTXT); len(txt) > 0 {
				reason = dnstext.Unescape(txt[0].(*dns.TXT).Txt[:1])
			}
			all = append(all, fmt.Sprintf("%v %v %s", k, a[0].(*dns.A).A, reason))
		}
	}
	return all
}

func same(t *testing.T, got, want []string) {
	t.Helper()
	if !slices.Equal(got, want) || len(want) == 0 {
		t.Fatalf("the server says:\n%s\n\nweir says:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestReadsAsRbldnsdDoes(t *testing.T) {
	const text = `$DATASET ip4set @
$1 see https://bl.example
#$2 for more
45.0.0.1
:3:Bad, $1 $2 $7
45.0.0.2 ; a comment
45.0.0.3 :5
45.0.0.4 :6:
45.0.0.5 $ wants $$5 # no comment
45.0.0.6 :127.0.0.9: $1/$
45.0.0.010
45.1.2
!45.1.2.3
45.2/15
45.16-31
45.32.0-31
45.33.0.5-20
!45.33.0.0-15
45.34.1-45.34.3
46/24
$DATASET ip4trie @
$= ask about $= ($)
$2 this
!47.0.0.0/25
47.0.0.1 r1
47.0.0.2
47.0.0.3 =only $2
47.0.0.3 second
$DATASET ip6trie @
2001:db8:c000/36 :4:short
2001:db8:1:2
!2001:db8:1:2::bead
::2
$DATASET dnset @
:7:$ is listed
A.example
*.b.example
.c.example
!ok.c.example
!*.x.c.example
`
	probes := keys(t, `45.0.0.1 45.0.0.2 45.0.0.3 45.0.0.4 45.0.0.5 45.0.0.6 45.0.0.8 45.0.0.10 45.1.2.3 45.1.2.255 45.1.3.0 45.3.255.255 45.4.0.0
		45.15.255.255 45.31.255.255 45.32.31.255 45.32.32.0 45.33.0.5 45.33.0.15 45.33.0.16 45.33.0.21 45.34.3.255 45.34.4.0 46.0.0.255 46.0.1.0
		47.0.0.1 47.0.0.2 47.0.0.3 47.0.0.4 2001:db8:cfff::1 2001:db8:d000::1 2001:db8:1:2:ffff::1 2001:db8:1:2::bead ::2
		a.example q.a.example b.example q.b.example c.example q.c.example ok.c.example q.ok.c.example x.c.example q.x.c.example`)
	server := dnsbltest.Start(t, dnsbltest.Zone{Name: "bl.test", NoTestPoints: true, Names: []string{text}})
	same(t, served(t, server.Addr, func(lists.Key) string { return "bl.test." }, probes), answers(read(t, text, "").Listings, probes))
}

func TestReadsAMixedDnsetAsRbldnsdDoes(t *testing.T) {
	const text = `:3:Listed
spam.example
7.2.0.192 :4:one
*.100.51.198
!9.100.51.198
.113.0.203
.8.0.0.45
*.1.45
!*.2.1.45
5.2.1.45
0.0.46
*.7.0.0.47
07.0.0.48
*.8.B.D.0.1.0.0.2
!1.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.8.b.d.0.1.0.0.2
.0.0.d.f
2.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.6.2
`
	probes := keys(t, `spam.example a.spam.example 192.0.2.7 7.2.0.192 198.51.100.8 198.51.100.9 203.0.113.200 45.0.0.8 45.0.0.9 45.1.1.1 45.1.2.1 45.1.2.5
		46.0.0.0 46.0.0.1 47.0.0.7 48.0.0.7 2001:db8::1 2001:db8::2 2001:db9::2 fd00::5 2600::2 2600::3`)
	server := dnsbltest.Start(t, dnsbltest.Zone{Name: "bl.test", NoTestPoints: true, Names: []string{text}})
	want := served(t, server.Addr, func(lists.Key) string { return "bl.test." }, probes)
	for _, format := range []string{"", "rbldnsd", "dnset"} {
		same(t, want, answers(read(t, text, format).Listings, probes))
	}
}

func TestRbldnsdServesExports(t *testing.T) {
	zone := dnsbltest.Zone{Name: "bl.test", NoTestPoints: true}
	server := dnsbltest.Start(t, zone)
	for seed := range uint64(10) {
		list, probes := nested(t, rand.New(rand.NewPCG(seed, 0)))
		text, _ := write(t, "rbldnsd", list)
		zone.Names = []string{text}
		server.Set(zone)
		same(t, served(t, server.Addr, func(lists.Key) string { return "bl.test." }, probes), answers(list, probes))
	}
}

func TestNSDServesExports(t *testing.T) {
	const seeds = 10
	dir := t.TempDir()
	var zones string
	for seed := range uint64(seeds) {
		list, _ := nested(t, rand.New(rand.NewPCG(seed, 0)))
		text, _ := write(t, "zone", list)
		zones += fmt.Sprintf("zone:\n name: z%d.test\n zonefile: z%[1]d\n", seed)
		if err := os.WriteFile(filepath.Join(dir, fmt.Sprint("z", seed)), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	server := startNSD(t, dir, zones)
	for seed := range uint64(seeds) {
		list, probes := nested(t, rand.New(rand.NewPCG(seed, 0)))
		same(t, served(t, server, func(k lists.Key) string { return fmt.Sprintf("%s.z%d.test.", k.Zone(), seed) }, probes), answers(list, probes))
	}
}

func startNSD(t *testing.T, dir, zones string) (addr string) {
	program := external.Program(t, "nsd", "nsd")
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	addr = free.Addr().String()
	free.Close()
	config := fmt.Sprintf(`server:
 ip-address: %s
 do-ip6: no
 username: ""
 zonesdir: %q
 xfrdir: %[2]q
 pidfile: ""
 xfrdfile: ""
 zonelistfile: "zone.list"
 rrl-ratelimit: 0
remote-control:
 control-enable: no
%s`, strings.Replace(addr, ":", "@", 1), dir, zones)
	if err := os.WriteFile(filepath.Join(dir, "nsd.conf"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), program, "-d", "-c", filepath.Join(dir, "nsd.conf"))
	cmd.Stderr, cmd.WaitDelay = t.Output(), 10*time.Second
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // so that it ends its children
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // being stopped is how it ends
	for giveUp := time.Now().Add(20 * time.Second); time.Now().Before(giveUp); time.Sleep(10 * time.Millisecond) {
		if _, err := dns.Exchange(new(dns.Msg).SetQuestion("z0.test.", dns.TypeSOA), addr); err == nil {
			return addr
		}
	}
	t.Fatal("nsd did not start")
	return ""
}
