package zone

import (
	"encoding/base64"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/text/encoding/unicode"
)

func TestSecretFiles(t *testing.T) {
	s := start(t, testKeys)
	if shown := string(s.policy.Load().TOML()); strings.Contains(shown, secret) || !strings.Contains(shown, s.dir) {
		t.Errorf("the policy is shown as\n%s", shown)
	}
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(secret + "\r\n")
	s.must(err)
	for _, text := range []string{secret, "\ufeff" + secret + " \r\n", secret[:8] + "\n" + secret[8:], utf16} {
		s.write("secret", text)
		s.reload(testKeys)
		if got := summary(s.ask("udp", signed(question("test.id", dns.TypeA), "reader"))); got != "NOERROR 127.0.0.2" {
			t.Errorf("with %q: %s", text, got)
		}
	}
	for text, want := range map[string]string{
		"": "0 bytes", "c2hvcnQ=": "5 bytes", `key "k" { secret "` + secret + `"; };`: "not base64", strings.Repeat("A", 9000): "too long",
	} {
		s.write("secret", text)
		if _, err := LoadKeys(s.policy.Load()); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTransfersAndUpdatesNeedTheRightKey(t *testing.T) {
	s := start(t, "")
	requests := map[string]func() *dns.Msg{
		"axfr":   func() *dns.Msg { return new(dns.Msg).SetAxfr("ip4." + parent) },
		"ixfr":   func() *dns.Msg { return new(dns.Msg).SetIxfr("ip4."+parent, 0, ".", ".") },
		"update": func() *dns.Msg { return updateOf(t, "ip4", "add 7.2.0.192 A 127.0.0.2") },
	}
	refused := func(want int, tsigError uint16, secret string, sign func(*dns.Msg) *dns.Msg, names ...string) {
		t.Helper()
		for _, name := range names {
			m, client := sign(requests[name]()), dns.Client{Net: "tcp", Timeout: 10 * time.Second}
			if m.IsTsig() != nil {
				client.TsigSecret = map[string]string{m.IsTsig().Hdr.Name: secret}
			}
			reply, _, err := client.Exchange(m, s.addr)
			if reply == nil || reply.Rcode != want || len(reply.Answer) > 0 || s.manual() != "" || tsigError != 0 && reply.IsTsig().Error != tsigError {
				t.Errorf("%s: %v\n%v", name, err, reply)
			}
		}
	}
	by := func(name, algorithm string, skew int64) func(*dns.Msg) *dns.Msg {
		return func(m *dns.Msg) *dns.Msg { return m.SetTsig(name, algorithm, fudge, time.Now().Unix()+skew) }
	}
	unsigned, all := func(m *dns.Msg) *dns.Msg { return m }, []string{"axfr", "ixfr", "update"}

	refused(dns.RcodeRefused, 0, "", unsigned, all...)
	refused(dns.RcodeNotAuth, dns.RcodeBadKey, secret, by("writer.", dns.HmacSHA256, 0), all...)

	s.reload(testKeys)
	refused(dns.RcodeRefused, 0, "", unsigned, all...)
	refused(dns.RcodeRefused, 0, secret, by("writer.", dns.HmacSHA256, 0), "axfr", "ixfr")
	refused(dns.RcodeRefused, 0, secret, by("reader.", dns.HmacSHA256, 0), "update")
	refused(dns.RcodeRefused, 0, secret, by("narrow.", dns.HmacSHA256, 0), all...)
	for _, name := range []string{"reader.", "writer."} {
		refused(dns.RcodeNotAuth, dns.RcodeBadSig, base64.StdEncoding.EncodeToString([]byte("another")), by(name, dns.HmacSHA256, 0), all...)
		refused(dns.RcodeNotAuth, dns.RcodeBadKey, secret, by(name, dns.HmacSHA1, 0), all...)
		refused(dns.RcodeNotAuth, dns.RcodeBadTime, secret, by(name, dns.HmacSHA256, -1000), all...)
	}
	if got := s.ask("tcp", signed(requests["axfr"](), "reader")).Answer; len(got) != 5 {
		t.Errorf("the right key gets %v", got)
	}

	s.reload("")
	refused(dns.RcodeNotAuth, dns.RcodeBadKey, secret, by("reader.", dns.HmacSHA256, 0), "axfr")
}
