package retention_test

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/retention"
)

// keyed writes a policy from texts such as "q=a+b", "q.a=a/1h" and "q.off=".
func keyed(rules ...string) (policy string) {
	for _, rule := range rules {
		name, rest, _ := strings.Cut(rule, "=")
		key, ttl, ends := strings.Cut(rest, "/")
		var paths []string
		for path := range strings.FieldsFuncSeq(key, func(r rune) bool { return r == '+' }) {
			paths = append(paths, "'"+path+"'")
		}
		policy += fmt.Sprintf("[[type]]\nname = %q\nkey = [%s]\n", name, strings.Join(paths, ","))
		if ends {
			policy += fmt.Sprintf("key_ttl = %q\n", ttl)
		}
	}
	return policy
}

func (n *node) reloadKeys(rules ...string) {
	n.t.Helper()
	tb.Check(n.t, n.setPolicy(keyed(rules...)))
	synctest.Wait()
}

// wantKey checks which log takes a type's values, written as for keyed, and that it has been given that key. "" is none.
func (n *node) wantKey(eventType, want string) {
	n.t.Helper()
	rule, got := n.ValuesOf(eventType), ""
	if name, isValues := policies.CutValuesLog(rule.Type); isValues {
		got = strings.TrimSuffix(fmt.Sprintf("%s=%s/%s", name, strings.Join(rule.KeyPaths(), "+"), policies.Duration(rule.TTL())), "/"+policies.Duration(0).String())
	}
	logs, _ := n.disk.Limits(time.Now())
	if log := logs[rule.Type]; got != want || log.Key != rule.Key || log.Age != rule.Age {
		n.t.Fatalf("%s has the values of %s under %q in the log %+v, want %q", n.id.Credential.Name(), eventType, got, log, want)
	}
}

func TestAKeyIsLearnedAndEndsOnlyWhenToldTo(t *testing.T) {
	simulate(t, func(t *testing.T, org *tb.Organisation) {
		a, b := start(t, org, "a", keyed("q=x", "q.own=y/1h", "q.same=x", "q.off=")), start(t, org, "b", "")
		meet(a, b)
		a.reloadKeys("q=x")
		a.reloadKeys()
		a, b = a.restart(a.disk), b.restart(b.disk)
		meet(a, b)
		for _, n := range []*node{a, b} {
			n.wantKey("q.sub", "q=x")
			n.wantKey("q.own", "q.own=y/1h")
			n.wantKey("q.same", "q.same=x") // or the values in its log would be lost
			n.wantKey("q.off", "q=x")
			n.wantLog("q", "")
		}
		b.reloadKeys("q=a", "q.own=")
		meet(a, b)
		a.wantKey("q", "q=a")
		a.wantKey("q.own", "")
		a.reloadKeys("q=a")
		b.reloadKeys("q=")
		meet(a, b)
		b.wantWarning("keeps the current values of q (by a)")
		a.reloadKeys("q=")
		meet(a, b)
		b.wantKey("q", "")
		b.wantWarning("")
	})
}

func TestRelaysAgreeOnOneOfDifferentKeys(t *testing.T) {
	simulate(t, func(t *testing.T, org *tb.Organisation) {
		a, b, c := start(t, org, "a", keyed("q=z/5h", "r=z", "s=y+x")), start(t, org, "b", keyed("q=a+b/1h", "r.sub=a", "s=x+y")), start(t, org, "c", "")
		meet(a, b, c)
		for _, n := range []*node{a, b, c} {
			n.wantKey("q", "q=a+b/5h")
			n.wantKey("r.sub", "r.sub=a")
			n.wantKey("s", "s=x+y")
			n.wantWarning("different keys to q (by a and b, for 5h);")
		}
		b.reloadKeys("q=z/5h")
		meet(a, b, c)
		for _, n := range []*node{a, b, c} {
			n.wantKey("q", "q=z/5h")
			n.wantWarning("")
		}
	})
}

func TestAKeyIsStoredOnlyWithAGrantAndADisk(t *testing.T) {
	simulate(t, func(t *testing.T, org *tb.Organisation) {
		a := start(t, org, "a", keyed("q=x", "r=x"))
		b := run(t, relayOf(org, "b", "q"), newDisk(), retention.Setup{HasDisk: true}, keyed("q.sub=y", "s=x"))
		homeless := run(t, relayOf(org, "c", "*"), newDisk(), retention.Setup{}, "")
		meet(a, b, homeless)
		a.wantKey("q.sub", "q.sub=y")
		a.wantKey("s", "")
		b.wantKey("q", "q=x")
		b.wantKey("r", "")
		homeless.wantKey("q", "")
		if paths := homeless.KeyOf("q.other").KeyPaths(); !slices.Equal(paths, []string{"x"}) {
			t.Errorf("a relay without a disk knows the key %q", paths)
		}
	})
}

func TestANewRelayWaitsForTheKeyOfATypeThatItRetains(t *testing.T) {
	simulate(t, func(t *testing.T, org *tb.Organisation) {
		a := start(t, org, "a", keyed("q=x"))
		b := run(t, relayOf(org, "b", "*"), newDisk(), retention.Setup{HasDisk: true, HasPeers: true}, retain("q=1h"))
		if _, unknown := b.LogOf("q"); unknown == nil {
			t.Fatal("an event would be acknowledged, and be no current value")
		}
		meet(a, b)
		b.wantLog("q", "q=1h")
		b.wantKey("q", "q=x")
	})
}

func TestLongKeysDoNotOutgrowANotice(t *testing.T) {
	simulate(t, func(t *testing.T, org *tb.Organisation) {
		var rules []string
		for i := 0; len(rules) < 200; i++ {
			if name := fmt.Sprint("t", i); crc32.ChecksumIEEE([]byte(policies.ValuesLog(name)))%retention.Pages == 0 {
				rules = append(rules, name+"="+strings.Repeat(`"`, 200))
			}
		}
		a := start(t, org, "a", keyed(rules...))
		for _, body := range a.Announced() {
			if len(body) > wire.MaxNotice {
				t.Errorf("a page has %d bytes", len(body))
			}
		}
		a.wantWarning("as many rules")
	})
}
