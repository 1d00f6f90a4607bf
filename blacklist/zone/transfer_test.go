package zone

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/weir-relay/weir/blacklist/lists"
)

func TestATransferSpansManySignedMessages(t *testing.T) {
	s := start(t, testKeys)
	const n = 5000
	listings := []lists.Listing{{Key: lists.Key{Domain: strings.Repeat("abcd.", 48) + "example", Reach: lists.Exact}}} // too long to ask for
	for i := range n {
		listings = append(listings, lists.Listing{Key: lists.Key{Domain: fmt.Sprintf("d%d.example", i)}})
	}
	s.table.Replace("feed", listings)
	origin := "domain." + parent

	transfer := dns.Transfer{TsigSecret: map[string]string{"reader.": secret}, ReadTimeout: 20 * time.Second}
	envelopes, err := transfer.In(signed(new(dns.Msg).SetIxfr(origin, 0, ".", "."), "reader"), s.addr)
	s.must(err)
	var records []dns.RR
	for e := range envelopes {
		s.must(e.Error)
		records = append(records, e.RR...)
		s.table.Replace("feed", nil) // what is under way is not affected
	}
	if len(records) != 3+2+4*n || records[0].String() != records[len(records)-1].String() {
		t.Errorf("%d records, from %v to %v", len(records), records[0], records[len(records)-1])
	}
}

func TestOnlyAnOlderSerialGetsTheZone(t *testing.T) {
	s := start(t, testKeys)
	for _, ours := range []uint32{1, 1_800_000_000, 1<<32 - 1} {
		s.serial.Store(ours)
		for ahead, newer := range map[uint32]bool{0: true, 1: true, 1<<31 - 1: true, 1 << 31: false, 1<<31 + 1: false, 1<<32 - 1: false} {
			for _, network := range []string{"tcp", "udp"} {
				got := s.ask(network, signed(new(dns.Msg).SetIxfr("id."+parent, ours+ahead, ".", "."), "reader")).Answer
				if (len(got) == 1) != (newer || network == "udp") || got[0].(*dns.SOA).Serial != ours {
					t.Errorf("at %d, IXFR from %d by %s gives %v", ours, ours+ahead, network, got)
				}
			}
		}
	}
}

func TestAZoneThatExpandsTooFarIsNotTransferred(t *testing.T) {
	s := start(t, testKeys)
	listings := make([]lists.Listing, maxNames/128+1)
	for i := range listings {
		listings[i].Prefix = netip.PrefixFrom(netip.AddrFrom4([4]byte{byte(1 + i>>16), byte(i >> 8), byte(i)}), 25)
	}
	s.table.Replace("feed", listings)
	m := signed(new(dns.Msg).SetAxfr("ip4."+parent).SetEdns0(1232, false), "reader")
	reply, _, err := (&dns.Client{Net: "tcp", Timeout: time.Minute, TsigSecret: map[string]string{"reader.": secret}}).Exchange(m, s.addr)
	s.must(err)
	if summary(reply) != "SERVFAIL" || !strings.Contains(reply.String(), "more than 16000000 names") {
		t.Error(reply)
	}
}

func TestNotifyIsRepeatedUntilAnswered(t *testing.T) {
	udp, tcp, err := Listen("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer udp.Close()
	tcp.Close()
	s := start(t, testKeys+fmt.Sprintf("zones = ['id']\nnotify = [%q]", udp.LocalAddr()))
	s.must(udp.SetReadDeadline(time.Now().Add(30 * time.Second)))
	for range 2 {
		raw, m := make([]byte, 1024), new(dns.Msg)
		n, _, err := udp.ReadFrom(raw)
		s.must(err)
		s.must(m.Unpack(raw[:n]))
		s.must(dns.TsigVerify(slices.Clone(raw[:n]), secret, "", false))
		if m.Opcode != dns.OpcodeNotify || m.Question[0].Name != "id."+parent {
			t.Error(m)
		}
	}
}
