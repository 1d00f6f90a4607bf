package proxy_test

import (
	"io"
	"net"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/client/proxy"
	"github.com/weir-relay/weir/internal/testing/testbed"
)

func TestOnlyLocalProgramsWithTheTokenGetThrough(t *testing.T) {
	r := onSockets(t)
	sub := r.Watch("quake")
	for header, status := range map[string]int{
		"Authorization: ":                       401,
		"Authorization: Bearer ":                401,
		"Authorization: Bearer " + secret[1:]:   401,
		"Authorization: Bearer " + secret + "x": 401,
		"Authorization: Basic " + secret:        401,
		"Host: rebound.example:7462":            403,
		"Host: localhost.example":               403,
		"Origin: http://localhost":              403,
		"Origin: null":                          403,
		"Sec-Fetch-Site: cross-site":            403,
	} {
		r.post("/events/quake", `{"n":-1}`, header).want(t, status)
	}
	r.post("/events/quake", "{}", "Authorization: ").want(t, 401, "no token")
	r.post("/events/quake", "{}", "Authorization: "+secret).want(t, 401, "lacks the word Bearer")
	for n, header := range []string{"Authorization: bearer  " + secret, "Host: [::1]:7462", "Host: 127.0.0.1", "Host: LOCALHOST:1"} {
		r.post("/events/quake", numbered(n, n+1), header).want(t, 200)
	}
	testbed.ExpectCount(t, sub, 0, 4)
}

func TestUnfinishedHeadersAreCutOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := testbed.Memory()
		newRig(t, testbed.Start(t, testbed.Memory(), ""), network)
		conn, err := network.Dial(t.Context(), "")
		check(t, err)
		defer conn.Close()
		check(t, conn.SetDeadline(time.Now().Add(2*proxy.HeaderTimeout)))
		_, err = io.WriteString(conn, "GET /events/quake HTTP/1.1\r\n")
		check(t, err)
		_, err = io.ReadAll(conn)
		check(t, err)
	})
}

func TestAddresses(t *testing.T) {
	for text, good := range map[string]bool{
		"127.0.0.1:0": true, "[::1]:7462": true, "localhost:7462": true, "unix:a.sock": true,
		":7462": false, "0.0.0.0:7462": false, "[::]:7462": false, "192.0.2.1:7462": false, "host.example:7462": false,
		"7462": false, "127.0.0.1:http": false, "unix:": false, "unix:@abstract": false,
	} {
		if _, err := proxy.ParseAddress(text); (err == nil) != good {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestASocketIsPrivateAndReplacesOnlyADeadOne(t *testing.T) {
	t.Chdir(t.TempDir())
	socket := proxy.Socket("a.sock")
	ln, err := socket.Listen()
	check(t, err)
	if info, err := os.Stat("a.sock"); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the socket is %v, %v", info, err)
	}
	check(t, os.WriteFile("file", nil, 0o600))
	for _, taken := range []proxy.Address{socket, proxy.Socket("file")} {
		if _, err := taken.Listen(); err == nil {
			t.Errorf("%v was replaced", taken)
		}
	}
	ln.(*net.UnixListener).SetUnlinkOnClose(false)
	ln.Close()
	ln, err = socket.Listen()
	check(t, err)
	ln.Close()
}
