package main

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weir-relay/weir/internal/testing/external"
)

// A broker is what Mosquitto's clients need to reach one, as their options.
type broker []string

// upWithMQTT starts a relay, and adds a device that may use all of the types "out" and "in".
func upWithMQTT(t *testing.T) (u user, password string, b broker) {
	external.Program(t, "mosquitto_pub", "mosquitto-clients")
	u = newUser(t)
	relay, _ := u.up("--mqtt", "127.0.0.1:0")
	on := relay.await(mqttOn)
	must(t, os.WriteFile(filepath.Join(u.dir, "ca.pem"), []byte(u.run("weir", "trust", "export", "--tls")), 0o600))
	password = strings.TrimSpace(u.run("weir", "device", "add", "box", "--publish", "out", "--publish", "in", "--subscribe", "out", "--subscribe", "in", "--wide"))
	return u, password, broker{"-h", on[1], "-p", on[2], "--cafile", "ca.pem", "-u", "box", "-P", password}
}

func (b broker) pub(u user, args ...string) {
	u.run(slices.Concat([]string{"mosquitto_pub"}, b, args)...)
}

// sub returns once it has subscribed. It prints each message as "> TOPIC PAYLOAD".
func (b broker) sub(u user, name string, args ...string) *process {
	p := u.start(name, slices.Concat([]string{"stdbuf", "-oL", "mosquitto_sub", "-d", "-F", "> %t %p"}, b, args)...)
	await(u.t, regexp.MustCompile(`(?m)^Subscribed \(mid: 1\): [012]`), p.stdout)
	return p
}

var printedMessage = regexp.MustCompile(`(?m)^> .*`)

// expect waits for the last of the messages, and fails if there were any others.
func expect(t *testing.T, sub *process, messages ...string) {
	t.Helper()
	await(t, regexp.MustCompile(regexp.QuoteMeta(messages[len(messages)-1])+"\n"), sub.stdout)
	if got := printedMessage.FindAllString(sub.stdout(), -1); !slices.Equal(got, messages) {
		t.Errorf("%s got %q, want %q", filepath.Base(sub.path), got, messages)
	}
}

func TestMosquittosClientsAndWeirsHearEachOther(t *testing.T) {
	t.Parallel()
	u, _, b := upWithMQTT(t)
	native := u.start("native", "weir", "sub", "out", "n >= 0", "--count", "6")
	native.await(subscribed)
	versions := []string{"mqttv311", "mqttv5"}
	var subs []*process
	for _, version := range versions {
		subs = append(subs, b.sub(u, version, "-V", version, "-q", "2", "-t", "out/+/temp", "-t", "in"))
	}
	var want []string
	for n := range 6 {
		topic, payload := fmt.Sprintf("out/%d/temp", n), fmt.Sprintf(`{ "n": %d }`, n)
		b.pub(u, "-V", versions[n/3], "-q", fmt.Sprint(n%3), "-t", topic, "-m", payload)
		want = append(want, "> "+topic+" "+payload)
		for _, sub := range subs {
			expect(t, sub, want...)
		}
	}
	native.finish(0)
	for n := range 6 {
		if !strings.Contains(native.stdout(), fmt.Sprintf(`"n":%d`, n)) {
			t.Errorf("weir sub lacks message %d:\n%s", n, native.stdout())
		}
	}
	u.run("sh", "-c", `echo '{"n":6}' | weir pub in`)
	for _, sub := range subs {
		expect(t, sub, append(want, `> in {"n":6}`)...)
	}

	b.pub(u, "-q", "1", "-r", "-t", "out/lamp", "-m", "ON")
	if got := u.run("weir", "get", "out", "--meta"); !strings.Contains(got, `"payload":"T04="`) {
		t.Errorf("--meta does not show a payload that is no JSON: %s", got)
	}
	plain := u.start("get", "weir", "get", "out")
	plain.finish(0)
	plain.await(regexp.MustCompile("payload .* is left out"))
	for _, version := range versions {
		p := u.start("wrong", slices.Concat([]string{"mosquitto_pub"}, b[:len(b)-1], []string{"wrong", "-V", version, "-t", "out", "-n"})...)
		p.await(regexp.MustCompile(`(?i)bad user name or password|not authori[sz]ed`))
	}
}

// bridgeSettings leave at their defaults try_private, the persistent session and the protocol's version.
const bridgeSettings = `listener %s 127.0.0.1
allow_anonymous true
connection weir
address %s:%s
bridge_cafile %s
remote_username box
remote_password %s
topic out/# both 1
topic in/# both 0
%s
`

func TestAMosquittoBridgeCarriesBothWaysWithNoLoop(t *testing.T) {
	t.Parallel()
	program := external.Program(t, "mosquitto", "mosquitto")
	for name, setting := range map[string]string{"by default": "", "without notifications": "notifications false"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u, password, far := upWithMQTT(t)
			ln, err := net.Listen("tcp", "127.0.0.1:0")
			must(t, err)
			_, port, _ := net.SplitHostPort(ln.Addr().String())
			near := broker{"-h", "127.0.0.1", "-p", port}
			// Root's Mosquitto would become a user who cannot read the CA. Any other ignores that setting.
			text := "user root\n" + fmt.Sprintf(bridgeSettings, port, far[1], far[3], filepath.Join(u.dir, "ca.pem"), password, setting)
			must(t, os.WriteFile(filepath.Join(u.dir, "bridge.conf"), []byte(text), 0o600))
			must(t, ln.Close())
			bridge := u.start("bridge", program, "-v", "-c", "bridge.conf")
			bridge.await(regexp.MustCompile(`(?s)Received SUBACK.*Received SUBACK`))

			subs := []*process{near.sub(u, "near", "-t", "out/#", "-t", "in/#"), far.sub(u, "far", "-t", "out/#", "-t", "in/#")}
			var want []string
			// An echo of one message would come before the next that goes the same way.
			for n, from := range []broker{near, far, near, far, far, near, far, near} {
				topic := []string{"out/a", "in/b"}[n/4]
				from.pub(u, "-q", "1", "-t", topic, "-m", fmt.Sprint("m", n))
				want = append(want, fmt.Sprint("> ", topic, " m", n))
				for _, sub := range subs {
					expect(t, sub, want...)
				}
			}
			u.run("sh", "-c", `echo '{"n":1}' | weir pub in`)
			for _, sub := range subs {
				expect(t, sub, append(want, `> in {"n":1}`)...)
			}
			if log := bridge.stderr(); strings.Count(log, "sending CONNECT") != 1 {
				t.Errorf("the bridge connected more than once:\n%s", log)
			}
		})
	}
}
